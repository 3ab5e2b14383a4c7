package storage

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const writebackBytes = 8 << 20

// withWriteback returns a writer to a new file that has the disk start on each part as it is written, so that
// the sync at the end has little left to wait for.
func withWriteback(file *os.File) io.Writer { return &writebackFile{file: file} }

type writebackFile struct {
	file             *os.File
	started, written int64
}

func (w *writebackFile) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	if w.written += int64(n); w.written-w.started >= writebackBytes {
		// It is only a hint: the sync reports any failure.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.started, w.written-w.started, unix.SYNC_FILE_RANGE_WRITE)
		w.started = w.written
	}
	return n, err
}
