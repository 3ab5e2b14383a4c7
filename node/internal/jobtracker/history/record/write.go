// Package record is the file that holds one finished job: its status, spec,
// counters, events, tasks and replicated output.
//
// A record is written in one pass and read in pieces, so that a page of tasks costs
// the same in a job of ten as in one of ten million. record.proto has the layout.
package record

import (
	"encoding/binary"
	"io"
	"iter"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const (
	magic       = "drovrjob"
	footerBytes = 8 + len(magic)
	// blockBytes is about how much of its tasks a block holds, before compression.
	blockBytes = 256 << 10
	// maxBlockBytes keeps a damaged size from exhausting memory.
	maxBlockBytes = 16 << 20
)

var encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2),
		zstd.WithWindowSize(blockBytes), zstd.WithZeroFrames(true))
})

// Write writes the record of a finished job that a view holds, in the view's active format.
// The files that the job shipped are left out, and so are the values of its secrets. inheritance is nil
// unless TakesInheritance, and may be nil even then.
//
// If the record turns out to need over half of history.max-bytes, Write stops with
// ErrTooLarge. The caller must then discard what was written, and call WriteReduced.
func Write(to io.Writer, view *fsm.View, job fsm.Job, inheritance Inheritance) error {
	if view.Format() >= reducedFormat {
		to = &limitedWriter{to, view.Settings().HistoryMaxBytes / wholeDivisor}
	}
	w, header := &blockWriter{to: to}, newHeader(view, job)

	var first uint32
	for _, ref := range job.Spec.Items {
		header.Items = append(header.Items, w.write(first, view.Chunk(ref)))
		first += ref.Items
	}

	first = 0
	for _, ref := range job.Spec.Retry.GetInherited() {
		header.Inherited = append(header.Inherited, w.write(first, view.Chunk(ref)))
		first += 8 * ref.Size
	}

	if inheritance != nil {
		header.InheritedTasks = w.writeInherited(view, job, inheritance)
	}

	header.Tasks = w.writeTasks(view.EncodedTasks(job))
	if w.err == nil && job.Counts.Failed > 0 && len(header.Tasks) > 1 {
		if failed := onlyFailed(view.EncodedTasks(job)); 2*bytesOf(failed) <= bytesOf(view.EncodedTasks(job)) {
			header.Failed = w.writeTasks(failed)
		}
	}
	return w.finish(header, view.Format())
}

func newHeader(view *fsm.View, job fsm.Job) *Header {
	return &Header{Job: job.Job, Spec: job.Spec.WithoutSecrets(), Notices: view.JobNotices(job, 0)}
}

func onlyFailed(tasks iter.Seq2[uint32, []byte]) iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		tasks(func(index uint32, task []byte) bool {
			return model.StateOf(task) != model.State_FAILED || yield(index, task)
		})
	}
}

func bytesOf(tasks iter.Seq2[uint32, []byte]) (size int) {
	for _, task := range tasks {
		size += len(task)
	}
	return size
}

// A blockWriter does nothing after its first error.
type blockWriter struct {
	to     io.Writer
	offset uint64
	err    error
}

func (w *blockWriter) writeTasks(all iter.Seq2[uint32, []byte]) []*Block {
	tasks := taskWriter{blockWriter: w}
	for index, task := range all {
		if tasks.add(index, task); w.err != nil {
			break
		}
	}
	return tasks.close()
}

// finish ends a record with its header and footer.
func (w *blockWriter) finish(header *Header, format uint32) error {
	footer := binary.BigEndian.AppendUint32(nil, w.write(0, header).Size)
	footer = binary.BigEndian.AppendUint32(footer, format)
	w.put(append(footer, magic...))
	return w.err
}

func (w *blockWriter) write(first uint32, m proto.Message) *Block {
	block := &Block{First: first, Offset: w.offset}
	if w.err != nil {
		return block
	}
	var zipper *zstd.Encoder
	var plain []byte
	if zipper, w.err = encoder(); w.err == nil {
		plain, w.err = proto.Marshal(m)
	}
	if w.err == nil {
		w.put(zipper.EncodeAll(plain, nil))
	}
	block.Size = uint32(w.offset - block.Offset)
	return block
}

func (w *blockWriter) put(data []byte) {
	if w.err == nil {
		_, w.err = w.to.Write(data)
		w.offset += uint64(len(data))
	}
}

// A taskWriter gathers tasks into blocks.
type taskWriter struct {
	*blockWriter
	blocks []*Block
	next   Tasks
	size   int // of next
}

func (w *taskWriter) add(index uint32, task []byte) {
	w.next.Indexes, w.next.Tasks = append(w.next.Indexes, index), append(w.next.Tasks, task)
	if w.size += len(task); w.size >= blockBytes {
		w.flush()
	}
}

func (w *taskWriter) addWithItem(index uint32, task, item []byte) {
	w.next.Items, w.size = append(w.next.Items, item), w.size+len(item)
	w.add(index, task)
}

func (w *taskWriter) flush() {
	if len(w.next.Tasks) > 0 {
		w.blocks = append(w.blocks, w.write(w.next.Indexes[0], &w.next))
	}
	w.next.Indexes, w.next.Tasks, w.next.Items, w.size = w.next.Indexes[:0], w.next.Tasks[:0], w.next.Items[:0], 0
}

// close writes what is left, and returns all the blocks.
func (w *taskWriter) close() []*Block {
	w.flush()
	return w.blocks
}
