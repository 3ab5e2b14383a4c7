package spool

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"

	"github.com/drover/drover/fsm/model"
)

// ResumeWriter is NewWriter for an attempt whose output an earlier process has begun to write. The output
// must go on through WriteAt, from no later than where the files end.
func (s *Spool) ResumeWriter(id model.AttemptID, options Options) *Writer {
	w := s.NewWriter(id, options)
	w.claimFiles()
	// A stdout that may yet go into the Summary is written anew, like one that had no file.
	if size := w.sizeOf(stdoutSuffix); size > model.MaxInlineStdout {
		w.stdout, w.summary.StdoutSize = w.reopen(s.fileName(id, stdoutSuffix)), size
	}
	if size := w.sizeOf(filesSuffix); size > 0 {
		w.files, w.summary.FilesSize = w.reopen(s.fileName(id, filesSuffix)), size
	}
	w.resumeStderr()
	return w
}

func (w *Writer) resumeStderr() {
	size := w.sizeOf(logSuffixes[0])
	for _, suffix := range logSuffixes[1:] {
		if header, _ := w.spool.readFile(w.spool.fileName(w.id, suffix), 0, headerSize); len(header) == headerSize {
			size = max(size, binary.BigEndian.Uint64(header)+w.sizeOf(suffix)-headerSize)
		}
	}
	if w.summary.StderrSize = size; size%segmentSize != 0 {
		w.stderr = w.reopen(w.spool.segmentName(w.id, size/segmentSize))
	}
	for offset := size - min(size, model.MaxStderrTail); offset < size; {
		data, at, err := w.spool.readStderr(w.id, offset)
		if err != nil || len(data) == 0 {
			break // the tail is only for display
		}
		w.summary.StderrTail, offset = append(w.summary.StderrTail, data...), at+uint64(len(data))
	}
}

// sizeOf returns 0 for a file that does not exist.
func (w *Writer) sizeOf(suffix string) uint64 {
	info, err := w.spool.root.Lstat(w.spool.fileName(w.id, suffix))
	if err != nil {
		return 0
	}
	return uint64(info.Size())
}

func (w *Writer) reopen(name string) *os.File {
	f, err := w.spool.root.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	w.err = cmp.Or(w.err, err)
	return f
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
	if offset > size {
		w.err = cmp.Or(w.err, fmt.Errorf("%d bytes of it are missing", offset-size))
	}
	if w.err != nil || offset+uint64(len(data)) <= size {
		return w.err
	}
	return write(data[size-offset:])
}
