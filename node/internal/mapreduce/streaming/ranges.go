package streaming

import (
	"fmt"
	"io"
	"math"

	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/storage"
)

// overrunBytes is how far past a split its last record is first expected to end.
const overrunBytes = 16 << 10

// unknownSize is the size of a file whose version at the submit was not recorded.
const unknownSize = math.MaxInt64

// A rangeReader reads a file from some offset to its end, but asks the store for one
// range at a time: first the split, and then ranges that double. So a store never sends
// much more than is read. After an outage of the store it goes on where it stopped.
type rangeReader struct {
	task   *task
	folder *storage.Folder // the file itself
	size   int64           // at the submit; what has been appended since is not read

	body        io.ReadCloser // nil until the range has been asked for
	offset, end int64         // of what is left in the range
	overrun     int64         // the length of the last range past the first
	err         error         // the store's
}

// open turns to the first range, and fails if the file cannot be read.
func (r *rangeReader) open(offset, length int64) error {
	r.setRange(offset, length)
	return r.task.Waiter.Do(r.task.ctx, r.request)
}

func (r *rangeReader) setRange(offset, length int64) {
	r.closeBody()
	r.offset, r.end = offset, offset+min(length, max(r.size-offset, 0))
}

// request asks the store for what is left of the range, unless that has been done.
func (r *rangeReader) request() (err error) {
	if r.body == nil {
		r.body, err = r.folder.Read(r.task.ctx, "", r.offset, r.end-r.offset)
	}
	return err
}

func (r *rangeReader) Read(p []byte) (n int, err error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case r.offset >= r.size:
		return 0, io.EOF
	case r.offset == r.end:
		r.overrun = 2 * max(r.overrun, overrunBytes)
		r.setRange(r.offset, r.overrun)
	}
	var ended bool
	r.err = r.task.Waiter.Do(r.task.ctx, func() (err error) {
		n, ended, err = r.readBody(p)
		return err
	})
	switch {
	case r.err != nil:
	case !ended || r.offset == r.end:
		r.err = r.task.progress()
	case r.size == unknownSize:
		return n, io.EOF
	default:
		r.err = fmt.Errorf("cannot read %s: it ends after %d of its %d bytes", r.folder.URL(""), r.offset, r.size)
	}
	return n, r.err
}

// readBody reads once, and says whether the store has sent all that it has of the range. After an outage,
// the next call asks for the rest of the range again.
func (r *rangeReader) readBody(p []byte) (int, bool, error) {
	if err := r.request(); err != nil {
		return 0, false, err
	}
	n, err := r.body.Read(p)
	r.offset += int64(n)
	if err == io.EOF { // an error that only wraps it is a broken connection
		return n, true, nil
	}
	if outage.Is(err) {
		if r.closeBody(); n > 0 {
			return n, false, nil
		}
	}
	return n, false, err
}

// readRange returns a few bytes from elsewhere in the file.
func (r *rangeReader) readRange(offset, length int64) (data []byte, err error) {
	err = r.task.Waiter.Do(r.task.ctx, func() error {
		body, err := r.folder.Read(r.task.ctx, "", offset, min(length, max(r.size-offset, 0)))
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, r.task.progress()
}

func (r *rangeReader) closeBody() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
}

func (r *rangeReader) close() {
	r.closeBody()
	r.folder.Close()
}
