package follow

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// Stream relays the stdout and stderr of a job's only task as they come, until
// the job ends, and returns its outcome.
func (w *Watch) Stream(ctx context.Context, number uint64) error {
	task, lost := w.EachAttempt(ctx, number, nil, func(attempt *model.Attempt) error { return w.streamAttempt(ctx, number, attempt) })
	if task == nil {
		return lost
	}
	if !task.Last().GetResult().RanToEnd() {
		lost = nil // there was no result to lose
	}

	job, err := w.Wait(ctx, w.JobID, nil)
	if err != nil {
		return err
	}
	if lost == nil {
		return Outcome(ctx, w.Connection, job)
	}
	w.Screen.Say("%v", lost)
	return w.conclude(ctx, job, 1)
}

// EachAttempt calls relay for each of a task's attempts as it starts, beginning with next or,
// if that is nil, with the oldest. relay must not return before its attempt has ended.
//
// EachAttempt returns the task once that has ended. If the last attempt's output was lost, it
// returns that error together with the task. Lost output of earlier attempts is no error.
func (w *Watch) EachAttempt(ctx context.Context, number uint64, next *model.Attempt, relay func(*model.Attempt) error) (*api.Task, error) {
	var relayed *model.Attempt
	var lost error
	for awaited := uint32(0); ; {
		if next != nil {
			if lost = relay(next); lost != nil && !errors.Is(lost, client.ErrOutputLost) {
				return nil, lost
			}
			relayed, next = next, nil
		}
		task, err := w.WaitAttempt(ctx, w.JobID, number, awaited, func(job *api.Job) { w.ExplainStall(ctx, job) })
		if err != nil {
			return nil, err
		}
		// If two attempts ran at once, the one that counts comes later in this list, whatever
		// its number.
		i := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return relayed != nil && a.Number == relayed.Number })
		switch {
		case i+1 < len(task.Attempts):
			if next = task.Attempts[i+1]; i >= 0 {
				before := task.Attempts[i]
				w.Screen.Say("attempt %d: %s; starting over on tracker %s", before.Number, screen.Escape(before.Result.GetCause()), next.Tracker)
			}
		case task.State.Finished():
			return task, lost
		default:
			awaited = slices.Max(present.Each(task.Attempts, (*model.Attempt).GetNumber)) + 1
		}
	}
}

func (w *Watch) streamAttempt(ctx context.Context, task uint64, attempt *model.Attempt) error {
	defer w.explainStalls(ctx)()
	var lost error
	streams, ctx := errgroup.WithContext(ctx)
	streams.Go(func() error {
		err := w.FollowOutput(ctx, w.Screen.Stdout(), OutputOf(w.JobID, task, attempt, model.Stream_STDOUT))
		if errors.Is(err, client.ErrOutputLost) {
			lost, err = err, nil
		}
		return err
	})
	streams.Go(func() error {
		err := w.FollowOutput(ctx, w.Screen.Stderr(), OutputOf(w.JobID, task, attempt, model.Stream_STDERR))
		if errors.Is(err, client.ErrOutputLost) {
			return nil // lost stderr does not fail the command; the attempt's cause says what happened
		}
		return err
	})
	if err := streams.Wait(); err != nil {
		return err
	}
	return lost
}

// explainStalls watches the job in the background, until stop is called. The output of an attempt that is
// lost stays open for as long as its tracker may return, and the user should know why nothing comes.
func (w *Watch) explainStalls(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		if wait.For(ctx, stallAfter) {
			_, _ = w.Wait(ctx, w.JobID, func(job *api.Job) { w.ExplainStall(ctx, job) }) // the streams report any error
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
