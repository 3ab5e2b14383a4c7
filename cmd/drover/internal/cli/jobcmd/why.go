package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/launch"
)

const (
	exampleLines = 5 // of stderr
	// The namedStragglers tasks that have run longest are named, but only in a job of at most
	// searchedTasks, which one call can search.
	namedStragglers = 3
	searchedTasks   = 20_000
	// maxStages is how far back a pipeline is searched for the job that failed first.
	maxStages = 50
)

type jobWhy struct{ base.JSONFlag }

func (j *jobWhy) Define() *cobra.Command {
	return j.WithJSON(&cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job waits, or why its tasks failed",
		Long: `Say what a job waits for, why it was ended, and why its tasks failed. Failures are
grouped by cause, the commonest first. Each group shows one task as an example, and the
commonest last lines of its tasks' stderr. Lines that differ only in numbers or quoted
text are counted together. Only the job's user and admins see stderr. For a job that has
ended, it also names the tasks whose results can no longer be read.

Last comes the command that reruns what did not succeed. It doubles the --memory or the
--time-limit if a task exceeded that. If a job that this one was to follow must be retried
first, it names that instead. "job why" exits with 0 whatever the job's state.`,
		Example: "  drover job why 7\n  drover job why 7 --json | jq -r '.failures[].cause'",
	})
}

func (j *jobWhy) Run(ctx context.Context, c *base.Connection, args []string) (err error) {
	var d diagnosis
	// The counters are read first. Otherwise a task that fails between the two calls would be
	// counted as an attempt that was retried.
	if !j.JSON {
		if d.counters, err = c.Counters(ctx, args[0]); err != nil {
			return err
		}
	}
	if d.ExplainJobResponse, err = c.Explain(ctx, args[0]); err != nil {
		return err
	}
	job := d.Job
	if d.spec, err = readRecord(ctx, c, job); err != nil {
		return err
	}
	if d.related, err = c.Related(ctx, job.Id); err != nil {
		return err
	}
	if d.origin, err = findOrigin(ctx, c, job); err != nil {
		return err
	}
	if j.JSON {
		return screen.JSON(c.Screen, newWhyJSON(d))
	}
	if job.Counts.GetRunning() > 0 && job.Counts.Total() <= searchedTasks {
		for task, err := range c.Tasks(ctx, job.Id, model.State_RUNNING) {
			if err != nil {
				return err
			}
			d.running = append(d.running, task)
		}
	}
	_, err = io.WriteString(c.Screen, d.describe())
	return err
}

