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
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const notStarted = "cancelled before it started"

// An attempt is an assignment that is being run, with the files and links prepared for it.
type attempt struct {
	*Executor
	job        *job
	user       *jobUser
	assignment *model.Assignment
	id         model.AttemptID
	title      string // how a failure message names its process
	limits     runner.Limits
	exceeded   bool // it was killed for exceeding a limit

	archive     io.ReaderAt // nil if the job ships no files
	archiveSize int64
	links       map[string]string
}

// run takes an attempt to its end.
func (e *Executor) run(ctx context.Context, j *job, assignment *model.Assignment) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()

	if err := e.Fault(); err != nil {
		return ended(model.Result_RETURNED, err.Error())
	}
	user, failure := e.accountFor(assignment)
	if failure != nil {
		return failure
	}
	a := &attempt{Executor: e, job: j, user: e.userOf(j, user), assignment: assignment, id: assignment.GetAttempt().ID(), title: storageTitle}
	return adviseOnAccess(a.runByRole(ctx), user)
}

// runByRole fetches what the attempt needs, and runs it as a command, a map, a reduce or the publisher.
func (a *attempt) runByRole(ctx context.Context) *model.Result {
	var err error
	e, j := a.Executor, a.job
	role, _ := j.spec.Role(a.id.Task.Index)
	if role != model.Publish {
		a.title, a.limits = j.title, limitsOf(a.assignment)
	}
	if j.shipsFiles() && role != model.Publish {
		var f *os.File
		if f, a.archiveSize, err = e.openArchive(ctx, j); err == nil {
			defer f.Close()
			a.archive = f
		}
	}
	switch {
	case ctx.Err() != nil || e.ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case errors.As(err, new(badFilesError)):
		return ended(model.Result_FAILED, err.Error())
	case err != nil:
		return e.handBack(err, diskNeedOf(j, nil))
	case role == model.Publish:
		return a.publish(ctx)
	}

	if failure := a.attach(ctx); failure != nil {
		return failure
	}
	switch role {
	case model.Map:
		return a.runMap(ctx)
	case model.Reduce:
		return a.runReduce(ctx)
	default:
		return a.runCommand(ctx)
	}
}

func (a *attempt) runCommand(ctx context.Context) *model.Result {
	compiled, err := a.job.compile()
	if err != nil {
		return ended(model.Result_FAILED, err.Error())
	}
	number, item := a.assignment.GetTaskNumber(), a.assignment.GetItem()
	command := &runner.Command{
		Args: compiled.Args(number, item),
		Env:  overridden(a.environment(), compiled.Env(item)),
		Cwd:  string(a.job.spec.GetCwd()),
		Out:  true,
	}
	if out := a.job.spec.GetOutput(); out != nil {
		command.Staging = &runner.Staging{
			URL: out.Url, Folder: out.Staging, Attempt: a.job.spec.HadoopName(a.id), Task: number, Env: a.user.storageEnv(),
		}
	}
	return a.execute(ctx, command, nil)
}

