package copier

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const (
	// parallelUploads hides the latency of a store.
	parallelUploads = 16
	// logInterval is how often a running attempt's log is stored. A store takes only whole files.
	logInterval = 10 * time.Second
	// An upload times out after stallTimeout, plus the time that its bytes would take at minRate a second.
	stallTimeout = time.Minute
	minRate      = 100 << 10
	// abandonAfter is how long after a job's end its output is still offered to a store that is down.
	abandonAfter = 10 * time.Minute
)

// upload stores an ended attempt's output, however long that takes.
func (c *Copier) upload(dir string, id model.AttemptID, a *attempt) {
	a.uploading.Lock()
	defer a.uploading.Unlock()
	delays := &backoff.ExponentialBackOff{InitialInterval: retryPause, MaxInterval: 5 * time.Second, Multiplier: 2, RandomizationFactor: 0.5}
	for stream, size := range a.sizes {
		for size > 0 && c.uploadStream(dir, spool.Key{Attempt: id, Stream: model.Stream(stream)}, size) != nil {
			if !wait.For(c.ctx, delays.NextBackOff()) {
				return
			} else if c.abandons(id, a) {
				break
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(id, "")
}

// abandons reports whether an upload that fails is given up. Once its job has ended, it keeps no work from the tracker.
func (c *Copier) abandons(id model.AttemptID, a *attempt) bool {
	ended := c.spool.Note(id.Task.Job).EndedMs
	c.mu.Lock()
	defer c.mu.Unlock()
	if ended != 0 && !a.unwanted {
		a.unwanted, c.unwanted = true, c.unwanted+1
	}
	return ended != 0 && time.Since(time.UnixMilli(ended)) > abandonAfter
}

// uploadLog stores a running attempt's log in the background, if that is due.
func (c *Copier) uploadLog(dir string, id model.AttemptID, a *attempt, size uint64) {
	if !a.uploading.TryLock() {
		return
	} else if size == a.storedLog || time.Since(a.storedAt) < logInterval {
		a.uploading.Unlock()
		return
	}
	c.work.Go(func() {
		defer a.uploading.Unlock()
		if a.storedAt = time.Now(); c.uploadStream(dir, spool.Key{Attempt: id, Stream: model.Stream_STDERR}, size) == nil {
			a.storedLog = size
		}
	})
}

func (c *Copier) uploadStream(dir string, k spool.Key, size uint64) error {
	select {
	case c.uploading <- struct{}{}:
		defer func() { <-c.uploading }()
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	ctx, cancel := context.WithTimeout(c.ctx, stallTimeout+time.Duration(size/minRate)*time.Second)
	defer cancel()
	err := c.store.Write(ctx, dir, k.Attempt, k.Stream, func(offset uint64) ([]byte, uint64, error) { return c.spool.Read(k, offset) })

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && c.storeFault.err == nil && c.ctx.Err() == nil {
		c.log.Warn("cannot store output, and will keep trying", "error", err)
	}
	c.storeFault.note(err)
	return err
}
