package storage

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"
)

// TempPrefix begins the names of the temporary files of unfinished writes. They are all at the
// top of their Folder, so one listing finds all that crashed writers have left.
const TempPrefix = ".drover-tmp-"

const (
	staleAfter = 24 * time.Hour
	sweepEvery = time.Hour

	// Cleaning up after a failed write may take cleanupTimeout, of which the caller
	// waits for cleanupGrace.
	cleanupTimeout = 30 * time.Second
	cleanupGrace   = 2 * time.Second

	// placeTries bounds how often a write makes its parents again because a Remove
	// took them away.
	placeTries = 100
)

func tempName() string        { return TempPrefix + rand.Text() }
func isTemp(name string) bool { return strings.HasPrefix(name, TempPrefix) }

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}

// Write stores under name what write produces, and returns its size. It makes the
// parents and replaces an existing file. Readers see all of the new file or none of
// it, and once Write has returned nil the file is durable.
//
// Write calls write at most once, in the caller's goroutine, with a buffered writer
// that is valid until write returns. If write fails or ctx ends, nothing is left
// behind; Write waits up to two seconds more to see to that. Only when the store
// stops answering in the very last step may a Write that failed still take effect,
// whole. It is always safe to repeat.
func (f *Folder) Write(ctx context.Context, name string, write func(io.Writer) error) (size int64, err error) {
	return f.write(ctx, name, nil, write)
}

// Replace is Write for a file that exists, which old describes. The new file has its permissions, and
// its group and owner as far as the caller may give those. If the group differs, it gets no access.
func (f *Folder) Replace(ctx context.Context, name string, old Entry, write func(io.Writer) error) (size int64, err error) {
	return f.write(ctx, name, &old, write)
}

// permissionsAfter returns those of a file that replaces e, given the result of setting its group.
func (e *Entry) permissionsAfter(groupErr error) fs.FileMode {
	if groupErr != nil {
		return e.Mode.Perm() &^ 0o070
	}
	return e.Mode.Perm()
}

func (f *Folder) write(ctx context.Context, name string, old *Entry, write func(io.Writer) error) (size int64, err error) {
	from, to := io.Pipe()
	c, err := f.start(ctx, name, func(ctx context.Context, name string) (err error) {
		defer func() { from.CloseWithError(f.markUnavailable(err)) }()
		if name == "" {
			return errNoName
		}
		f.sweep(ctx)
		return f.store.put(ctx, name, from, old)
	})
	if err != nil {
		return 0, f.fail("write", name, err)
	}
	defer c.cancel(nil) // also if write panics
	context.AfterFunc(c.ctx, func() { from.CloseWithError(reason(c.ctx)) })

	sink := &countingWriter{to: to}
	buffered := writers.Get().(*bufio.Writer)
	buffered.Reset(sink)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	buffered.Reset(nil)
	writers.Put(buffered)

	switch {
	case err != nil && sink.err == nil: // the caller's own failure
		c.cancel(err)
		_ = c.wait(cleanupGrace)
		return 0, fmt.Errorf("write %s: %w", f.URL(name), err)
	case err == nil && f.ended(ctx) == nil:
		to.Close()
	}
	if err := c.wait(cleanupGrace); err != nil {
		return 0, f.fail("write", name, err)
	}
	return sink.size, nil
}

// A countingWriter counts what passes to the store, and notes if the store stops taking it.
type countingWriter struct {
	to   io.Writer
	size int64
	err  error
}

func (w *countingWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.to.Write(p)
	w.size += int64(n)
	return n, w.err
}

// sweep deletes the stale temporary files of crashed writers, at most once every sweepEvery. It
// ignores errors, since a later write tries again.
func (f *Folder) sweep(ctx context.Context) {
	f.mu.Lock()
	due := time.Since(f.swept) >= sweepEvery
	if due {
		f.swept = time.Now()
	}
	f.mu.Unlock()
	if due {
		_ = f.store.sweep(ctx, time.Now().Add(-staleAfter))
	}
}