// findOrigin returns the job from which a failure has spread to this one: the first job of its pipeline that did not
// succeed. That is the job itself if it has no unmet dependency, and nil if too little is known.
func findOrigin(ctx context.Context, c *base.Connection, job *api.Job) (_ *api.Job, err error) {
	for range maxStages {
		if len(job.Unmet) == 0 {
			return job, nil
		} else if job, err = c.Job(ctx, job.Unmet[0]); errors.Is(err, client.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// A diagnosis is all that `job why` has gathered about a job.
type diagnosis struct {
	*api.ExplainJobResponse
	spec     *model.JobSpec // nil if the job has left no record
	related  *api.RelatedJobs
	origin   *api.Job // see findOrigin
	counters []*api.Counter
	running  []*api.Task
}

func (d diagnosis) describe() string {
	var text base.Report
	job := d.Job
	text.Line("%s", d.headline())
	text.Fact("name:", job.Name)
	text.Fact("tasks:", present.When(job.Counts.Total() > 1, present.JobTasks(job)))
	text.Fact("skipped:", describeSkips(job))
	text.Fact("retry of:", present.RetryOf(d.spec))
	text.Fact("retried by:", present.SampleLinks("", d.related.GetRetries()).Fact().Value())
	text.Fact("waits:", d.Waits...)
	text.Fact("running:", d.stragglers()...)
	text.Fact("setbacks:", d.retriedAttempts())
	if missing := present.MissingTasks(d.ExplainJobResponse); missing.Total > 0 {
		text.Fact("missing:", fmt.Sprintf("no tracker or store has the stdout or files of %s %s", missing.Noun(), missing))
	}
	text.Fact("details:", missingDetails(job, d.spec))

	for _, group := range d.Failures {
		text.Line("")
		d.describeGroup(&text, group)
	}
	if d.Ungrouped > 0 && d.spec != nil && job.RecordReduction == "" {
		text.Line("")
		text.Line("and %s: drover job tasks %s --state failed", present.Plural(d.Ungrouped, "more failed task"), job.Id)
	}
	if retry := d.retryCommand(); retry != "" {
		text.Line("")
		text.Line("to run %s: %s", cmp.Or(present.When(job.Maps != nil, "the whole job again"), "again what did not succeed"+present.When(d.Missing > 0, " or is missing")), retry)
	} else if launch.Retriable(job) && d.RetryRefusal != "" {
		text.Line("")
		text.Line("it cannot be retried now: %s", d.RetryRefusal)
	}
	if downstream := d.downstreamCommand(); downstream != "" {
		text.Line("to mend the whole pipeline: %s", downstream)
	}
	return text.String()
}

func (d diagnosis) headline() string {
	switch job := d.Job; {
	case job.State.Finished():
		return present.JobEnd(job)
	case job.Stopping:
		return fmt.Sprintf("%s is stopping (%s), and is %s", job.Id, job.Reason, present.StoppingFor(job))
	case job.Counts.Finished() == job.Counts.Total():
		return job.Id + " has run all its tasks, and is publishing its output"
	case job.StartedMs == 0:
		return fmt.Sprintf("%s has been waiting to start for %s", job.Id, present.Elapsed(job.SubmittedMs, 0))
	default:
		return fmt.Sprintf("%s has been running for %s%s", job.Id, present.Elapsed(job.StartedMs, 0), present.When(job.Counts.Pending == 0, ", and no task waits"))
	}
}

// stragglers tells of the tasks that have been running longest.
func (d diagnosis) stragglers() (lines []string) {
	since := func(task *api.Task) int64 {
		i := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return a.Result == nil })
		return task.Attempts[max(i, 0)].AssignedMs
	}
	tasks := slices.SortedStableFunc(slices.Values(d.running), func(a, b *api.Task) int { return cmp.Compare(since(a), since(b)) })
	for _, task := range tasks[:min(len(tasks), namedStragglers)] {
		where := fmt.Sprintf("task %s on %s, for %s", task.Name, present.TaskTrackers(task), present.Elapsed(since(task), 0))
		lines = append(lines, present.Join(": ", where, present.TaskInput(task, d.spec)))
	}
	if int(d.Job.Counts.GetRunning()) > len(lines) {
		lines = append(lines, "all of them: drover job tasks "+d.Job.Id+" --state running")
	}
	return lines
}

// retriedAttempts counts the attempts that failed or were lost without ending their tasks. No
// group of failures shows those.
func (d diagnosis) retriedAttempts() string {
	attempts := newCountersJSON(slices.DeleteFunc(slices.Clone(d.counters), func(c *api.Counter) bool { return !c.BuiltIn }))["Attempts"]
	n := attempts["Failed"] + attempts["Lost"] - int64(d.Job.Counts.GetFailed())
	return present.When(n > 0, fmt.Sprintf("%s failed or got lost without ending the task; drover job events %s", present.Plural(n, "attempt"), d.Job.Id))
}

func (d diagnosis) describeGroup(text *base.Report, g *api.FailureGroup) {
	task, attempt := g.Example, g.Example.Last()
	result := attempt.GetResult()
	text.Line("%s: %s", present.Plural(g.Tasks, "task"), present.Shorten(g.Cause, 1000))
	if g.Tasks > 1 {
		text.Fact("tasks:", present.FailedTasks(g).String())
		text.Fact("all on:", present.When(g.Tracker != "", "tracker "+g.Tracker))
		var lines []string
		for _, e := range present.Endings(g) {
			lines = append(lines, e.Line, "  "+present.Join(": ", e.Alike(), e.Tasks.Noun()+" "+e.Tasks.String()))
		}
		text.Fact("last lines:", append(lines, present.OtherEndings(g))...)
	}
	text.Fact("example:", present.Join(", ",
		fmt.Sprintf("task %s on tracker %s%s", task.Name, attempt.GetTracker(), present.AfterAttempts(task)),
		present.When(present.RunTime(result) > 0, "ran "+present.Duration(present.RunTime(result))),
		present.When(result.GetPeakMemoryBytes() > 0, "held "+present.Memory(result.GetPeakMemoryBytes()))))
	text.Fact("input:", present.TaskInput(task, d.spec))
	text.Fact("leftovers:", strings.Join(result.GetLeftovers(), ", "))
	text.Fact("stderr ends:", present.LastLines(result.GetStderrTail(), exampleLines)...)
	text.Fact("full log:", present.When(result.GetStderrSize() > 0, present.LogsCommand(d.Job, task)))
}

// downstreamCommand returns the command that mends the pipeline of a job that has not succeeded, or "" if it is in none.
func (d diagnosis) downstreamCommand() string {
	harmed := func(dependent *api.Job) bool { return slices.Contains(dependent.Unmet, d.Job.Id) }
	switch retry := d.retryCommand(); {
	case d.origin == nil || !d.origin.State.Finished():
		return ""
	case d.origin.Id != d.Job.Id:
		return "drover job retry " + d.origin.Id + " --downstream"
	default:
		return present.When(retry != "" && slices.ContainsFunc(d.related.GetDependents().GetJobs(), harmed), retry+" --downstream")
	}
}

func (d diagnosis) retryCommand() string { return present.RetryCommand(d.ExplainJobResponse, d.spec) }
