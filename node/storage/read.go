package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"
)

// Read opens a file at offset, for at most length bytes or, if length is negative,
// to its end. A range past the end is empty. If the file is missing, Read itself
// fails with [fs.ErrNotExist]. The reader works for as long as ctx does.
func (f *Folder) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 {
		return nil, f.fail("read", name, kindError{fs.ErrInvalid, fmt.Sprintf("the offset is %d; give 0 or more", offset)})
	}
	if length < 0 || length > math.MaxInt64-offset {
		length = toEnd
	}
	from, to := io.Pipe()
	opened := make(chan struct{})
	c, err := f.start(ctx, name, func(ctx context.Context, name string) error {
		// Ask for at least one byte: S3 has no empty range, and a missing file must still be an
		// error.
		file, err := f.store.get(ctx, name, offset, cmp.Or(length, 1))
		if err != nil {
			return err
		}
		defer file.Close()
		close(opened)
		var source io.Reader = file
		if length != toEnd {
			source = io.LimitReader(file, length)
		}
		return copyPooled(to, source)
	})
	if err != nil {
		return nil, f.fail("read", name, err)
	}

	ended := make(chan error, 1)
	go func() {
		err := f.fail("read", name, c.wait(0))
		c.cancel(nil)
		to.CloseWithError(err)
		ended <- err
	}()
	select {
	case <-opened:
	case err := <-ended:
		select {
		case <-opened: // the file did open, so the reader will return the error
		default:
			return nil, err
		}
	}
	return reader{from, c, func() error { return f.fail("read", name, f.ended(ctx)) }}, nil
}

// toEnd is the length of a range that has no bound.
const toEnd = -1

type reader struct {
	from  io.Reader
	call  *call
	ended func() error
}

func (r reader) Read(p []byte) (int, error) {
	if err := r.ended(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}

func (r reader) Close() error {
	r.call.cancel(fs.ErrClosed)
	return nil
}

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyPooled is io.Copy with a pooled buffer. The structs hide the methods by which a file
// would have it allocate another.
func copyPooled(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
	return err
}

// A resumingReader reconnects after a broken connection, as long as each new connection
// delivers some data. Servers hang up on a reader that pauses.
type resumingReader struct {
	source io.Reader
	resume func(read int64) (io.Reader, error)
	close  func()

	read, resumedAt int64
}

func (r *resumingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.read += int64(n)
	if err == nil || errors.Is(err, io.EOF) || r.read == r.resumedAt {
		return n, err
	}
	source, err := r.resume(r.read)
	if err == nil {
		r.source, r.resumedAt = source, r.read
	}
	return n, err
}

func (r *resumingReader) Close() error {
	r.close()
	return nil
}
