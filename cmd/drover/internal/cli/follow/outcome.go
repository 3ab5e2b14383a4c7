package follow

import (
	"context"
	"errors"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// A summary stays within a screen, however many tasks failed.
const (
	summaryTasks = 3
	summaryLines = 3 // of stderr, for each
)

// ExitCodeOf returns the exit code that stands for a job's state.
func ExitCodeOf(job *api.Job) int {
	switch job.State {
	case model.State_FAILED:
		return base.ExitFailed
	case model.State_KILLED:
		return base.ExitKilled
	default:
		return base.ExitDone
	}
}

// Outcome returns the error with which a command that waited for job should end: nil if the
// job succeeded, and else an exit code with a summary.
func Outcome(ctx context.Context, c *base.Connection, job *api.Job) error {
	switch job.State {
	case model.State_FAILED:
		failures, err := firstFailures(ctx, c, job)
		if err != nil && len(failures) == 0 {
			return base.ExitWith(base.ExitFailed, "%s\n  %v", present.JobEnd(job), err)
		}
		return base.ExitWith(base.ExitFailed, "%s", summarize(job, failures, !c.Throwaway))
	case model.State_KILLED:
		return base.ExitWith(base.ExitKilled, "%s", present.JobEnd(job))
	default:
		return nil
	}
}

// firstFailures returns the first few failed tasks. After an error it still returns those that
// it has read, since the job's failure must be reported even without all the details.
func firstFailures(ctx context.Context, c *base.Connection, job *api.Job) ([]*api.Task, error) {
	var failures []*api.Task
	for task, err := range c.Tasks(ctx, job.Id, model.State_FAILED) {
		if err != nil {
			return failures, err
		}
		// Only this call gives the end of the task's stderr, and not every user may read that.
		if whole, err := c.Task(ctx, job.Id, task.Number); err == nil {
			task = whole
		} else if !errors.Is(err, client.ErrRefused) {
			return failures, err
		}
		if failures = append(failures, task); len(failures) == min(summaryTasks, int(job.Counts.Failed)) {
			break
		}
	}
	return failures, nil
}

// summarize explains a failed job. It suggests further commands only if clusterStays, which is
// false for the cluster of --local.
func summarize(job *api.Job, failures []*api.Task, clusterStays bool) string {
	var text base.Report
	text.Line("%s", present.JobEnd(job))
	for _, task := range failures {
		attempt := task.Last()
		if attempt == nil {
			continue
		}
		text.Line("task %s failed on tracker %s%s", task.Name, attempt.Tracker, present.AfterAttempts(task))
		text.Fact("input:", present.TaskInput(task, nil))
		text.Fact("cause:", attempt.Result.GetCause())
		text.Fact("stderr ends:", present.LastLines(attempt.Result.GetStderrTail(), summaryLines)...)
		text.Fact("full log:", present.When(clusterStays && len(attempt.Result.GetStderrTail()) > 0, present.LogsCommand(job, task)))
	}
	if more := int(job.Counts.Failed) - len(failures); more > 0 {
		text.Line("and %d more", more)
	}
	if clusterStays {
		text.Line("for the causes, and how to retry: drover job why %s", job.Id)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
