package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
)

// A downstreamRetry is one run of `job retry --downstream`.
type downstreamRetry struct {
	*base.Connection
	session *base.Session
	// retries are those that this run has made, or has found under way.
	retries []launch.Job
	// refused counts the jobs that could not be retried, and forbidden those of other users.
	refused, forbidden int
}

// retryDownstream takes the job that the user has named, and its spec.
func (j *Retry) retryDownstream(ctx context.Context, s *base.Session, c *base.Connection, named *api.Job, spec *model.JobSpec, amendments *jobspec.Job) error {
	r, isFirst := &downstreamRetry{Connection: c, session: s}, true
	for step, err := range launcher(c).RetryDownstream(ctx, named.Id, amendments, string(j.idempotencyKey)) {
		if err == nil {
			err = r.report(ctx, step)
		}
		if err != nil {
			return r.interrupted(err)
		}
		if isFirst && step.Action == api.RetryStep_RETRY {
			sayLostSecrets(c, step.Retry, step.Old, spec, amendments)
		} else if isFirst && step.Action == api.RetryStep_NONE && (amendments.Spec.Controls != nil || len(j.files)+len(amendments.Spec.Secrets) > 0) {
			c.Screen.Say("the flags that would change a new retry of %s have no effect, since none is made", named.Id)
		}
		isFirst = false
	}

	var incomplete error
	if r.refused > 0 {
		incomplete = fmt.Errorf("%s could not be retried; do as is said above, and then repeat this command", present.Plural(r.refused, "job"))
	} else if len(r.retries)+r.forbidden == 0 {
		return fmt.Errorf("there is nothing to retry: %s or its retry has succeeded, and so has every job that was killed or skipped because of it", named.Id)
	}
	if !j.wait {
		return incomplete
	}
	outcome := r.awaitAll(ctx)
	if outcome != nil && incomplete != nil {
		c.Screen.Say("%v", incomplete)
	}
	return cmp.Or(outcome, incomplete)
}

func (r *downstreamRetry) report(ctx context.Context, step launch.Step) error {
	switch old := step.Old; {
	case step.Err != nil:
		r.refused++
		r.Screen.Say("cannot retry %s: %v", old.Id, step.Err)
		if old.Source != "memory" {
			r.Screen.Say("to give it files or secrets again, retry it by itself: drover job retry %s --file PATH --secret KEY", old.Id)
		}
	case step.Action == api.RetryStep_RETRY:
		r.retries = append(r.retries, step.Retry)
		r.Screen.Say("%s retries %s", step.Retry.ID, present.Join(" ", old.Id, present.When(old.Name != "", "("+screen.Escape(old.Name)+")")))
		return printID(r.session, step.Retry)
	case step.Action == api.RetryStep_REPEATED:
		existing := launch.Job{ID: old.Id, Existed: true}
		r.retries = append(r.retries, existing)
		sayIfExisted(r.Connection, existing)
		return printID(r.session, existing)
	case step.Action == api.RetryStep_AWAIT:
		r.Screen.Say("%s has skipped %s, and can be retried once its others have ended; waiting for that", old.Id, present.Plural(old.Skipped, "task"))
		_, err := follow.AwaitEnd(ctx, r.Connection, old.Id)
		return err
	case step.Action == api.RetryStep_FORBIDDEN:
		r.forbidden++
		r.Screen.Say("%s is left as it is, since it belongs to %s; they or an admin can run `drover job retry %[1]s --downstream`", old.Id, old.User)
	case old.State.Finished():
		r.Screen.Say("%s has succeeded, and needs no retry", old.Id)
	default:
		r.retries = append(r.retries, launch.Job{ID: old.Id})
		r.Screen.Say("%s is a retry that is under way already", old.Id)
	}
	return nil
}

// interrupted returns the error for a run that cannot go on, and says how to finish its work.
func (r *downstreamRetry) interrupted(err error) error {
	unknown, isUnknown := errors.AsType[*client.UnknownOutcomeError](err)
	if isUnknown {
		err = unknown.Err // its key is for one step, and is not one to give to this command
	}
	if isUnknown || len(r.retries) > 0 {
		r.Screen.Say("not every job has been retried; repeat this command to retry the rest")
	}
	return err
}

// awaitAll waits for all the retries, and returns the outcome of the first that did not succeed.
func (r *downstreamRetry) awaitAll(ctx context.Context) (outcome error) {
	waitCtx, cancel := r.WaitContext(ctx) // --timeout is for them all
	defer cancel()
	for _, retry := range r.retries {
		job, err := follow.AwaitEndWithin(ctx, waitCtx, r.Connection, retry.ID)
		if err != nil {
			return err
		}
		retry.Close(ctx)
		if outcome == nil {
			outcome = follow.AnnounceEnd(ctx, r.Connection, job)
		} else {
			r.Screen.Say("%s", present.JobEnd(job))
		}
	}
	return outcome
}
