package worker

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// publishRetryLimit is how long one attempt keeps retrying after an error that is not an outage, but may
// yet pass, such as a full disk. Failing to publish loses all of the job's work.
const publishRetryLimit = 2 * time.Minute

func (w *worker) publish(ctx context.Context) error {
	winners, err := w.winners()
	if err != nil {
		return err
	}
	dir, err := outdir.Open(w.spec.Output)
	if err != nil {
		return err
	}
	defer dir.Close()
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := w.waiter.Do(ctx, func() error { return dir.Publish(ctx, winners, w.Complete) })
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(publishRetryLimit))
	return err
}

// winners names the attempts to publish, and the part that each must have left.
func (w *worker) winners() (_ []outdir.Winner, err error) {
	var plan *jobconf.Plan
	if w.spec.MapReduce != nil {
		if plan, err = jobconf.Compile(w.spec.MapReduce); err != nil {
			return nil, err
		}
	}
	winners := make([]outdir.Winner, len(w.Winners))
	for i, attempt := range w.Winners {
		winners[i].Attempt = w.spec.HadoopName(attempt)
		switch role, number := w.spec.Role(attempt.Task.Index); {
		case role == model.Run:
			winners[i].Part = outdir.PartOf(w.spec.TaskNumber(attempt.Task.Index))
		case !plan.Output.Lazy && (role == model.Reduce || plan.Reduces == 0):
			winners[i].Part = plan.Output.Part(int(number))
		}
	}
	return winners, nil
}
