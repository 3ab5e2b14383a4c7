package launch

import (
	"context"
	"errors"
	"iter"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

// A Step is what [Launcher.RetryDownstream] has done for one job of a pipeline.
type Step struct {
	// Old is the job, or its newest retry so far.
	Old *api.Job
	// Action is what the cluster has said to do with Old. With RETRY, either Retry or Err is set. With REPEATED, Old is
	// itself the retry that an earlier call with the same key made.
	Action api.RetryStep_Action
	Retry  Job
	// Err is why Old could not be retried.
	Err error
}

// RetryDownstream retries a job, and then each job that was killed or had tasks skipped because of it, directly or
// through others. It yields a step for each, after those for the jobs that it follows. Only the first job gets the
// amendments, which may be nil.
//
// Of a job that has been retried before, the newest retry counts. If that is under way or has succeeded, no other is
// made, so an interrupted call can be repeated. With the same key, a repeat gets the same retries even if they have
// failed since.
//
// A job that has skipped tasks and still runs cannot be retried yet. It is yielded with the action AWAIT. The loop's
// body must then wait for its end, or break. The job is yielded again afterwards.
//
// If a later job cannot be retried, its step has an Err, and the others go on. Any other error ends the sequence.
func (l Launcher) RetryDownstream(ctx context.Context, job string, amendments *jobspec.Job, key string) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		done := map[string]bool{} // by RetryStep.Original
	planning:
		for {
			plan, err := l.Client.PlanRetry(ctx, job, key)
			if err != nil {
				yield(Step{}, err)
				return
			}
			for _, planned := range plan {
				if done[planned.Original] {
					continue
				}
				step, isFirst := l.take(ctx, planned, amendments), len(done) == 0
				switch {
				case step.Err != nil && (isFirst || ctx.Err() != nil || errors.Is(step.Err, client.ErrNoAnswer)):
					yield(Step{}, step.Err)
					return
				case !yield(step, nil):
					return
				case step.Action == api.RetryStep_AWAIT:
					continue planning // its end may kill more jobs
				}
				done[planned.Original], amendments = true, nil
			}
			return
		}
	}
}

func (l Launcher) take(ctx context.Context, planned *api.RetryStep, amendments *jobspec.Job) Step {
	step := Step{Old: planned.Job, Action: planned.Action}
	if planned.Action != api.RetryStep_RETRY {
		return step
	}
	if amendments == nil {
		amendments = jobspec.New()
	}
	spec, err := l.Client.Spec(ctx, planned.Job.Id)
	if step.Err = err; err == nil {
		step.Retry, step.Err = l.Retry(ctx, planned.Job, spec, amendments, planned.IdempotencyKey)
	}
	return step
}
