package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// tailBytes is what Open reads at once. That is all of most records, and a read
// from a remote store costs much the same at any size below it.
const tailBytes = 64 << 10

// ErrDamaged means that a record is not as it was written.
var ErrDamaged = errors.New("the record is damaged")

var decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecoderMaxMemory(maxBlockBytes))
})

// A Reader reads one record. It keeps the last block of each kind, so tasks are
// best read in order. It is not safe for concurrent use.
//
// Its methods fail with ErrReduced when they need what a reduced record lacks.
type Reader struct {
	*Header
	from   io.ReaderAt
	tail   []byte
	tailAt uint64

	tasks, inherited    loadedTasks
	items, bits         *Block // those that are loaded
	itemBlock, bitBlock model.Chunk
}

// loadedTasks is the last block of tasks that was read.
type loadedTasks struct {
	Tasks
	block *Block
}

// Open reads the header of a record of the given size.
func Open(from io.ReaderAt, size uint64) (*Reader, error) {
	r := &Reader{Header: new(Header), from: from, tail: make([]byte, min(size, tailBytes))}
	r.tailAt = size - uint64(len(r.tail))
	if err := r.readAt(r.tail, r.tailAt); err != nil {
		return nil, err
	}
	footer := r.tail[max(0, len(r.tail)-footerBytes):]
	if len(footer) < footerBytes || string(footer[8:]) != magic {
		return nil, fmt.Errorf("%w: its footer is missing", ErrDamaged)
	}
	if format := binary.BigEndian.Uint32(footer[4:]); format > model.Format {
		return nil, fmt.Errorf("the record has format %d, and this build reads up to %d; upgrade this jobtracker", format, model.Format)
	}
	headerSize := binary.BigEndian.Uint32(footer)
	if err := r.load(&Block{Offset: size - uint64(footerBytes) - uint64(headerSize), Size: headerSize}, r.Header); err != nil {
		return nil, err
	}
	if r.Job.GetCounts() == nil || r.Spec == nil {
		return nil, fmt.Errorf("%w: it holds no job", ErrDamaged)
	}
	return r, nil
}

// Verify reads every block of a record.
func Verify(from io.ReaderAt, size uint64) error {
	r, err := Open(from, size)
	if err != nil {
		return err
	}
	for into, blocks := range map[proto.Message][]*Block{&r.tasks.Tasks: slices.Concat(r.Tasks, r.Failed, r.InheritedTasks), &r.itemBlock: r.Items, &r.bitBlock: r.Inherited} {
		for _, block := range blocks {
			if err := r.load(block, into); err != nil {
				return err
			}
		}
	}
	return nil
}

// Task returns the task at an index below the job's number of tasks.
func (r *Reader) Task(index uint32) (*model.Task, error) {
	if r.Reduction != nil {
		task, _, err := r.keptFailure(index)
		return task, err
	}
	task, err := r.taskIn(r.Tasks, &r.tasks, index)
	if err != nil || task.State != model.State_PENDING {
		return task, err
	}
	if inherited, err := r.taskIn(r.InheritedTasks, &r.inherited, index); err != nil || inherited.State != model.State_PENDING {
		return inherited, err
	}
	task.State = model.State_KILLED // the job ended first
	if block := blockOf(r.Inherited, index); block != nil {
		if err := r.switchTo(block, &r.bits, &r.bitBlock); err != nil {
			return nil, err
		}
		if at := int(index-block.First) / 8; at < len(r.bitBlock.Data) && r.bitBlock.Data[at]>>(index%8)&1 == 1 {
			task.State = model.State_SUCCEEDED
		}
	}
	return task, nil
}

// taskIn returns the task at an index if some blocks have it, and otherwise an empty one.
func (r *Reader) taskIn(blocks []*Block, loaded *loadedTasks, index uint32) (*model.Task, error) {
	task, block := new(model.Task), blockOf(blocks, index)
	if block == nil {
		return task, nil
	} else if err := r.switchTo(block, &loaded.block, &loaded.Tasks); err != nil {
		return nil, err
	}
	if i, found := slices.BinarySearch(loaded.Indexes, index); found {
		if encoded := loaded.GetTasks(); i >= len(encoded) || proto.Unmarshal(encoded[i], task) != nil {
			return nil, fmt.Errorf("%w at task index %d", ErrDamaged, index)
		}
	}
	return task, nil
}

