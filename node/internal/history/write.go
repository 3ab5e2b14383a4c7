package history

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/node/internal/history/record"
)

const (
	// parallelFiles is how many records are in flight. Most are small, and wait for
	// a sync or a round trip.
	parallelFiles = 8
	// slowestRate, in bytes a second, is what a store must manage beyond stallTimeout.
	slowestRate = 1 << 20
)

// WriteRecords writes the records of finished jobs to the folder at a URL or,
// given none, to this jobtracker's disk. It returns their sizes.
func (s *Store) WriteRecords(ctx context.Context, url string, view *fsm.View, jobs []fsm.Job) ([]uint64, error) {
	folder, err := s.folder(url)
	if err != nil {
		return nil, err
	}
	sizes := make([]uint64, len(jobs))
	return sizes, inParallel(ctx, len(jobs), func(ctx context.Context, i int) error {
		ctx, cancel := patientFor(ctx, jobs[i].Bytes())
		defer cancel()
		size, err := folder.Write(ctx, recordName(jobs[i].ID()), func(w io.Writer) error { return record.Write(w, view, jobs[i]) })
		if err != nil {
			return fmt.Errorf("cannot store the record of %s: %w", jobs[i].ID(), err)
		}
		sizes[i] = uint64(size)
		return nil
	})
}

func patientFor(ctx context.Context, bytes uint64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, stallTimeout+time.Duration(bytes/slowestRate)*time.Second)
}

// inParallel calls do for each index below n, and stops at the first error.
func inParallel(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
