package spool

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// Options says where an attempt's stdout is wanted.
type Options struct {
	// Inline asks for a stdout of at most model.MaxInlineStdout in the Summary,
	// instead of a file.
	Inline bool
	// Follow asks for a file in any case, for a reader that follows the attempt
	// to its end.
	Follow bool
	// Published says that the stdout goes to an output folder too. If the budget has no room for it,
	// the spool does without.
	Published bool
}

// Summary describes what an attempt printed.
type Summary struct {
	StdoutSize, StderrSize, FilesSize uint64
	// Stdout is all of it, if it is inline.
	Stdout []byte
	// StderrTail is the last model.MaxStderrTail bytes of stderr.
	StderrTail []byte
}

// Writer takes one attempt's output, in bounded memory. After its first error
// it writes no more. It is not safe for concurrent use.
type Writer struct {
	spool                 *Spool
	id                    model.AttemptID
	options               Options
	unpin                 func()
	stdout, stderr, files appender
	skipStdout            bool
	summary               Summary
	err                   error
}

// NewWriter returns the writer of an attempt's output. The caller must close it.
func (s *Spool) NewWriter(id model.AttemptID, options Options) *Writer {
	w, j := &Writer{spool: s, id: id, options: options, unpin: s.Pin(id)}, s.job(id.Task.Job)
	w.stdout = appender{spool: s, job: j, key: Key{Own, id, model.Stream_STDOUT}}
	w.stderr = appender{spool: s, job: j, key: Key{Own, id, model.Stream_STDERR}}
	w.files = appender{spool: s, job: j, key: Key{Own, id, model.Stream_FILES}}
	return w
}

// ResumeWriter is NewWriter for an attempt whose output an earlier process has begun to write. The output
// must go on through WriteAt, from no later than where the files end.
func (s *Spool) ResumeWriter(id model.AttemptID, options Options) *Writer {
	w := s.NewWriter(id, options)
	// A stdout that may yet go into the Summary is written anew, like one that had no file.
	if size := s.Size(w.stdout.key); size > model.MaxInlineStdout {
		w.stdout.size = size
	}
	w.stderr.size, w.files.size = s.Size(w.stderr.key), s.Size(w.files.key)
	w.summary = Summary{StdoutSize: w.stdout.size, StderrSize: w.stderr.size, FilesSize: w.files.size}
	for offset := w.stderr.size - min(w.stderr.size, model.MaxStderrTail); offset < w.stderr.size; {
		data, at, err := s.Read(w.stderr.key, offset)
		if err != nil || len(data) == 0 {
			break // the tail is only for display
		}
		w.summary.StderrTail, offset = append(w.summary.StderrTail, data...), at+uint64(len(data))
	}
	return w
}

// WriteAt adds the part of a stream that begins at offset. It skips what has been written before, and
// fails if that would leave a gap.
func (w *Writer) WriteAt(stream model.Stream, offset uint64, data []byte) error {
	size, write := w.summary.StdoutSize, w.Stdout
	switch stream {
	case model.Stream_STDERR:
		size, write = w.summary.StderrSize, w.Stderr
	case model.Stream_FILES:
		size, write = w.summary.FilesSize, w.Files
	default:
	}
	switch {
	case offset <= size:
	case stream == model.Stream_STDOUT && w.options.Published: // the last process did without it
		w.stdout.drop()
		w.summary.StdoutSize, size, w.skipStdout = offset, offset, true
	default:
		w.err = cmp.Or(w.err, fmt.Errorf("%d bytes of it are missing", offset-size))
	}
	if w.err != nil || offset+uint64(len(data)) <= size {
		return w.err
	}
	return write(data[size-offset:])
}

// Stdout appends to the attempt's stdout.
func (w *Writer) Stdout(data []byte) error {
	w.summary.StdoutSize += uint64(len(data))
	if w.err != nil || len(data) == 0 || w.skipStdout {
		return w.err
	}
	if !w.options.Inline || w.summary.StdoutSize > model.MaxInlineStdout {
		w.SaveStdout()
		w.summary.Stdout = nil
	} else if w.summary.Stdout = append(w.summary.Stdout, data...); !w.options.Follow {
		w.setBuffered(w.summary.Stdout)
		return nil
	}
	w.writeStdout(data)
	return w.err
}

// SaveStdout gives a file to a stdout that has none. An attempt that has not succeeded needs that, since
// the cluster keeps the Summary's only of a task's last attempt.
func (w *Writer) SaveStdout() {
	if w.stdout.size == 0 && len(w.summary.Stdout) > 0 {
		w.writeStdout(w.summary.Stdout)
		w.setBuffered(nil)
	}
}

func (w *Writer) writeStdout(data []byte) {
	if w.err != nil || w.skipStdout {
		return
	}
	if w.err = w.stdout.write(data); w.options.Published && errors.As(w.err, new(NoRoomError)) {
		w.stdout.drop()
		w.err, w.skipStdout = nil, true
	}
}

// setBuffered lets readers see a stdout that has no file. With nil it stops doing so.
func (w *Writer) setBuffered(stdout []byte) {
	w.spool.mu.Lock()
	defer w.spool.mu.Unlock()
	if stdout == nil {
		delete(w.spool.buffered, w.id)
	} else {
		w.spool.buffered[w.id] = stdout
	}
}

// Stderr appends to the attempt's stderr.
func (w *Writer) Stderr(data []byte) error {
	w.summary.StderrSize += uint64(len(data))
	w.summary.StderrTail = tail(append(w.summary.StderrTail, tail(data)...))
	if w.err == nil {
		w.err = w.stderr.write(data)
	}
	return w.err
}

func tail(data []byte) []byte { return data[max(0, len(data)-model.MaxStderrTail):] }

// Files appends to the archive of the attempt's files.
func (w *Writer) Files(data []byte) error {
	if w.err == nil {
		w.summary.FilesSize += uint64(len(data))
		w.err = w.files.write(data)
	}
	return w.err
}

// DropFiles removes an archive that is not whole.
func (w *Writer) DropFiles() {
	w.files.drop()
	w.summary.FilesSize = 0
}

// Close ends the output. If any could not be kept it says why, which may be a NoRoomError. It then drops
// the attempt's results, which are of no use in part and may be what filled the disk.
func (w *Writer) Close() (Summary, error) {
	defer w.unpin()
	w.setBuffered(nil)
	if w.err = cmp.Or(w.err, w.stdout.close(), w.stderr.close(), w.files.close()); w.err == nil {
		return w.summary, nil
	}
	w.DropFiles()
	w.stdout.drop()
	w.summary.Stdout = nil
	return w.summary, fmt.Errorf("cannot keep a task's output in %s: %w", w.spool.root.Name(), w.err)
}
