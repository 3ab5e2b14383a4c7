package spool

import (
	"cmp"
	"fmt"
	"os"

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
	spool   *Spool
	id      model.AttemptID
	options Options
	// Each is nil until needed.
	stdout, stderr, files *os.File
	hasFiles              bool
	summary               Summary
	err                   error
}

// NewWriter returns the writer of an attempt's output. The caller must close it.
func (s *Spool) NewWriter(id model.AttemptID, options Options) *Writer {
	return &Writer{spool: s, id: id, options: options}
}

// Stdout appends to the attempt's stdout.
func (w *Writer) Stdout(data []byte) error {
	w.summary.StdoutSize += uint64(len(data))
	if w.err != nil || len(data) == 0 {
		return w.err
	}
	earlier := w.summary.Stdout
	if w.options.Inline && w.summary.StdoutSize <= model.MaxInlineStdout {
		w.summary.Stdout = append(w.summary.Stdout, data...)
		if !w.options.Follow {
			w.setBuffered(w.summary.Stdout)
			return nil
		}
	} else {
		w.summary.Stdout = nil
	}
	if w.stdout == nil {
		defer w.setBuffered(nil)
		w.claimFiles()
		if w.stdout, w.err = w.spool.create(w.spool.fileName(w.id, stdoutSuffix)); w.err != nil {
			return w.err
		}
		if len(earlier) > 0 {
			data = append(earlier, data...)
		}
	}
	_, w.err = w.stdout.Write(data)
	return w.err
}

// claimFiles marks the attempt as running, so that the Cleaner leaves its new files alone.
func (w *Writer) claimFiles() {
	w.hasFiles = true
	w.spool.setRunning(w.id, true)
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
	offset := w.summary.StderrSize
	w.summary.StderrSize += uint64(len(data))
	w.summary.StderrTail = tail(append(w.summary.StderrTail, tail(data)...))
	for len(data) > 0 && w.err == nil {
		if offset%segmentSize == 0 {
			w.closeFile(w.stderr)
			if w.stderr = nil; w.err == nil {
				w.claimFiles()
				w.stderr, w.err = w.spool.createSegment(w.id, offset)
			}
		}
		n := min(uint64(len(data)), segmentSize-offset%segmentSize)
		if w.err == nil {
			_, w.err = w.stderr.Write(data[:n])
		}
		data, offset = data[n:], offset+n
	}
	return w.err
}

// Files appends to the archive of the attempt's files.
func (w *Writer) Files(data []byte) error {
	if w.files == nil && w.err == nil {
		w.claimFiles()
		w.files, w.err = w.spool.create(w.spool.fileName(w.id, filesSuffix))
	}
	if w.err == nil {
		w.summary.FilesSize += uint64(len(data))
		_, w.err = w.files.Write(data)
	}
	return w.err
}

// DropFiles removes an archive that is not whole.
func (w *Writer) DropFiles() {
	if w.files != nil {
		w.files.Close()
		_ = w.spool.root.Remove(w.spool.fileName(w.id, filesSuffix)) // or else it goes with its job
		w.files, w.summary.FilesSize = nil, 0
	}
}

func tail(data []byte) []byte { return data[max(0, len(data)-model.MaxStderrTail):] }

// Close ends the output. If any could not be kept it says why, and drops the
// attempt's results, which are of no use in part and may be what filled the disk.
func (w *Writer) Close() (Summary, error) {
	if w.hasFiles {
		defer w.spool.setRunning(w.id, false)
	}
	w.setBuffered(nil)
	w.closeFile(w.stdout)
	w.closeFile(w.stderr)
	w.closeFile(w.files)
	if w.err == nil {
		return w.summary, nil
	}
	w.DropFiles()
	w.summary.Stdout = nil
	_ = w.spool.root.Remove(w.spool.fileName(w.id, stdoutSuffix)) // there may be none
	return w.summary, fmt.Errorf("cannot keep a task's output in %s: %w", w.spool.root.Name(), w.err)
}

func (w *Writer) closeFile(f *os.File) {
	if f != nil {
		w.err = cmp.Or(w.err, f.Close())
	}
}
