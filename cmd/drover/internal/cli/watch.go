package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/node/api"
)

// stallCheck is how often we look into a job that has no task running.
const stallCheck = time.Second

// A watch keeps the user informed while a command waits for a job.
type watch struct {
	*connection
	job string

	checked     time.Time
	saidStalled bool
}

func (c *connection) watch(job string) *watch {
	return &watch{connection: c, job: job, checked: time.Now()}
}

// note takes in news of the job, and speaks up if nothing can run it.
func (w *watch) note(ctx context.Context, job *api.Job) {
	if job.State.Finished() || job.Counts.GetRunning() > 0 {
		w.checked, w.saidStalled = time.Now(), false
		return
	}
	if w.saidStalled || time.Since(w.checked) < stallCheck {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stallCheck)
	defer cancel()
	why := w.whyStalled(ctx)
	if w.checked = time.Now(); why != "" {
		w.saidStalled = true
		w.screen.Say("%s is waiting, because %s", job.Id, why)
	}
}

// whyStalled tells why the cluster can start no task, if it is known not to.
func (w *watch) whyStalled(ctx context.Context) string {
	if mode, _ := w.SafeMode(ctx); mode.GetOn() {
		return fmt.Sprintf("the cluster is in safe mode (%s); an admin ends that with `drover cluster safemode leave`", mode.Reason)
	}
	switch trackers, err := w.Trackers(ctx); {
	case err != nil || slices.ContainsFunc(trackers, isActive):
		return ""
	case len(trackers) == 0:
		return "the cluster has no tracker; start one with `drover tasktracker`"
	default:
		t := trackers[0]
		return fmt.Sprintf("no tracker can take work: %s is %s", t.Name, join(": ", t.State, t.Fault))
	}
}

func isActive(t *api.Tracker) bool { return t.State == "active" }

// showProgress is note, with a progress bar.
func (w *watch) showProgress(ctx context.Context, job *api.Job) {
	w.note(ctx, job)
	counts := job.Counts
	note := fmt.Sprintf("%d running", counts.GetRunning())
	if counts.GetFailed() > 0 {
		note += fmt.Sprintf(", %d failed", counts.Failed)
	}
	w.screen.Progress(int64(counts.Finished()), int64(counts.Total()), note)
}

// gaveUp tells a job that is merely slow from a cluster that does not answer,
// where err is the end of the user's --timeout.
func (w *watch) gaveUp(ctx context.Context, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stallCheck)
	defer cancel()
	job, lookErr := w.Job(ctx, w.job)
	if lookErr != nil {
		return lookErr
	}
	return timedOut(fmt.Sprintf("--timeout %s has passed, and %s is %s: %s", w.waitLimit, job.Id, job.State, describeCounts(job.Counts)))
}

// timedOut is a wait that reached the user's --timeout.
type timedOut string

func (t timedOut) Error() string { return string(t) }
func (timedOut) Unwrap() error   { return context.DeadlineExceeded }
