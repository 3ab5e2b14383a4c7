package cli

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cmd/drover/internal/cli/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// stream relays the stdout and stderr of a job's only task as they come, until
// the job ends, and returns its outcome.
func (w *watch) stream(ctx context.Context, number uint64) error {
	var (
		streamed *model.Attempt
		lost     error
	)
	for next := uint32(0); ; next = streamed.Number + 1 {
		task, err := w.WaitAttempt(ctx, w.job, number, next, func(job *api.Job) { w.note(ctx, job) })
		if err != nil {
			return err
		}
		i := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return a.Number >= next })
		if i < 0 {
			if !ranToEnd(lastAttempt(task)) {
				lost = nil // there was no result to lose
			}
			break
		}
		streamed = task.Attempts[i]
		if i > 0 {
			before := task.Attempts[i-1]
			w.screen.Say("attempt %d: %s; starting over on tracker %s", before.Number, screen.Escape(before.Result.GetCause()), streamed.Tracker)
		}
		if lost = w.streamAttempt(ctx, task, streamed); lost != nil && !errors.Is(lost, client.ErrOutputLost) {
			return lost
		}
	}

	job, err := w.Wait(ctx, w.job, nil)
	if err != nil {
		return err
	}
	if lost != nil {
		w.screen.Say("%v", lost)
		return w.conclude(ctx, job, 1)
	}
	return w.conclude(ctx, job, 0)
}

func (w *watch) streamAttempt(ctx context.Context, task *api.Task, attempt *model.Attempt) error {
	var lost error
	streams, ctx := errgroup.WithContext(ctx)
	streams.Go(func() error {
		err := w.FollowOutput(ctx, w.screen.Stdout(), outputOf(w.job, task, attempt, model.Stream_STDOUT))
		if errors.Is(err, client.ErrOutputLost) {
			lost, err = err, nil
		}
		return err
	})
	streams.Go(func() error {
		err := w.FollowOutput(ctx, w.screen.Stderr(), outputOf(w.job, task, attempt, model.Stream_STDERR))
		if errors.Is(err, client.ErrOutputLost) {
			return nil // a log is no result, and the attempt's cause will say more
		}
		return err
	})
	if err := streams.Wait(); err != nil {
		return err
	}
	return lost
}
