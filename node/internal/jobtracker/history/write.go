package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
	"github.com/drover/drover/node/storage"
)

const (
	// parallelFiles is how many records are in flight. Most are small, and wait for
	// a sync or a round trip.
	parallelFiles = 8
	// slowestRate, in bytes a second, is the least that a transfer must achieve: see
	// withTransferTimeout.
	slowestRate = 256 << 10
)

// WriteRecords writes the records of finished jobs to the folder at a URL or, given
// none, to this jobtracker's disk. In a folder they go under the view's HistoryWriter, which
// the command that archives them must name. It returns the jobs that it wrote and their
// sizes, even with an error.
func (s *Store) WriteRecords(ctx context.Context, url string, view *fsm.View, jobs []fsm.Job) ([]fsm.Job, []uint64, error) {
	sizes := make([]uint64, len(jobs))
	done, err := s.changeFiles(ctx, url, len(jobs), func(folder *storage.Folder, i int) error {
		size, err := s.writeRecord(ctx, folder, nameIn(url, view.HistoryWriter(), jobs[i].ID()), view, jobs[i])
		if err != nil {
			return fmt.Errorf("cannot store the record of %s: %w", jobs[i].ID(), err)
		}
		sizes[i] = uint64(size)
		return nil
	})
	return selected(jobs, done), selected(sizes, done), err
}

// writeRecord writes a job's whole record or, if that proves too large, a reduced one. A write
// that fails leaves nothing in the folder.
func (s *Store) writeRecord(ctx context.Context, folder *storage.Folder, name string, view *fsm.View, job fsm.Job) (size int64, err error) {
	if record.TakesInheritance(view, job) {
		if size, err = s.writeRetry(ctx, folder, name, view, job); !errors.Is(err, errNoInheritance) {
			return size, err
		}
	}
	ctx, cancel := withTransferTimeout(ctx, job.Bytes())
	defer cancel()
	size, err = folder.Write(ctx, name, func(w io.Writer) error { return record.Write(w, view, job, nil) })
	if !errors.Is(err, record.ErrTooLarge) {
		return size, err
	}
	size, err = folder.Write(ctx, name, func(w io.Writer) error { return record.WriteReduced(w, view, job) })
	if err == nil {
		s.log.Warn("reduced a job's record, which would have taken over half of history.max-bytes", "job", job.ID().String())
	}
	return size, err
}

// withTransferTimeout allows stallTimeout, plus the time to move so many bytes at slowestRate.
func withTransferTimeout(ctx context.Context, bytes uint64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, stallTimeout+time.Duration(bytes/slowestRate)*time.Second)
}

// inParallel calls do for each index below n, and returns which calls succeeded and the first
// error. One failure does not stop the rest, but after parallelFiles failures the store is
// taken to be down, and no more calls are made.
func inParallel(ctx context.Context, n int, do func(int) error) (done []bool, err error) {
	var group errgroup.Group
	var failures atomic.Int32
	group.SetLimit(parallelFiles)
	done = make([]bool, n)
	for i := range n {
		group.Go(func() error {
			if failures.Load() >= parallelFiles || ctx.Err() != nil {
				return nil
			}
			err := do(i)
			if done[i] = err == nil; err != nil {
				failures.Add(1)
			}
			return err
		})
	}
	return done, cmp.Or(group.Wait(), ctx.Err())
}

// selected returns the items that are marked.
func selected[T any](items []T, marked []bool) (chosen []T) {
	for i, is := range marked {
		if is {
			chosen = append(chosen, items[i])
		}
	}
	return chosen
}