// EncodedTasks calls visit, in order of index, with each encoded model.Task that had an attempt in
// this job and is in the given state, until visit returns false. On a reduced record it visits the
// tasks that were kept, and then returns ErrReduced if any may be missing.
func (r *Reader) EncodedTasks(state model.State, visit func(index uint32, task []byte) bool) error {
	blocks := r.Tasks
	if state == model.State_FAILED && len(r.Failed) > 0 {
		blocks = r.Failed
	}
	for _, block := range blocks {
		var tasks Tasks
		if err := r.load(block, &tasks); err != nil {
			return err
		}
		for i, index := range tasks.Indexes[:min(len(tasks.Indexes), len(tasks.Tasks))] {
			if model.StateOf(tasks.Tasks[i]) == state && !visit(index, tasks.Tasks[i]) {
				return nil
			}
		}
	}
	if r.Reduction != nil && (state != model.State_FAILED || r.Reduction.FailedTasks < r.Job.Counts.Failed) {
		return ErrReduced
	}
	return nil
}

// Chunks returns the chunks in some blocks, such as those of the job's items.
func (r *Reader) Chunks(blocks []*Block) ([]*model.Chunk, error) {
	if r.Reduction != nil {
		return nil, ErrReduced
	}
	chunks := make([]*model.Chunk, len(blocks))
	for i, block := range blocks {
		chunks[i] = new(model.Chunk)
		if err := r.load(block, chunks[i]); err != nil {
			return nil, err
		}
	}
	return chunks, nil
}

// Item returns a task's item: the text that replaced {} in its command.
func (r *Reader) Item(index uint32) ([]byte, error) {
	if r.Reduction != nil {
		_, item, err := r.keptFailure(index)
		return item, err
	}
	if len(r.Spec.Ranges) > 0 {
		return strconv.AppendUint(nil, r.Spec.TaskNumber(index), 10), nil
	}
	block := blockOf(r.Items, index)
	if role, _ := r.Spec.Role(index); block == nil || role == model.Reduce {
		return nil, nil
	}
	if err := r.switchTo(block, &r.items, &r.itemBlock); err != nil {
		return nil, err
	}
	if int(index-block.First) >= len(r.itemBlock.ItemEnds) {
		return nil, fmt.Errorf("%w at item index %d", ErrDamaged, index)
	}
	return r.itemBlock.Item(index - block.First), nil
}

// blockOf returns the last block that starts at or before an index, or nil.
func blockOf(blocks []*Block, index uint32) *Block {
	if after := sort.Search(len(blocks), func(i int) bool { return blocks[i].First > index }); after > 0 {
		return blocks[after-1]
	}
	return nil
}

func (r *Reader) switchTo(block *Block, loaded **Block, into proto.Message) error {
	if *loaded == block {
		return nil
	}
	*loaded = nil
	if err := r.load(block, into); err != nil {
		return err
	}
	*loaded = block
	return nil
}

func (r *Reader) load(block *Block, into proto.Message) error {
	size := r.tailAt + uint64(len(r.tail))
	if block.Size > maxBlockBytes || block.Offset > size || uint64(block.Size) > size-block.Offset {
		return fmt.Errorf("%w: a block lies outside it", ErrDamaged)
	}
	packed := make([]byte, block.Size)
	if block.Offset >= r.tailAt {
		copy(packed, r.tail[block.Offset-r.tailAt:])
	} else if err := r.readAt(packed, block.Offset); err != nil {
		return err
	}

	unzipper, err := decoder()
	if err != nil {
		return err
	}
	plain, err := unzipper.DecodeAll(packed, nil)
	if err == nil {
		err = proto.Unmarshal(plain, into)
	}
	if items, ok := into.(*model.Chunk); ok && err == nil {
		err = items.Validate()
	}
	if err != nil {
		return fmt.Errorf("%w at byte %d: %w", ErrDamaged, block.Offset, err)
	}
	return nil
}

func (r *Reader) readAt(into []byte, offset uint64) error {
	if len(into) == 0 {
		return nil
	}
	n, err := r.from.ReadAt(into, int64(offset))
	switch {
	case n == len(into):
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: it is cut short", ErrDamaged)
	default:
		return err
	}
}
