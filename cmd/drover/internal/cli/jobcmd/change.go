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
)

type jobKill struct {
	attempt flagvalue.Count
	discard bool
}

func (j *jobKill) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill JOB [TASK]",
		Short: "End a job, one of its tasks, or one attempt",
		Long: `End a job. Its running tasks get SIGTERM, and SIGKILL 5 seconds later. The output
of those that have finished is kept. Only its user and admins may do this.

A job with --output first publishes the tasks that had succeeded, and this waits for
that. Meanwhile it shows as stopping, and another kill does no harm. --discard ends it
at once, and deletes the results that it has not published.

With TASK, end that task alone, for good. The others go on, and the job then ends
as killed, unless one of them fails.

With --attempt, end just that attempt. The task is treated as if its tracker had
died: it runs again, unless the job has --on-lost fail. "drover tracker show" and
"drover job tasks --json" give the attempts' numbers.`,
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
	publishes := err == nil && !job.State.Finished()
	if publishes {
		c.Screen.Say("%s", present.Stopping(job))
		job, err = follow.AwaitEnd(ctx, c, job.Id)
	}
	switch {
	case err != nil:
		return err
	case job.State == model.State_KILLED, publishes && job.State == model.State_FAILED:
		c.Screen.Say("%s", present.JobEnd(job))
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
		c.Screen.Say("task %s of %s was killed", after.Task.Name, after.Job.Id)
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
	// The attempt may have ended by itself before the kill, so we say how it ended.
	cause := screen.Escape(present.FindAttempt(after.Task, attempt).GetResult().GetCause())
	c.Screen.Say("attempt %d of task %s of %s %s; the task is %s", attempt, after.Task.Name, after.Job.Id, present.Join(": ", "has ended", cause), after.Task.State)
	return nil
}

type jobUpdate struct {
	controls      flagvalue.Controls
	hold, release bool
}

func (j *jobUpdate) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update JOB",
		Short: "Change a job's priority or limits, or hold it",
		Long: `Change a job that has not ended. A change applies to the attempts that start afterwards,
not to those that are running. To remove a limit, give the value none. If the job already
has --max-fails failed tasks, it stops at once. Only its user and admins may do this.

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
	job, err := c.Update(ctx, args[0], change)
	switch {
	case err != nil:
		return err
	case job.State == model.State_FAILED && change.MaxFails != nil:
		c.Screen.Say("%s", present.JobEnd(job))
	default:
		c.Screen.Say("%s was updated%s: %s", job.Id, present.When(job.Held, ", and is held"), present.TaskCounts(job.Counts))
	}
	return nil
}