// execute runs a prepared attempt's process, and returns its result. For a worker, reports
// parses the stdout. For a user's command it is nil, and the stdout is spooled.
func (a *attempt) execute(ctx context.Context, command *runner.Command, reports *reportReader) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e, j, archive := a.Executor, a.job, a.archive
	command.ArchiveSize, command.Links, command.Limits = a.archiveSize, a.links, a.limits
	command.Umask = umaskOf(a.assignment)
	options := spool.Options{Inline: a.assignment.GetInline(), Follow: j.spec.TaskCount() == 1}
	out := output{e.spool.NewWriter(a.id, options), cancel, reports}
	began := time.Now()
	exit, runErr := e.runners.run(ctx, a.user.Account, command, archive, out)
	if runErr != nil || exit.Cancelled || exit.Unsaved != "" {
		out.writer.DropFiles()
	}
	printed, spoolErr := out.writer.Close()

	var result *model.Result
	switch {
	case errors.Is(runErr, runner.ErrNotStarted) && ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case errors.Is(runErr, runner.ErrNotStarted):
		return e.blameTracker(model.Result_RETURNED, runErr)
	case runErr == nil && exit.Started.IsZero():
		return e.unstartedResult(j, archive, exit)
	case spoolErr != nil:
		result = e.blameTracker(model.Result_LOST, spoolErr)
	case runErr != nil && ctx.Err() != nil:
		result = ended(model.Result_KILLED, a.title+" was killed")
	case runErr != nil:
		result = ended(model.Result_LOST, runErr.Error())
	case exit.Exceeded != runner.NoLimit:
		result, a.exceeded = ended(model.Result_FAILED, limitCause(exit.Exceeded, a.limits)), true
	default:
		result = e.exitResult(a.title, exit)
	}
	if runErr == nil {
		result.ExitCode = new(exitCode(exit.Status))
	} else {
		exit.Started, exit.Duration = began, time.Since(began)
	}
	result.StartedMs, result.DurationUs = exit.Started.UnixMilli(), exit.Duration.Microseconds()
	result.StdoutSize, result.Stdout, result.StderrSize = printed.StdoutSize, printed.Stdout, printed.StderrSize
	result.FilesSize, result.PeakMemoryBytes = printed.FilesSize, exit.PeakMemory
	if a.assignment.GetInline() && result.Outcome == model.Result_FAILED {
		result.StderrTail = printed.StderrTail
	}
	return result
}

func umaskOf(a *model.Assignment) int {
	if a == nil || a.Umask == nil {
		return model.DefaultUmask
	}
	return int(*a.Umask)
}

// output spools what a task prints, and ends the task when that fails.
type output struct {
	writer  *spool.Writer
	cancel  context.CancelFunc
	reports *reportReader
}

func (o output) Stdout(data []byte) {
	if o.reports != nil {
		o.reports.Stdout(data)
	} else if o.writer.Stdout(data) != nil {
		o.cancel()
	}
}

func (o output) Stderr(data []byte) {
	if o.writer.Stderr(data) != nil {
		o.cancel()
	}
}

func (o output) Files(data []byte) {
	if o.writer.Files(data) != nil {
		o.cancel()
	}
}

// unstartedResult decides the outcome of a command that the runner did not start.
func (e *Executor) unstartedResult(j *job, archive io.ReaderAt, exit runner.Exit) *model.Result {
	switch {
	case exit.Fault != "":
		return e.handBack(errors.New(exit.Fault), diskNeedOf(j, archive))
	case exit.Refusal != "":
		return ended(model.Result_FAILED, exit.Refusal)
	default:
		return ended(model.Result_RETURNED, notStarted)
	}
}

// exitResult decides the outcome of a command that ran and exited.
func (e *Executor) exitResult(title string, exit runner.Exit) *model.Result {
	switch status := exit.Status; {
	case exit.Cancelled:
		return ended(model.Result_KILLED, title+" was killed")
	case exit.Fault != "":
		return e.blameTracker(model.Result_LOST, errors.New(exit.Fault))
	case status.Signaled():
		return ended(model.Result_FAILED, fmt.Sprintf("%s was ended by %s", title, signalName(status.Signal())))
	case status.ExitStatus() != 0:
		return ended(model.Result_FAILED, fmt.Sprintf("%s exited with status %d", title, status.ExitStatus()))
	case exit.Unsaved != "":
		return ended(model.Result_FAILED, exit.Unsaved)
	default:
		return &model.Result{Outcome: model.Result_SUCCEEDED}
	}
}

// blameTracker records err as a fault of this machine, which stops it taking work, and returns
// the attempt's result.
func (e *Executor) blameTracker(outcome model.Result_Outcome, err error) *model.Result {
	e.setFault(err, diskNeed{})
	return ended(outcome, err.Error())
}

// handBack returns to the leader an attempt that this machine could not prepare, and records a
// fault. If the disk lacks the room that the job needs, the fault says that instead of err.
func (e *Executor) handBack(err error, d diskNeed) *model.Result {
	if shortage := e.checkDisk(d); shortage != nil {
		e.setFault(shortage, d)
		return ended(model.Result_RETURNED, shortage.Error())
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
