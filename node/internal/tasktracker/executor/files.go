package executor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/drover/drover/fsm/model"
)

// A download brings a job's archive to this tracker's disk. It belongs to the
// job, so it goes on when the attempt that began it is cancelled.
type download struct {
	name   string // within Executor.dir
	cancel context.CancelFunc
	done   chan struct{}
	// Set before done is closed.
	size int64
	err  error
}

// A badFilesError means that the cluster did not supply a job's files. It fails the attempt,
// since another tracker would get the same answer.
type badFilesError struct{ error }

// openArchive returns the job's archive, once it has arrived.
func (e *Executor) openArchive(ctx context.Context, j *job) (*os.File, int64, error) {
	d := e.startDownload(j)
	select {
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	case <-d.done:
	}
	var f *os.File
	err := d.err
	if err == nil {
		f, err = e.dir.Open(d.name)
	}
	if err != nil {
		// Let the next attempt try afresh.
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.download == d {
			j.download = nil
		}
		return nil, 0, fmt.Errorf("cannot fetch the job's files: %w", err)
	}
	return f, d.size, nil
}

// startDownload returns the job's download, which it begins if there is none.
func (e *Executor) startDownload(j *job) *download {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.download != nil {
		return j.download
	}
	ctx, cancel := context.WithCancel(e.ctx)
	// The job may be added again before an earlier archive of it has gone.
	name := filepath.Join(filesDir, fmt.Sprintf("%s.%s.tar", j.id, rand.Text()[:8]))
	d := &download{name: name, cancel: cancel, done: make(chan struct{})}
	e.work.Go(func() {
		defer close(d.done)
		defer cancel()
		if d.size, d.err = e.fetch(ctx, j.spec.GetFiles(), name); d.err != nil {
			_ = e.dir.Remove(name) // there may be none
		}
	})
	j.download = d
	return d
}

func (e *Executor) fetch(ctx context.Context, refs []*model.ChunkRef, name string) (size int64, err error) {
	f, err := e.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for i, ref := range refs {
		chunk, err := e.config.FetchChunk(ctx, ref)
		if err != nil {
			return 0, badFilesError{err}
		}
		if !bytes.Equal(chunk.Ref().GetDigest(), ref.GetDigest()) {
			return 0, badFilesError{fmt.Errorf("chunk %d of %d does not match its digest; submit the job again", i+1, len(refs))}
		}
		if _, err := f.Write(chunk.GetData()); err != nil {
			return 0, err
		}
		size += int64(len(chunk.GetData()))
	}
	return size, nil
}

// dropArchive removes the archive of a job that will have no more attempts.
func (e *Executor) dropArchive(j *job) {
	d := j.download
	if d == nil {
		return
	}
	d.cancel()
	if <-d.done; d.err != nil {
		return
	}
	if err := e.dir.Remove(d.name); err != nil {
		e.config.Log.Warn("cannot remove a job's files", "job", j.id, "error", err)
	}
}
