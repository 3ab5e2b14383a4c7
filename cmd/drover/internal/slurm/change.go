package slurm

import (
	"context"
	"errors"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/node/client"
)

// taskOf returns the number of an element's task, or nil for a job that is no array.
func taskOf(row queue.Row) *uint64 {
	if row.Elements == nil {
		return nil
	}
	return &row.Elements[0].First
}

// byJob yields the rows of each job in turn.
func byJob(rows []queue.Row) iter.Seq[[]queue.Row] {
	return func(yield func([]queue.Row) bool) {
		for start, end := 0, 1; start < len(rows); end++ {
			if end == len(rows) || rows[end].Job != rows[start].Job {
				if !yield(rows[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

// picksAll reports whether some unfinished rows of a job are all that it has.
func picksAll(job []queue.Row) bool {
	var picked uint64
	for _, row := range job {
		picked += max(row.Elements.Len(), 1)
	}
	return picked >= uint64(job[0].Counts.GetPending()+job[0].Counts.GetRunning())
}

// A call changes one job, or one element.
type call = func(context.Context) error

// change makes several calls at a time, and goes on past a refusal but not past an outage. The calls outlast ctx,
// since a job that cancels or requeues itself gets SIGTERM before it has the answer.
func change(ctx context.Context, calls []call) error { return changeAtMost(ctx, 32, calls) }

func changeAtMost(ctx context.Context, parallel int, calls []call) error {
	const reported = 10
	var mu sync.Mutex
	var failures []error
	group, ctx := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(parallel)
	for i := 0; i < len(calls) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			err := calls[i](ctx)
			if errors.Is(err, client.ErrNoAnswer) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil && len(failures) < reported {
				failures = append(failures, err)
			}
			return nil
		})
	}
	outage := group.Wait()
	return errors.Join(append(failures, outage)...)
}
