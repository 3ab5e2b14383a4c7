package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type jobKill struct {
	attempt flagvalue.Count
	discard bool
}

func (j *jobKill) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill JOB [TASK]",
		Short: "End a job, one of its tasks, or one attempt",
		Long: `End a job. Its running tasks get SIGTERM, and SIGKILL after its --kill-grace. The output
of those that have finished is kept. The jobs that needed its success are killed too, or have
their tasks skipped, and this names them. Only its user and admins may do this.

A job first waits for tasks that have a --kill-grace of over 5 seconds, and with --output
publishes those that had succeeded. This waits for that. Meanwhile the job shows as
stopping, and another kill does no harm. --discard ends it at once, with a grace of at
most 5 seconds, and deletes the results that it has not published.

With TASK, end that task alone, for good. The others go on, and the job then ends
as killed, unless one of them fails.

With --attempt, end just that attempt. The task is treated as if its tracker had
died: it runs again, unless the job has --on-lost fail. "drover tracker show" and
"drover job tasks --json" give the attempts' numbers. If the job has a longer
--kill-grace, the task runs again only once the attempt's processes have ended.`,
		Example: "  drover job kill 7\n  drover job kill 7 12\n  drover job kill 7 12 --attempt 0",
	}
	j.attempt = flagvalue.Count{Value: noAttempt, Max: math.MaxInt32}
	cmd.Flags().VarPF(&j.attempt, "attempt", "", "end only attempt N of TASK").DefValue = ""
	cmd.Flags().BoolVar(&j.discard, "discard", false, "end the job at once, and publish nothing more in its --output")
	return cmd
}

func (j *jobKill) Run(ctx context.Context, c *base.Connection, args []string) error {
	job := args[0]
	if len(args) == 1 {
		if j.attempt.Value != noAttempt {
			return errors.New("--attempt needs a TASK, as in `drover job kill JOB TASK --attempt N`; nothing was killed")
		}
		return j.killJob(ctx, c, job)
	} else if j.discard {
		return errors.New("--discard is for a whole job, so leave out either it or TASK; nothing was killed")
	}
	task, err := findTask(ctx, c, job, args[1])
	switch {
	case err != nil:
		return err
	case j.attempt.Value == noAttempt:
		return killTask(ctx, c, job, task)
	default:
		return killAttempt(ctx, c, job, task, uint32(j.attempt.Value))
	}
}

func (j *jobKill) killJob(ctx context.Context, c *base.Connection, id string) error {
	kill := c.Kill
	if j.discard {
		kill = c.Discard
	}
	job, err := kill(ctx, id)
	stopping := err == nil && !job.State.Finished()
	if stopping {
		c.Screen.Say("%s", present.Stopping(job))
		job, err = follow.AwaitEnd(ctx, c, job.Id)
	}
	switch {
	case err != nil:
		return err
	case job.State == model.State_KILLED, stopping && job.State == model.State_FAILED:
		c.Screen.Say("%s", present.JobEnd(job))
		sayDownstream(ctx, c, job.Id)
	default:
		c.Screen.Say("%s had already %s", job.Id, present.Lower(job.State))
	}
	return nil
}

func killTask(ctx context.Context, c *base.Connection, job string, task uint64) error {
	after, err := c.KillTask(ctx, job, task)
	switch {
	case err != nil:
		return err
	case after.Task.State == model.State_KILLED:
		c.Screen.Say("task %s of %s was %s", after.Task.Name, after.Job.Id, cmp.Or(present.Skipped(after.Task), "killed"))
		sayDownstream(ctx, c, after.Job.Id)
	case after.Task.State == model.State_RUNNING:
		c.Screen.Say("task %s of %s was killed, and is ending within the job's --kill-grace", after.Task.Name, after.Job.Id)
	default:
		c.Screen.Say("task %s of %s had already %s", after.Task.Name, after.Job.Id, present.Lower(after.Task.State))
	}
	return nil
}

func killAttempt(ctx context.Context, c *base.Connection, job string, task uint64, attempt uint32) error {
	after, err := c.KillAttempt(ctx, job, task, attempt)
	if err != nil {
		return err
	}
	if a := present.FindAttempt(after.Task, attempt); a != nil && a.Result == nil {
		c.Screen.Say("attempt %d of task %s of %s is ending, within the job's --kill-grace; the task is %s until then", attempt, after.Task.Name, after.Job.Id, after.Task.State)
		return nil
	}
	// The attempt may have ended by itself before the kill, so we say how it ended.
	cause := screen.Escape(present.FindAttempt(after.Task, attempt).GetResult().GetCause())
	c.Screen.Say("attempt %d of task %s of %s %s; the task is %s", attempt, after.Task.Name, after.Job.Id, present.Join(": ", "has ended", cause), after.Task.State)
	return nil
}

