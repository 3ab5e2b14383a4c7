package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/launch"
)

const (
	exampleLines = 5 // of stderr
	// The tasks that have run longest are named, in a job that takes one call to search.
	namedStragglers = 3
	searchedTasks   = 20_000
)

type jobWhy struct{ jsonFlag }

func (j *jobWhy) define() *cobra.Command {
	return j.withJSON(&cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job waits, or why its tasks failed",
		Long: `Say what a job waits for, why it was ended, and why its tasks failed. Failures are
grouped by cause, the commonest first. Each group has an example, and counts the last
lines of its tasks' stderr, numbers and quoted text aside. Only the job's user and
admins see stderr.

It ends with the command that runs again what did not succeed, with twice the --memory
or the --time-limit if a task ran into that. It exits with 0 whatever the job's state.`,
		Example: "  drover job why 7\n  drover job why 7 --json | jq -r '.failures[].cause'",
		Args:    operands("JOB"),
	})
}

func (j *jobWhy) run(ctx context.Context, c *connection, args []string) (err error) {
	var d diagnosis
	// These come first, so that a task that fails meanwhile does not pass for a setback.
	if !j.json {
		if d.counters, err = c.Counters(ctx, args[0]); err != nil {
			return err
		}
	}
	if d.ExplainJobResponse, err = c.Explain(ctx, args[0]); err != nil {
		return err
	}
	job := d.Job
	if d.spec, err = c.Spec(ctx, job.Id); err != nil {
		return err
	}
	if job.RecordReduction, err = c.recordReduction(ctx, job, d.spec); err != nil {
		return err
	}
	if j.json {
		return screen.JSON(c.screen, newWhyJSON(d))
	}
	if job.Counts.GetRunning() > 0 && job.Counts.Total() <= searchedTasks {
		for task, err := range c.Tasks(ctx, job.Id, model.State_RUNNING) {
			if err != nil {
				return err
			}
			d.running = append(d.running, task)
		}
	}
	_, err = io.WriteString(c.screen, d.describe())
	return err
}

// A diagnosis is all that bears on why a job stands as it does.
type diagnosis struct {
	*api.ExplainJobResponse
	spec     *model.JobSpec // nil if the job has left no record
	counters []*api.Counter
	running  []*api.Task
}

func (d diagnosis) describe() string {
	var text account
	job := d.Job
	text.line("%s", d.headline())
	text.fact("name:", job.Name)
	text.fact("tasks:", when(job.Counts.Total() > 1, describeCounts(job.Counts)))
	text.fact("retry of:", retryOf(d.spec))
	text.fact("waits:", d.Waits...)
	text.fact("running:", d.stragglers()...)
	text.fact("setbacks:", d.setbacks())
	text.fact("details:", when(d.spec == nil, "none: "+noRecord), job.RecordReduction)

	for _, group := range d.Failures {
		text.line("")
		d.describeGroup(&text, group)
	}
	if d.Ungrouped > 0 && d.spec != nil && job.RecordReduction == "" {
		text.line("")
		text.line("and %s: drover job tasks %s --state failed", plural(int(d.Ungrouped), "more failed task"), job.Id)
	}
	if retry := d.retryCommand(); retry != "" {
		text.line("")
		text.line("to run %s: %s", cmp.Or(when(job.Maps != nil, "the whole job again"), "again what did not succeed"), retry)
	}
	return text.String()
}

