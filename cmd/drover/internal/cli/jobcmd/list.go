package jobcmd

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

type jobList struct {
	base.JSONFlag
	all                bool
	user, name, before flagvalue.NonEmpty
	states             flagvalue.StateList
	since, until       flagvalue.Time
	limit              flagvalue.Count
}

func (j *jobList) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List jobs, newest first",
		Long: `List the unfinished jobs and your last 20, newest first. With --all, a filter or
--limit, look through everyone's jobs, the history included.

TIME is a duration ago (2h, 7d), a date (2026-12-25, yesterday), a time today
(14:30), or a date and a time. A date alone means the start of that day.`,
		Example: `  drover job list
  drover job list --state failed --since 2h
  drover job list --user ann --limit 50 --before job_202612251200_0007
  drover job list --all --json | jq -r '.[].id'`,
	}
	j.limit = flagvalue.Count{Min: 1, Max: math.MaxInt32 - 1}
	flags := cmd.Flags()
	flags.BoolVar(&j.all, "all", false, "list every job that the cluster remembers")
	flags.Var(&j.user, "user", "only the jobs of this `USER`")
	flags.Var(&j.states, "state", "only jobs in these states: "+flagvalue.StateNames)
	flags.Var(&j.name, "name", "only jobs whose name contains this `TEXT`, in any letter case")
	flags.Var(&j.since, "since", "only jobs submitted at or after this time")
	flags.Var(&j.until, "until", "only jobs submitted before this time")
	flags.Var(&j.limit, "limit", "list at most N, and say how to get the next page")
	flags.Var(&j.before, "before", "only jobs older than this `JOB`; for the next page, give the last job listed")
	return j.WithJSON(cmd)
}

func (j *jobList) Run(ctx context.Context, c *base.Connection, _ []string) error {
	if !j.until.IsZero() && !j.since.Before(j.until.Time) {
		return fmt.Errorf("--since %s is not before --until %s; a date alone means the start of that day", &j.since, &j.until)
	}
	filter := client.JobFilter{
		All: j.all, User: string(j.user), States: j.states, Name: string(j.name),
		Since: j.since.Time, Until: j.until.Time, Before: string(j.before),
	}
	if j.limit.Value > 0 {
		filter.Limit = j.limit.Value + 1 // to see whether there are more
	}

	var cutAfter string
	err := j.print(c, func(yield func(*api.Job, error) bool) {
		listed, last := 0, ""
		for job, err := range c.Jobs(ctx, filter) {
			if listed++; err == nil && listed == filter.Limit {
				cutAfter = last
				return
			}
			if last = job.GetId(); !yield(job, err) {
				return
			}
		}
	})
	if err != nil || cutAfter == "" {
		return err
	}
	if err := c.Screen.Flush(); err != nil {
		return err
	}
	c.Screen.Say("there are more; for the next page, repeat this with --before %s", cutAfter)
	return nil
}

func (j *jobList) print(c *base.Connection, jobs iter.Seq2[*api.Job, error]) error {
	if j.JSON {
		return base.PrintJSONArray(c.Screen, jobs, newJobJSON)
	}
	ifNone := "no jobs are unfinished or yours; --all lists everyone's, and `drover run` starts one"
	if j.all {
		ifNone = "no jobs; start one with `drover run` or `drover submit`"
	}
	if j.user+j.name+j.before != "" || len(j.states) > 0 || !j.since.IsZero() || !j.until.IsZero() {
		ifNone = "no jobs match"
	}
	return base.PrintTable(c.Screen, jobs, ifNone,
		[]any{"JOB", "STATE", "DONE", "FAILED", "USER", "SUBMITTED", "TIME", "PRIORITY", "NAME"},
		func(job *api.Job) []any {
			done := fmt.Sprintf("%d/%d", job.Counts.GetSucceeded()+job.Counts.GetFailed(), job.Counts.Total())
			priority := present.Priority(job, nil) + present.When(job.Held, ",held")
			state := job.State.String() + present.When(job.Stopping, ",stopping")
			return []any{job.Id, state, done, job.Counts.GetFailed(), job.User, present.LocalTime(job.SubmittedMs), present.Elapsed(job.StartedMs, job.EndedMs), priority, job.Name}
		})
}

type jobTasks struct {
	base.JSONFlag
	states flagvalue.StateList
}

func (j *jobTasks) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasks JOB",
		Short: "List a job's tasks",
		Long: `List a job's tasks. CPU is the CPU time of the last attempt, and MEMORY its peak memory.
While it runs, they are its CPU time so far and the memory that it holds, as of a few seconds
ago. A task that --after-each has skipped is KILLED, and CAUSE says why. In a retry, STATUS
names the earlier job for each task that had already succeeded there.`,
		Example: "  drover job tasks 7\n  drover job tasks 7 --state failed --json | jq -r '.[].item'",
	}
	cmd.Flags().Var(&j.states, "state", "list only tasks in these states: "+flagvalue.StateNames)
	return j.WithJSON(cmd)
}

func (j *jobTasks) Run(ctx context.Context, c *base.Connection, args []string) error {
	tasks := c.Tasks(ctx, args[0], j.states...)
	if j.JSON {
		return base.PrintJSONArray(c.Screen, tasks, newTaskJSON)
	}
	return base.PrintTable(c.Screen, tasks, "no "+strings.ReplaceAll(j.states.String(), ",", " or ")+" tasks",
		[]any{"TASK", "STATE", "ATTEMPTS", "TRACKER", "EXIT", "TIME", "MEMORY", "ITEM", "CAUSE", "STATUS", "CPU"}, taskRow)
}

func taskRow(task *api.Task) []any {
	last := task.Last()
	return []any{
		task.Name, task.State, present.AttemptsMade(task), present.TaskTrackers(task), present.ExitCode(last.GetResult()), present.AttemptTime(last), present.AttemptMemory(task, last),
		present.Shorten(present.TaskItem(task), 60), present.TaskCause(task),
		present.Join(": ", present.When(task.InheritedFrom != "", "from "+task.InheritedFrom), present.Shorten(task.Status, 100)),
		present.AttemptCPU(task, last),
	}
}