// sayDownstream follows the kill of a job or of one of its tasks. It names the jobs that have been killed or have had
// tasks skipped because of that job, and those that will be when it ends.
func sayDownstream(ctx context.Context, c *base.Connection, id string) {
	found, err := c.Downstream(ctx, id)
	if err != nil { // the kill itself has worked
		c.Screen.Say("cannot tell which other jobs that ends: %v", err)
		return
	}
	name := func(job *api.Job) string {
		return present.Join(" ", job.Id, present.When(job.Name != "", "("+screen.Escape(job.Name)+")"))
	}
	for _, job := range found.GetUnmet().GetJobs() {
		if job.Skipped > 0 {
			c.Screen.Say("so %s skips %d of its %s", name(job), job.Skipped, present.Plural(job.Counts.Total(), "task"))
		} else {
			c.Screen.Say("so %s was killed too", name(job))
		}
	}
	for _, job := range found.GetWouldEnd().GetJobs() {
		c.Screen.Say("so %s can never start, and is killed when the job that it waits for ends", name(job))
	}
	if omitted := found.GetUnmet().GetOmitted() + found.GetWouldEnd().GetOmitted(); omitted > 0 {
		c.Screen.Say("and so on for %s", present.Plural(omitted, "more job"))
	}
	if len(found.GetUnmet().GetJobs()) > 0 {
		c.Screen.Say("to run them all again later: drover job retry %s --downstream", id)
	}
}

type jobUpdate struct {
	controls      flagvalue.Controls
	hold, release bool
}

func (j *jobUpdate) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update JOB",
		Short: "Change a job's priority or limits, or hold it",
		Long: `Change a job that has not ended. --time-limit, --warn-signal and --kill-grace apply to
running attempts too, and one that is past its new limit is ended at once. Other changes apply
to the attempts that start afterwards. To remove a limit or the warning, give the value none.
If the job already has --max-fails failed tasks, it stops at once.

Only its user and admins may do this. If an admin sets --hold, --max-running or --time-limit
on another user's job, that user cannot loosen it.

A tracker keeps a short queue of very short tasks. Those count as running.`,
		Example: "  drover job update 7 --max-running 20 --priority high\n  drover job update 7 --hold\n  drover job update 7 --release --time-limit none",
		Args:    cobra.MatchAll(base.CheckOperands, j.check),
	}
	flags := cmd.Flags()
	flags.BoolVar(&j.hold, "hold", false, "start no more of its tasks")
	flags.BoolVar(&j.release, "release", false, "let a held job go on")
	j.controls.Bind(flags)
	return cmd
}

func (j *jobUpdate) check(cmd *cobra.Command, _ []string) error {
	switch {
	case j.hold && j.release:
		return errors.New("--hold and --release undo each other; give only one")
	case !j.hold && !j.release && j.controls.Change() == nil:
		return base.UsageError(cmd, "say what to change, as with --priority, --max-running or --hold")
	}
	return nil
}

func (j *jobUpdate) Run(ctx context.Context, c *base.Connection, args []string) error {
	change := cmp.Or(j.controls.Change(), new(model.Controls))
	if j.hold || j.release {
		change.Held = &j.hold
	}
	updated, err := c.UpdateJob(ctx, args[0], change)
	switch job := updated.GetJob(); {
	case err != nil:
		return err
	case job.State == model.State_FAILED && change.MaxFails != nil:
		c.Screen.Say("%s", present.JobEnd(job))
	default:
		c.Screen.Say("%s was updated%s: %s", job.Id, present.When(job.Held, ", and is held"), present.JobTasks(job))
		if change.TimeLimitMs != nil || change.KillGraceMs != nil || change.WarnSignal != nil {
			sayFixedTiming(c, updated)
		}
	}
	return nil
}

// sayFixedTiming tells of the running attempts that a change of the time limit, the warning or the grace misses.
func sayFixedTiming(c *base.Connection, updated *api.UpdateJobResponse) {
	fixed := updated.Job.Counts.GetRunning()
	if updated.FixedTiming != nil {
		fixed = *updated.FixedTiming
	}
	if fixed > 0 {
		c.Screen.Say("the old time limit and grace still hold for %s, since a tracker or jobtracker is of an earlier release; attempts that start from now on get the new ones",
			present.Plural(fixed, "running attempt"))
	}
}