func (d diagnosis) headline() string {
	switch job := d.Job; {
	case job.State == model.State_SUCCEEDED:
		return describeSuccess(job)
	case job.State == model.State_FAILED:
		return describeFailure(job)
	case job.State == model.State_KILLED:
		return describeKill(job)
	case job.Reason != "":
		return fmt.Sprintf("%s is stopped (%s), and is publishing what had succeeded", job.Id, job.Reason)
	case job.Counts.Finished() == job.Counts.Total():
		return job.Id + " has run all its tasks, and is publishing its output"
	case job.StartedMs == 0:
		return fmt.Sprintf("%s has been waiting to start for %s", job.Id, elapsed(job.SubmittedMs, 0))
	default:
		return fmt.Sprintf("%s has been running for %s%s", job.Id, elapsed(job.StartedMs, 0), when(job.Counts.Pending == 0, ", and no task waits"))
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
		where := fmt.Sprintf("task %s on %s, for %s", task.Name, trackersOf(task), elapsed(since(task), 0))
		lines = append(lines, join(": ", where, taskInput(task, d.spec)))
	}
	if int(d.Job.Counts.GetRunning()) > len(lines) {
		lines = append(lines, "all of them: drover job tasks "+d.Job.Id+" --state running")
	}
	return lines
}

// setbacks tells of attempts that went wrong and did not end their tasks, which no group shows.
func (d diagnosis) setbacks() string {
	attempts := newCountersJSON(slices.DeleteFunc(slices.Clone(d.counters), func(c *api.Counter) bool { return !c.BuiltIn }))["Attempts"]
	n := attempts["Failed"] + attempts["Lost"] - int64(d.Job.Counts.GetFailed())
	return when(n > 0, fmt.Sprintf("%s failed or got lost without ending the task; drover job events %s", plural(int(n), "attempt"), d.Job.Id))
}

func (d diagnosis) describeGroup(text *account, g *api.FailureGroup) {
	task, attempt := g.Example, g.Example.Last()
	result := attempt.GetResult()
	text.line("%s: %s", plural(int(g.Tasks), "task"), shorten(g.Cause, 1000))
	if g.Tasks > 1 {
		more := int(g.Tasks) - len(g.First)
		text.fact("tasks:", strings.Join(g.First, ", ")+when(more > 0, fmt.Sprintf(" and %d more", more)))
		text.fact("all on:", when(g.Tracker != "", "tracker "+g.Tracker))
		text.fact("last lines:", convert(g.Endings, func(e *api.Ending) string {
			digits := len(fmt.Sprint(g.Endings[0].Tasks))
			return fmt.Sprintf("%*d like task %s: %s", digits, e.Tasks, e.Task, strings.ReplaceAll(string(e.Line), "\t", " "))
		})...)
	}
	text.fact("example:", join(", ",
		fmt.Sprintf("task %s on tracker %s%s", task.Name, attempt.GetTracker(), afterAttempts(task)),
		when(runTime(result) > 0, "ran "+roughly(runTime(result))),
		when(result.GetPeakMemoryBytes() > 0, "held "+memory(result.GetPeakMemoryBytes()))))
	text.fact("input:", taskInput(task, d.spec))
	text.fact("stderr ends:", lastLines(result.GetStderrTail(), exampleLines)...)
	text.fact("full log:", when(result.GetStderrSize() > 0, logsCommand(d.Job, task)))
}

// retryCommand returns "" for a job that cannot be retried.
func (d diagnosis) retryCommand() string {
	if !launch.Retriable(d.Job) || d.spec == nil || d.Job.RecordReduction != "" {
		return ""
	}
	ranInto := func(limit func(*model.Result) bool) bool {
		return slices.ContainsFunc(d.Failures, func(g *api.FailureGroup) bool { return limit(g.Example.Last().GetResult()) })
	}
	words := []string{"drover job retry", d.Job.Id}
	if limit := d.spec.Controls.GetMemoryBytes(); limit > 0 && ranInto(func(r *model.Result) bool { return r.GetPeakMemoryBytes() > limit }) {
		words = append(words, "--memory", memory(2*limit))
	}
	if limit := timeLimit(d.spec.Controls); limit > 0 && ranInto(func(r *model.Result) bool { return runTime(r) >= limit }) {
		words = append(words, "--time-limit", (2 * limit).String())
	}
	if d.Job.Source != "memory" {
		words = append(words, when(len(d.spec.Files) > 0, "--file PATH"))
		for _, name := range secretNames(d.spec) {
			words = append(words, "--secret", shellWord(name))
		}
	}
	return join(" ", words...)
}
