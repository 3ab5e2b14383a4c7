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
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const (
	notStarted          = "cancelled before it started"
	maxProcessNameBytes = 48
)

// An attempt is an assignment that is being run, with the files prepared for it.
type attempt struct {
	*Executor
	job        *job
	user       *jobUser
	assignment *model.Assignment
	id         model.AttemptID
	title      string // how a failure message names its process
	limits     runner.Limits
	exceeded   bool // it was killed for exceeding a limit
	mail       runner.Mailbox
	// These are guarded by Executor.mu. Progress is replaced, and never changed.
	progress *model.Progress
	usage    runner.Usage

	archive     io.ReaderAt // nil if the job ships no files
	archiveSize int64
	attachments *attachments // nil if the job has none
	gpus        []string     // as its task numbers them

	adopted *runner.Process // nil unless an earlier process started it
	// releaseRunner is set once it has had a runner.
	releaseRunner func()
}

// complete takes an attempt to its end through run, and records the result. Until then the runner is not
// released, since it has the only other copy of the result.
func (a *attempt) complete(ctx context.Context, run func(*attempt, context.Context) *model.Result) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()

	result := run(a, ctx)
	a.record(&journal.Entry{Ended: []*model.Report{{Attempt: a.id.Ref(), Result: result}}})
	if a.releaseRunner != nil {
		a.releaseRunner()
	}
	return result
}

func (a *attempt) run(ctx context.Context) *model.Result {
	if err := a.Fault(); err != nil {
		return ended(model.Result_RETURNED, err.Error())
	}
	user, failure := a.accountFor(a.assignment)
	if failure != nil {
		return failure
	}
	release, ok := a.accountUsers.claim(ctx, a.assignment.Account)
	if !ok {
		return ended(model.Result_RETURNED, notStarted)
	}
	defer release()
	a.user = a.userOf(a.job, user)
	return adviseOnAccess(a.runByRole(ctx), user)
}

// describe fills in the attempt's title and limits, and returns its role.
func (a *attempt) describe() model.Role {
	role, _ := a.job.spec.Role(a.id.Task.Index)
	if a.title = storageTitle; role != model.Publish {
		a.title = a.job.title
		a.limits, a.gpus = a.limitsOf(a.assignment)
	}
	return role
}

