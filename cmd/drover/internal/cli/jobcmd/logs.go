package jobcmd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type jobLogs struct {
	base.JSONFlag
	attempt        flagvalue.Count
	follow, stdout bool
	// both is set if both streams are printed.
	both bool
}

func (j *jobLogs) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB [TASK]",
		Short: "Print a task's stderr",
		Long: `Print the stderr of a task's latest attempt. TASK is its number in --array, the position
of its line or row counted from 1, or the name of a map or a reduce, such as m12 or r3.
If a log is very long, only its start and its end are kept.

TASK may be left out if the job has one task. --follow then prints both its streams, stdout
to stdout and stderr to stderr, for each attempt in turn.

--follow waits for the task to start, and keeps printing through its reruns and any outage
until it has ended. With --attempt it follows only that attempt. With --json it waits for
the task to end, and prints the last attempt. With --stdout, a file or pipe gets only one
attempt's bytes, as from "drover run".`,
		Example: "  drover job logs 7 12\n  drover job logs 7 r3 --follow\n  drover job logs -f 8",
	}
	j.attempt = flagvalue.Count{Value: noAttempt, Max: math.MaxInt32}
	flags := cmd.Flags()
	flags.BoolVarP(&j.follow, "follow", "f", false, "keep printing until the task ends")
	flags.BoolVar(&j.stdout, "stdout", false, "print its stdout instead")
	flags.VarPF(&j.attempt, "attempt", "", "read attempt N; job tasks --json shows the numbers").DefValue = "latest"
	return j.WithJSON(cmd)
}

func (j *jobLogs) Run(ctx context.Context, c *base.Connection, args []string) error {
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	j.both = len(args) == 1 && j.follow && !j.stdout && !j.JSON
	number, err := taskOrOnlyOne(ctx, c, job, args[1:])
	if err != nil {
		return err
	}
	task, err := c.Task(ctx, job.Id, number)
	if err != nil {
		return err
	}
	w := follow.NewWatch(c, job.Id)
	if !j.follow {
		return j.printPicked(ctx, w, task)
	}
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	return w.ExplainTimeout(ctx, j.followTask(waitCtx, w, task))
}

// taskOrOnlyOne returns the number of the task that the operand [TASK] names, or else that of the job's only task.
func taskOrOnlyOne(ctx context.Context, c *base.Connection, job *api.Job, operand []string) (uint64, error) {
	if len(operand) > 0 {
		return findTask(ctx, c, job.Id, operand[0])
	} else if total := job.Counts.Total(); total != 1 {
		return 0, fmt.Errorf("TASK is missing: %s has %s, so name one, as `drover job tasks %[1]s` shows it", job.Id, present.Plural(total, "task"))
	}
	// A reduced record gives a list of failed tasks, but no other.
	var states []model.State
	if job.Counts.GetFailed() > 0 {
		states = append(states, model.State_FAILED)
	}
	page, err := c.TaskPage(ctx, job.Id, 0, 1, states...)
	if err != nil {
		return 0, err
	} else if len(page.Tasks) == 0 {
		return 0, fmt.Errorf("the record of %s lacks its task; `drover job status %[1]s` says what is left of it", job.Id)
	}
	return page.Tasks[0].Number, nil
}

func (j *jobLogs) followTask(ctx context.Context, w *follow.Watch, task *api.Task) error {
	if j.attempt.Value != noAttempt || j.JSON {
		awaited := uint32(math.MaxUint32) // no attempt has this number, so the wait lasts until the task ends
		if j.attempt.Value != noAttempt {
			awaited = uint32(j.attempt.Value)
		}
		task, err := w.WaitAttempt(ctx, w.JobID, task.Number, awaited, func(job *api.Job) { w.ExplainStall(ctx, job) })
		if err != nil {
			return err
		}
		return j.printPicked(ctx, w, task)
	}

	var stdout *follow.AttemptWriter
	to := w.Screen.Stdout()
	if j.stdout {
		stdout = follow.NewAttemptWriter(w.Screen)
		to = stdout
	}
	ended, err := w.EachAttempt(ctx, task.Number, task.Last(), stdout, func(attempt *model.Attempt) error { return j.print(ctx, w, to, task, attempt) })
	if err == nil {
		_, err = j.pick(ended) // its error says why there was no log
	}
	if err == nil && j.stdout && stdout.Stale() {
		return follow.StaleError(fmt.Sprintf("for that of the last: drover job logs %s %s --stdout", w.JobID, task.Name))
	}
	return err
}

func (j *jobLogs) printPicked(ctx context.Context, w *follow.Watch, task *api.Task) error {
	attempt, err := j.pick(task)
	if err != nil {
		return err
	}
	return j.print(ctx, w, w.Screen.Stdout(), task, attempt)
}

func (j *jobLogs) print(ctx context.Context, w *follow.Watch, to io.Writer, task *api.Task, attempt *model.Attempt) error {
	if j.both {
		return w.StreamAttempt(ctx, task.Number, attempt, to)
	}
	output := follow.OutputOf(w.JobID, task.Number, attempt, model.Stream_STDERR)
	if j.stdout {
		output.Stream = model.Stream_STDOUT
	}
	copyTo := func(to io.Writer) error {
		if j.follow {
			return w.FollowOutput(ctx, to, output)
		}
		return w.ReadOutput(ctx, to, output)
	}
	if !j.JSON {
		return copyTo(to)
	}
	var text bytes.Buffer
	if err := copyTo(&text); err != nil {
		return err
	}
	return screen.JSON(w.Screen, follow.NewOutputJSON(task, attempt, output.Stream, text.Bytes()))
}

func (j *jobLogs) pick(task *api.Task) (*model.Attempt, error) {
	if err := follow.CheckOnRecord(task); err != nil {
		return nil, err
	}
	switch last := task.Last(); {
	case len(task.SkippedFor) > 0:
		return nil, fmt.Errorf("task %s has no log, since it was %s", task.Name, present.Skipped(task))
	case last == nil && task.State.Finished():
		return nil, fmt.Errorf("task %s has no log: it was %s before it started", task.Name, present.Lower(task.State))
	case last == nil:
		return nil, fmt.Errorf("task %s has not started; --follow waits for it", task.Name)
	case j.attempt.Value == noAttempt:
		return last, nil
	}
	if attempt := present.FindAttempt(task, uint32(j.attempt.Value)); attempt != nil {
		return attempt, nil
	}
	numbers := present.Each(task.Attempts, func(a *model.Attempt) string { return fmt.Sprint(a.Number) })
	return nil, fmt.Errorf("task %s has no attempt %d on record; it has %s", task.Name, j.attempt.Value, strings.Join(numbers, ", "))
}
