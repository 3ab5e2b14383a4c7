package streaming

import (
	"io"

	"github.com/drover/drover/node/storage"
)

// overrunBytes is how far past a split its last record is first expected to end.
const overrunBytes = 16 << 10

// A rangeReader reads a file from some offset to its end, but asks the store for one
// range at a time: first the split, and then ranges that double. So a store never sends
// much more than is read.
type rangeReader struct {
	task   *task
	folder *storage.Folder // the file itself

	body        io.ReadCloser
	offset, end int64 // of what is left in the range
	overrun     int64 // the length of the last range past the first
	err         error // the store's
}

func (r *rangeReader) open(offset, length int64) error {
	body, err := r.folder.Read(r.task.ctx, "", offset, length)
	if err != nil {
		return err
	}
	if r.body != nil {
		r.body.Close()
	}
	r.body, r.offset, r.end = body, offset, offset+length
	return nil
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.offset == r.end && r.err == nil {
		r.overrun = 2 * max(r.overrun, overrunBytes)
		r.err = r.open(r.offset, r.overrun)
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.body.Read(p)
	r.offset += int64(n)
	// An error that only wraps io.EOF is a broken connection, not the end of the file.
	switch ended := err == io.EOF; {
	case err == nil || ended && r.offset == r.end:
		r.err = r.task.progress()
	case ended:
		return n, io.EOF
	default:
		r.err = err
	}
	return n, r.err
}

// readRange returns a few bytes from elsewhere in the file.
func (r *rangeReader) readRange(offset, length int64) ([]byte, error) {
	body, err := r.folder.Read(r.task.ctx, "", offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	return data, r.task.progress()
}

func (r *rangeReader) close() {
	if r.body != nil {
		r.body.Close()
	}
	r.folder.Close()
}
