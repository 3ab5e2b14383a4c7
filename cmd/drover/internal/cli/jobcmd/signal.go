package jobcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
)

type jobSignal struct{ signal string }

func (j *jobSignal) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "signal JOB SIGNAL [TASK]",
		Short: "Send a signal to a job's running tasks",
		Long: `Send a signal to the running attempts of a job, or of one task. It goes to those of an
attempt's processes that have a handler for it, or to all of them if none has. So it reaches
a program below a wrapper script, and does not kill the script.

SIGNAL is a name such as USR1, usr1 or SIGUSR1, or a signal's number on this machine. A task
that dies of it has failed. To choose the processes, add :main for the task's command, :all,
or a program's name, as in USR1:python3.

Only the job's user and admins may do this. Exits with 2 if no
attempt is running.`,
		Example: "  drover job signal 7 USR1\n  drover job signal 7 HUP 12",
		Args: cobra.MatchAll(base.CheckOperands, func(_ *cobra.Command, args []string) (err error) {
			j.signal, err = flagvalue.ParseSignal(args[1])
			return err
		}),
	}
}

func (j *jobSignal) Run(ctx context.Context, c *base.Connection, args []string) error {
	task, err := findOptionalTask(ctx, c, args[0], args[2:])
	if err != nil {
		return err
	}
	sent, err := c.Signal(ctx, args[0], task, j.signal)
	if err == nil {
		c.Screen.Say("SIG%s is being sent to %s", j.signal, describeInstructed(sent, args[2:]))
	}
	return err
}

type jobRequeue struct{}

func (*jobRequeue) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "requeue JOB [TASK]",
		Short: "End a job's running tasks, and start them anew",
		Long: `End the running attempts of a job, or of one task, and run their tasks again under the same
job. Each gets SIGTERM, and SIGKILL after the job's --kill-grace. Its task starts anew once
its processes have gone, with a fresh time limit, and uses none of its --retries. A requeued
attempt never counts as a success, even if it exits with 0.

This returns at once. Only the job's user and admins may do it. Exits with 2 if no attempt
is running.`,
		Example: "  drover job requeue 7\n  drover job requeue 7 12",
	}
}

func (*jobRequeue) Run(ctx context.Context, c *base.Connection, args []string) error {
	task, err := findOptionalTask(ctx, c, args[0], args[1:])
	if err != nil {
		return err
	}
	requeued, err := c.Requeue(ctx, args[0], task)
	if err == nil {
		c.Screen.Say("requeued %s; a task starts anew once its processes have ended", describeInstructed(requeued, args[1:]))
	}
	return err
}

// findOptionalTask is findTask for the operand [TASK]. It returns nil if that was left out.
func findOptionalTask(ctx context.Context, c *base.Connection, job string, operand []string) (*uint64, error) {
	if len(operand) == 0 {
		return nil, nil
	}
	number, err := findTask(ctx, c, job, operand[0])
	return &number, err
}

// describeInstructed takes the operand [TASK].
func describeInstructed(res *api.InstructedAttempts, operand []string) string {
	if len(operand) > 0 {
		return fmt.Sprintf("task %s of %s", operand[0], res.Job.Id)
	}
	return present.Plural(res.Attempts, "running attempt") + " of " + res.Job.Id
}
