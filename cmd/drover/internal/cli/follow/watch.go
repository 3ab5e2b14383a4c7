// Package follow waits for a job on behalf of a command. It shows the progress, prints or
// saves the output of the tasks as they end, and turns the end of the job into an exit
// code and a summary.
package follow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	// stallAfter is how long a job may have no running task before we ask the cluster why.
	stallAfter = 2 * time.Second
	// sideCallTimeout bounds a call that only gathers details for a message.
	sideCallTimeout = time.Second
)

// A Watch keeps the user informed while a command waits for a job.
type Watch struct {
	*base.Connection
	JobID string
	// Keeper, if set, saves what would vanish with the cluster.
	Keeper *Keeper
	rate   rateMeter

	checked time.Time
	// A job may wait for its start, and stall afterwards. Each is explained once.
	saidWait, saidStall bool
}

// NewWatch starts to watch a job.
func NewWatch(c *base.Connection, job string) *Watch {
	return &Watch{Connection: c, JobID: job, checked: time.Now()}
}

// ExplainStall is called with each new status of the job. If none of its tasks has run for a
// while, it tells the user why.
func (w *Watch) ExplainStall(ctx context.Context, job *api.Job) {
	if job.State.Finished() || job.Counts.GetRunning() > 0 {
		w.checked = time.Now()
		return
	}
	said := &w.saidStall
	if job.StartedMs == 0 {
		said = &w.saidWait
	}
	if *said || time.Since(w.checked) < stallAfter {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sideCallTimeout)
	defer cancel()
	why, _ := w.Explain(ctx, job.Id) // the wait itself reports any error
	if w.checked = time.Now(); len(why.GetWaits()) > 0 && why.Job.Counts.GetRunning() == 0 {
		*said = true
		w.Screen.Say("%s is waiting, because %s", job.Id, strings.Join(present.Each(why.Waits, screen.Escape), "\n  and "))
	}
}

// showProgress is like ExplainStall, but also updates the progress bar.
func (w *Watch) showProgress(ctx context.Context, job *api.Job) {
	w.ExplainStall(ctx, job)
	counts := job.Counts
	w.Screen.Progress(int64(counts.Finished()), int64(counts.Total()), present.Join(", ",
		present.When(counts.GetFailed() > 0, fmt.Sprint(counts.GetFailed(), " failed")),
		w.rate.describe(time.Now(), job),
		fmt.Sprint(counts.GetRunning(), " running")))
}

// ExplainTimeout improves the error of a wait that reached the user's --timeout. It asks for
// the job once more, to tell a slow job from a cluster that does not answer. Any other error
// is returned as it is.
func (w *Watch) ExplainTimeout(ctx context.Context, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sideCallTimeout)
	defer cancel()
	job, lookErr := w.Job(ctx, w.JobID)
	if lookErr != nil {
		return lookErr
	}
	return base.Timeout(fmt.Sprintf("--timeout %s has passed, and %s is %s: %s", w.WaitLimit, job.Id, job.State, present.JobTasks(job)))
}

// AwaitEnd waits for a job, with a progress bar.
func AwaitEnd(ctx context.Context, c *base.Connection, name string) (*api.Job, error) {
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	return AwaitEndWithin(ctx, waitCtx, c, name)
}

// AwaitEndWithin is AwaitEnd for one of several waits that share the WaitContext waitCtx.
func AwaitEndWithin(ctx, waitCtx context.Context, c *base.Connection, name string) (*api.Job, error) {
	w := NewWatch(c, name)
	job, err := c.Wait(waitCtx, name, func(job *api.Job) { w.showProgress(waitCtx, job) })
	return job, w.ExplainTimeout(ctx, err)
}

// AnnounceEnd is like Outcome, but also prints a message if the job succeeded.
func AnnounceEnd(ctx context.Context, c *base.Connection, job *api.Job) error {
	if job.State == model.State_SUCCEEDED {
		c.Screen.Say("%s", present.JobEnd(job))
	}
	return Outcome(ctx, c, job)
}

// SayOutputFolder waits for a MapReduce job, and says where its results are. They are in a
// folder, not on its tasks' stdout.
func (w *Watch) SayOutputFolder(ctx context.Context) error {
	job, err := w.Wait(ctx, w.JobID, func(job *api.Job) { w.showProgress(ctx, job) })
	if err != nil {
		return err
	}
	if job.State != model.State_SUCCEEDED {
		return Outcome(ctx, w.Connection, job)
	}
	spec, err := w.Spec(ctx, job.Id)
	if err != nil {
		return err
	} else if spec == nil {
		return fmt.Errorf("%s wrote its results to its -output folder, but has left no record of which that was", job.Id)
	}
	folder := present.OutputFolder(spec)
	w.Screen.Say("the results of %s are in %s\n  to print them: drover hadoop fs -cat %s", job.Id, folder, present.ShellWord(folder+"/part-*"))
	return nil
}
