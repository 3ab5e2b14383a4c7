package follow

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// Stream relays the stdout and stderr of a job's only task as they come, until
// the job ends, and returns its outcome. This process must have submitted the job as followed.
func (w *Watch) Stream(ctx context.Context, number uint64) error {
	var printed delivery
	defer w.reportDelivery(ctx, &printed)()
	stdout := NewAttemptWriter(w.Screen)
	relay := func(attempt *model.Attempt) error { return w.StreamAttempt(ctx, number, attempt, stdout) }
	task, lost := w.EachAttempt(ctx, number, nil, stdout, relay)
	if task == nil {
		return lost
	}
	job, err := w.Wait(ctx, w.JobID, func(job *api.Job) { w.ExplainStall(ctx, job) })
	if err != nil {
		return err
	}

	// A task that has succeeded runs again if its result is lost before the job ends.
	if final, err := w.WaitAttempt(ctx, w.JobID, number, 0, nil); err != nil && !errors.Is(err, client.ErrNotFound) {
		return err
	} else if err == nil && final.Last().GetNumber() != task.Last().GetNumber() {
		w.startOver(stdout, present.FindAttempt(final, task.Last().GetNumber()), final.Last())
		if task, lost = w.EachAttempt(ctx, number, final.Last(), stdout, relay); task == nil {
			return lost
		}
	}
	printed.add(task, lost == nil && !stdout.Stale())
	return w.concludeStream(ctx, job, task, stdout, lost)
}

// concludeStream returns the outcome of a job whose only task has been relayed. lost is why its stdout could
// not be read, if it could not.
func (w *Watch) concludeStream(ctx context.Context, job *api.Job, task *api.Task, stdout *AttemptWriter, lost error) error {
	result := task.Last().GetResult()
	if !result.RanToEnd() || result.Fatal {
		return Outcome(ctx, w.Connection, job) // there was no result to lose
	}
	if len(result.Leftovers) > 0 {
		w.Screen.Say("%s", screen.Escape(present.Leftovers(result)))
	}
	if w.Keeper != nil {
		lost = errors.Join(lost, w.Keeper.keepFiles(ctx, task))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if lost != nil {
		w.Screen.Say("%v", lost)
		return w.conclude(ctx, job, 1)
	}

	outcome := Outcome(ctx, w.Connection, job)
	if !stdout.Stale() {
		return outcome
	}
	remedy := "for that of the last: drover job output " + job.Id
	if w.Keeper != nil {
		path, err := w.Keeper.keepStdout(ctx, task)
		if err != nil {
			return err
		}
		remedy = "that of the last is in " + present.ShellWord(path)
	}
	stale := StaleError(remedy)
	if outcome == nil {
		return stale
	}
	w.Screen.Say("%v", stale)
	return outcome
}

// StaleError ends a command whose AttemptWriter is Stale. remedy says where the right bytes are.
func StaleError(remedy string) error {
	return base.ExitWith(base.ExitRefused, "the task started over, and what was printed is an earlier attempt's stdout, which cannot be taken back\n  %s", remedy)
}

// EachAttempt calls relay for each of a task's attempts as it starts, beginning with next or,
// if that is nil, with the oldest. relay must not return before its attempt has ended. If it prints
// stdout, it must do so through the given writer, which is otherwise nil.
//
// EachAttempt returns the task once that has ended. If the last attempt's output was lost, it
// returns that error together with the task. Lost output of earlier attempts is no error.
func (w *Watch) EachAttempt(ctx context.Context, number uint64, next *model.Attempt, stdout *AttemptWriter, relay func(*model.Attempt) error) (*api.Task, error) {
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
			if next = task.Attempts[i+1]; relayed != nil {
				w.startOver(stdout, present.FindAttempt(task, relayed.Number), next)
			}
		case task.State.Finished():
			return task, lost
		default:
			awaited = slices.Max(present.Each(task.Attempts, (*model.Attempt).GetNumber)) + 1
		}
	}
}

// startOver goes from one attempt to the next. before is nil if the task has had too many since to keep it.
func (w *Watch) startOver(stdout *AttemptWriter, before, next *model.Attempt) {
	if stdout != nil {
		stdout.startOver() // first, since with 2>&1 it would cut the message off too
	}
	if before != nil {
		w.Screen.Say("attempt %d: %s; starting over on tracker %s", before.Number, screen.Escape(before.Result.GetCause()), next.Tracker)
	}
}

// StreamAttempt relays both streams of an attempt until it has ended. Its stderr goes to the screen's.
func (w *Watch) StreamAttempt(ctx context.Context, task uint64, attempt *model.Attempt, stdout io.Writer) error {
	defer w.explainStalls(ctx)()
	var lost error
	streams, ctx := errgroup.WithContext(ctx)
	streams.Go(func() error {
		err := w.FollowOutput(ctx, stdout, OutputOf(w.JobID, task, attempt, model.Stream_STDOUT))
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