// runByRole fetches what the attempt needs, and runs it as a command, a map, a reduce or the publisher.
func (a *attempt) runByRole(ctx context.Context) *model.Result {
	var err error
	e, j, role := a.Executor, a.job, a.describe()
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
	defer a.detach()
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
		Env:  overridden(a.environment(), append(compiled.Variables(number, item), compiled.Env(item)...)),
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

// execute runs a prepared attempt's process, or with no command follows an adopted one's, and returns its
// result. For a worker, reports parses the stdout. For a user's command it is nil, and the stdout is
// spooled.
func (a *attempt) execute(ctx context.Context, command *runner.Command, reports *reportReader) *model.Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e, j, archive := a.Executor, a.job, a.archive
	options := spool.Options{Inline: a.assignment.GetInline(), Follow: j.spec.TaskCount() == 1, Published: j.spec.Output != nil}
	out, began := output{attempt: a, cancel: cancel, reports: reports}, time.Now()
	defer a.setWait("")
	var exit runner.Exit
	var runErr error
	if command == nil {
		out.writer = e.spool.ResumeWriter(a.id, options)
		exit, runErr = a.adopted.Resume(ctx, a.id.String(), a.limits.Timing, &a.mail, out)
	} else {
		out.writer = e.spool.NewWriter(a.id, options)
		exit, runErr = a.handToRunner(ctx, command, out)
	}
	if (exit.ChangedFile != "" || exit.AttachmentsChanged) && a.attachments != nil {
		a.attachments.changed.Store(true)
	}
	if runErr != nil || exit.Cancelled || exit.Unsaved != "" || exit.ChangedFile != "" {
		out.writer.DropFiles()
	}
	if runErr != nil || !exit.Succeeded() {
		out.writer.SaveStdout()
	}
	printed, spoolErr := out.writer.Close()

	var result *model.Result
	var noRoom spool.NoRoomError
	switch {
	case errors.Is(runErr, runner.ErrNotStarted) && ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case errors.Is(runErr, runner.ErrNotStarted):
		return e.blameTracker(model.Result_RETURNED, runErr)
	case exit.AttachmentsChanged:
		return ended(model.Result_RETURNED, attach.ErrChanged.Error())
	case exit.LargeCopyFailed:
		// It is not handed back, since its own copy of the files may be too large for every tracker.
		return e.blameTracker(model.Result_LOST, errors.New(exit.Fault))
	case runErr == nil && exit.Started.IsZero():
		return e.unstartedResult(j, archive, exit)
	case errors.As(spoolErr, &noRoom):
		result = ended(model.Result_FAILED, noRoom.Error())
		result.Fatal = true
	case spoolErr != nil:
		result = e.blameTracker(model.Result_LOST, spoolErr)
	case runErr != nil && ctx.Err() != nil:
		result = ended(model.Result_KILLED, a.title+" was killed")
	case runErr != nil:
		result = ended(model.Result_LOST, runErr.Error())
	case exit.Abandoned && exit.Exceeded == runner.NoLimit:
		result = ended(model.Result_LOST, fmt.Sprintf("tracker %s died, and did not return in time", e.config.Tracker))
	case exit.Exceeded != runner.NoLimit:
		a.limits.Timing = a.mail.Timing(a.limits.Timing)
		result, a.exceeded = ended(model.Result_FAILED, limitCause(exit.Exceeded, a.limits)), true
		result.Exceeded = exceededLimits[exit.Exceeded]
	case exit.ChangedFile != "":
		result = sharedFileChanged(exit.ChangedFile)
	default:
		result = e.exitResult(a.title, exit)
	}
	if runErr == nil {
		result.ExitCode, result.CpuUs = new(exitCode(exit.Status)), exit.CPUTime.Microseconds()
	} else {
		exit.Started, exit.Duration = began, time.Since(began)
	}
	result.StartedMs, result.DurationUs = exit.Started.UnixMilli(), exit.Duration.Microseconds()
	result.StdoutSize, result.Stdout, result.StderrSize = printed.StdoutSize, printed.Stdout, printed.StderrSize
	result.FilesSize, result.PeakMemoryBytes = printed.FilesSize, exit.PeakMemory
	for _, name := range exit.Leftovers[:min(len(exit.Leftovers), model.MaxLeftovers)] {
		result.Leftovers = append(result.Leftovers, shorten(name, maxProcessNameBytes))
	}
	if a.assignment.GetInline() && result.Outcome == model.Result_FAILED {
		result.StderrTail = printed.StderrTail
	}
	return result
}

// handToRunner runs the attempt's own process. The journal learns of each runner before it gets the command.
func (a *attempt) handToRunner(ctx context.Context, command *runner.Command, out output) (exit runner.Exit, err error) {
	command.ID, command.Umask = a.id.String(), umaskOf(a.assignment)
	command.ArchiveSize, command.Limits = a.archiveSize, a.limits
	if a.attachments != nil {
		command.Attachments, command.ShareAttachments = a.attachments.path, a.attachments.share && !a.assignment.GetCopyAttachments()
	}
	exit, a.releaseRunner, err = a.runners.runAndHold(ctx, a.user.Account, command, a.archive, &a.mail, out, func(id string) {
		a.record(&journal.Entry{Started: []*journal.Started{{Assignment: a.assignment, Runner: id}}})
	})
	return exit, err
}

func umaskOf(a *model.Assignment) int {
	if a == nil || a.Umask == nil {
		return model.DefaultUmask
	}
	return int(*a.Umask)
}

// output spools what a task prints, and ends the task when that fails.
type output struct {
	attempt *attempt
	writer  *spool.Writer
	cancel  context.CancelFunc
	reports *reportReader
}

func (o output) Write(stream model.Stream, offset uint64, data []byte) {
	if o.reports != nil && stream == model.Stream_STDOUT {
		o.reports.Write(stream, offset, data)
	} else if o.writer.WriteAt(stream, offset, data) != nil {
		o.cancel()
	}
}

func (o output) Wait(what string) { o.attempt.setWait(what) }

func (o output) Measure(u runner.Usage) { o.attempt.setUsage(u) }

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
