package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/runner"
	"github.com/drover/drover/node/internal/spool"
)

const notStarted = "cancelled before it started"

// run takes an attempt to its end.
func (e *Executor) run(ctx context.Context, j *job, a *model.Assignment) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()

	if err := e.Fault(); err != nil {
		return ended(model.Result_RETURNED, err.Error())
	}
	command, err := j.command(a)
	if err != nil {
		return ended(model.Result_FAILED, err.Error())
	}
	var archive io.ReaderAt
	if j.shipsFiles() {
		var f *os.File
		if f, command.ArchiveSize, err = e.openArchive(ctx, j); err == nil {
			defer f.Close()
			archive = f
		}
	}
	switch {
	case ctx.Err() != nil || e.ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case errors.As(err, new(badFilesError)):
		return ended(model.Result_FAILED, err.Error())
	case err != nil:
		return e.handBack(err, demandOf(j, nil))
	default:
		return e.execute(ctx, j, a, command, archive)
	}
}

// execute runs an attempt that has all it needs.
func (e *Executor) execute(ctx context.Context, j *job, a *model.Assignment, command *runner.Command, archive io.ReaderAt) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := spool.Options{Inline: a.GetInline(), Follow: j.spec.TaskCount() == 1}
	out := output{e.spool.NewWriter(a.GetAttempt().ID(), options), cancel}
	began := time.Now()
	exit, runErr := e.runners.run(ctx, command, archive, out)
	printed, spoolErr := out.writer.Close()

	var result *model.Result
	switch {
	case errors.Is(runErr, runner.ErrNotStarted) && ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case errors.Is(runErr, runner.ErrNotStarted):
		return e.blameTracker(model.Result_RETURNED, runErr)
	case runErr == nil && exit.Started.IsZero():
		return e.judgeUnstarted(j, archive, exit)
	case spoolErr != nil:
		result = e.blameTracker(model.Result_LOST, spoolErr)
	case runErr != nil && ctx.Err() != nil:
		result = ended(model.Result_KILLED, j.title+" was killed")
	case runErr != nil:
		result = ended(model.Result_LOST, runErr.Error())
	default:
		result = e.judge(j.title, exit)
	}
	if runErr == nil {
		result.ExitCode = new(exitCode(exit.Status))
	} else {
		exit.Started, exit.Duration = began, time.Since(began)
	}
	result.StartedMs, result.DurationUs = exit.Started.UnixMilli(), exit.Duration.Microseconds()
	result.StdoutSize, result.Stdout, result.StderrSize = printed.StdoutSize, printed.Stdout, printed.StderrSize
	if a.GetInline() && result.Outcome == model.Result_FAILED {
		result.StderrTail = printed.StderrTail
	}
	return result
}

// output spools what a task prints, and ends the task when that fails.
type output struct {
	writer *spool.Writer
	cancel context.CancelFunc
}

func (o output) Stdout(data []byte) {
	if o.writer.Stdout(data) != nil {
		o.cancel()
	}
}

func (o output) Stderr(data []byte) {
	if o.writer.Stderr(data) != nil {
		o.cancel()
	}
}

func (e *Executor) judgeUnstarted(j *job, archive io.ReaderAt, exit runner.Exit) *model.Result {
	switch {
	case exit.Fault != "":
		return e.handBack(errors.New(exit.Fault), demandOf(j, archive))
	case exit.Refusal != "":
		return ended(model.Result_FAILED, exit.Refusal)
	default:
		return ended(model.Result_RETURNED, notStarted)
	}
}

// judge decides the outcome of a command whose end was seen.
func (e *Executor) judge(title string, exit runner.Exit) *model.Result {
	switch status := exit.Status; {
	case exit.Cancelled:
		return ended(model.Result_KILLED, title+" was killed")
	case exit.Fault != "":
		return e.blameTracker(model.Result_LOST, errors.New(exit.Fault))
	case status.Signaled():
		return ended(model.Result_FAILED, fmt.Sprintf("%s was ended by %s", title, signalName(status.Signal())))
	case status.ExitStatus() != 0:
		return ended(model.Result_FAILED, fmt.Sprintf("%s exited with status %d", title, status.ExitStatus()))
	default:
		return &model.Result{Outcome: model.Result_SUCCEEDED}
	}
}

// blameTracker ends an attempt for a fault of this machine.
func (e *Executor) blameTracker(outcome model.Result_Outcome, err error) *model.Result {
	e.setFault(err, demand{})
	return ended(outcome, err.Error())
}

// handBack returns an attempt that this machine could not prepare.
func (e *Executor) handBack(err error, d demand) *model.Result {
	if lack := e.unmet(d); lack != nil {
		e.setFault(lack, d)
		return ended(model.Result_RETURNED, lack.Error())
	}
	return e.blameTracker(model.Result_RETURNED, err)
}

func signalName(signal syscall.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return fmt.Sprintf("%s (%s)", name, signal)
	}
	return signal.String()
}

func exitCode(status syscall.WaitStatus) int32 {
	if status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(status.ExitStatus())
}

func ended(outcome model.Result_Outcome, cause string) *model.Result {
	return &model.Result{Outcome: outcome, Cause: shorten(cause, model.MaxCauseBytes)}
}

// shorten returns s as valid UTF-8 of at most limit bytes.
func shorten(s string, limit int) string {
	const ellipsis = "..."
	if s = strings.ToValidUTF8(s, "\uFFFD"); len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-len(ellipsis)], "") + ellipsis
}
