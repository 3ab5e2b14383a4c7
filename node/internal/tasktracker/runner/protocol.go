// Package runner runs one attempt at a time in a helper process, and owns the
// attempt's process tree.
//
// A tracker starts a runner with Registry.Start and reuses it through Process.Run.
// The runner is the tracker's own binary, so main must call Main when its first
// argument is Arg. It lives in a session of its own, as the task's user, with
// none of the tracker's environment, and does all the work in the task's
// folders, so that a link which a task plants there gains it nothing.
//
// A runner outlives its tracker's process. It keeps its task's output and exit
// status for a successor, which gets them through Registry.Adopt. If none comes
// before the cluster would start the task elsewhere, the runner kills the task.
//
// On Linux no descendant of a task outlives its attempt. The runner is a child
// subreaper, and ends them all. Start makes the calling process a subreaper too,
// for good, so that Process.Close can end what a dead runner leaves. What is left
// when both die is ended by Registry.EndAllBut. Elsewhere only the command's
// process group is ended, and only by a living runner.
//
// The runner also holds the whole tree to a command's Limits, and passes on or
// stages what the command leaves in DROVER_OUT.
package runner

import (
	"syscall"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/cgroup"
)

// Arg is the first argument of a runner process.
const Arg = "__runner"

// DefaultGrace is how long a task has between SIGTERM and SIGKILL, unless its Timing says otherwise.
const DefaultGrace = model.DefaultKillGrace

// Command is what a runner is asked to run.
type Command struct {
	// ID tells the command from the runner's earlier ones.
	ID string
	// Args is the program and its arguments. With none, the runner only checks
	// that it can make a task's folders and write there.
	Args []string
	// Env is the whole environment, without duplicates. Its PATH finds the
	// program. Unless it has a TMPDIR, a fresh one is added.
	Env []string
	// Cwd is the working directory. Empty means a fresh one.
	Cwd string
	// ArchiveSize is the length of an archive to unpack into a fresh Cwd.
	ArchiveSize int64
	// Attachments is a sealed folder whose contents are placed in a fresh Cwd, or "".
	Attachments string
	// ShareAttachments links the large ones among them, instead of copying them.
	ShareAttachments bool
	// Input is all of stdin.
	Input  []byte
	Limits Limits
	// Umask applies to the command, and to the results that the runner stages.
	Umask int
	// Out adds DROVER_OUT to Env: a fresh folder. Without Staging, what the command
	// leaves there goes to the Output, unless it is cancelled.
	Out bool
	// Results, without Out, is a folder on this machine in which the command may write results.
	Results string
	// Staging, with Out, is where the results go if the command succeeds.
	Staging *Staging

	// Cgroup is filled in by Process.Run, if the tracker has cgroups.
	Cgroup cgroup.Attempt
}

// Limits bind all processes of a command together. Zero is none.
type Limits struct {
	Timing Timing
	// Idle is how long the processes that are waited for after the command's own exit may all do nothing.
	Idle time.Duration
	// Past their Memory they get SIGKILL. The other limits hold only with cgroups.
	cgroup.Limits
}

// Timing says when a command is warned and ended. Its fields may be added to, but not changed: see frames.go.
type Timing struct {
	// Past the Limit its processes get SIGTERM. Zero is none.
	Limit time.Duration
	// Grace is the time from any SIGTERM to SIGKILL. Zero means DefaultGrace.
	Grace time.Duration
	// It gets WarnSignal, unless that is empty, so long before the Limit.
	WarnSignal string
	WarnBefore time.Duration
}

// A Limit is one of the Limits.
type Limit int

// The limits.
const (
	NoLimit Limit = iota
	TimeLimit
	MemoryLimit
	ProcessLimit
)

// Staging names an attempt's place in its job's output folder.
type Staging struct {
	// URL and Folder are those of a model.Output.
	URL, Folder string
	Attempt     string
	Task        uint64
	// Env says how to reach the store. The command does not get it.
	Env []string
}

// Self is how a Command names the runner's own program.
func Self() (string, error) { return executable() }

// Exit is how a command ended. Its fields may be added to, but not changed: see frames.go.
type Exit struct {
	// Started is when the process began, or zero if it never did.
	Started time.Time
	// Status is that of the command's main process. So is Duration, unless other processes were waited for.
	Duration time.Duration
	Status   syscall.WaitStatus
	// Cancelled says that the runner signalled the command, or left it
	// unstarted, because it was told to.
	Cancelled bool
	// AttachmentsChanged says that it was left unstarted, since its Attachments are not as they were sealed.
	AttachmentsChanged bool
	// LargeCopyFailed says that its Fault came as large Attachments were copied for it.
	LargeCopyFailed bool `json:",omitempty"`
	// ChangedFile names a shared file of its Attachments that it, or another command, changed while it ran. A
	// command is ended as soon as one is opened for writing.
	ChangedFile string `json:",omitempty"`
	// Abandoned says that it was cancelled because the runner had no tracker.
	Abandoned bool
	// Exceeded is the limit at which it was signalled, whatever the Status. ProcessLimit
	// means only that it failed after the limit had refused it a process.
	Exceeded Limit
	// CPUTime is that of all its processes.
	CPUTime time.Duration
	// PeakMemory is the most bytes that its processes were seen to hold. It is 0 for a
	// command too short to be sampled, and smaller than the runner.
	PeakMemory uint64
	// Leftovers names the processes that it left running, and that were ended rather than waited for.
	Leftovers []string `json:",omitempty"`
	// Unsaved is why its results are not whole: they could not be staged or passed on, or a process that
	// was still writing them had to be ended.
	Unsaved string
	// Refusal is why the command could not start, if that is its own fault.
	Refusal string
	// Fault is what is wrong with this machine, if that kept the command from
	// starting or may have made it fail.
	Fault string
}

// Succeeded reports whether the command ran to its end, exited with 0, and has whole results from unchanged files.
func (e Exit) Succeeded() bool {
	return e.Status == 0 && !e.Cancelled && e.Exceeded == NoLimit && e.ChangedFile+e.Unsaved+e.Refusal+e.Fault == ""
}
