// Package cgroup has the kernel hold attempts to their limits, through cgroup v2.
//
// A tracker is given one cgroup to manage, and lays it out so:
//
//	main/             the processes that were in the cgroup itself
//	k3tq7w2a/         one for each runner, with the CPU weight of its attempt
//	    runner/       the runner's process
//	    attempt-12/   the attempt's processes, with all other limits
//
// The runner is not root, and must start its attempt's processes in a cgroup other than its own. For
// that it owns cgroup.procs in the attempt's cgroup and in their common parent. Its task has the same
// rights, but cannot leave with them: the kernel lets no process into a cgroup whose children have
// controllers, as that parent's do.
package cgroup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	procsFile, killFile, controlFile = "cgroup.procs", "cgroup.kill", "cgroup.subtree_control"
	// weightPerSlot gives a task of one slot the weight that any cgroup has by default.
	weightPerSlot, maxWeight = 100, 10000
	// minMemory leaves room for exec itself. With less, a task's own limit would look like a machine
	// that has run out of memory.
	minMemory = 8 << 20
	// killTimeout is how long killed processes get to go. One that waits for a dead file server never does.
	killTimeout = 10 * time.Second
)

// A Tree is the cgroup that a tracker manages.
type Tree struct{ dir string }

// Open takes over a cgroup. Its error says why that cannot be done.
func Open(dir string) (*Tree, error) {
	controllers, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a cgroup of version 2", dir)
	} else if err != nil {
		return nil, err
	}
	for _, name := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(controllers)), name) {
			return nil, fmt.Errorf("the cgroup %s lacks the %s controller", dir, name)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, killFile)); err != nil {
		return nil, fmt.Errorf("%s is the root cgroup, or Linux is older than 5.14", dir)
	}
	if err := moveProcesses(dir, filepath.Join(dir, "main")); err != nil {
		return nil, err
	}
	return &Tree{dir}, write(dir, controlFile, "+cpu +memory +pids")
}

// moveProcesses empties a cgroup, which must be done before its children can have controllers.
func moveProcesses(from, to string) error {
	pids, err := os.ReadFile(filepath.Join(from, procsFile))
	if err != nil || len(pids) == 0 {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(string(pids)) {
		if err := write(to, procsFile, pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

// A Runner is the cgroup of one runner and its attempts. It is not safe for concurrent use.
type Runner struct {
	dir      string
	user     *syscall.Credential
	attempts int // made so far
}

// Runner returns the cgroup of a runner, which need not exist.
func (t *Tree) Runner(id string) *Runner { return &Runner{dir: filepath.Join(t.dir, id)} }

// Create makes the cgroup, and opens the one in which to start the runner's process. A nil user means the
// caller.
func (r *Runner) Create(user *syscall.Credential) (*os.File, error) {
	r.user = user
	own := filepath.Join(r.dir, "runner")
	if err := cmp.Or(os.Mkdir(r.dir, 0o755), write(r.dir, controlFile, "+memory +pids"), r.chown(r.dir, procsFile), os.Mkdir(own, 0o755)); err != nil {
		return nil, err
	}
	return os.Open(own)
}

// Limits are those of one attempt.
type Limits struct {
	Slots int
	// Memory is in bytes, and Processes counts threads too. Zero is no limit.
	Memory    uint64
	Processes int
	// HideGPUs denies it the devices of all NVIDIA GPUs, except those whose minor numbers are in GPUs.
	HideGPUs bool
	GPUs     []uint32
}

// Equal reports whether two limits are the same.
func (l Limits) Equal(m Limits) bool {
	return l.Slots == m.Slots && l.Memory == m.Memory && l.Processes == m.Processes && l.HideGPUs == m.HideGPUs && slices.Equal(l.GPUs, m.GPUs)
}

// NewAttempt makes a cgroup for the runner's next attempt, in place of the last one's.
func (r *Runner) NewAttempt(limits Limits) (Attempt, error) {
	name := func() string { return filepath.Join(r.dir, "attempt-"+strconv.Itoa(r.attempts)) }
	if r.attempts > 0 {
		// A task can keep its cgroup by moving the runner there, and the next task could then join it.
		if err := os.Remove(name()); err != nil {
			return "", err
		}
	}
	r.attempts++
	dir := name()
	err := cmp.Or(
		os.Mkdir(dir, 0o755), r.chown(dir, procsFile), r.chown(dir, killFile),
		write(r.dir, "cpu.weight", min(max(limits.Slots, 1)*weightPerSlot, maxWeight)),
		// A task that has lost one process to a lack of memory must not go on to succeed.
		write(dir, "memory.oom.group", 1),
	)
	if limits.Memory > 0 {
		err = cmp.Or(err, write(dir, "memory.max", max(limits.Memory, minMemory)))
		if swapErr := write(dir, "memory.swap.max", 0); !errors.Is(swapErr, fs.ErrNotExist) { // a kernel may lack swap
			err = cmp.Or(err, swapErr)
		}
	}
	if limits.Processes > 0 {
		const mostPIDs = 1 << 22
		err = cmp.Or(err, write(dir, "pids.max", min(limits.Processes, mostPIDs)))
	}
	if err == nil && limits.HideGPUs {
		err = hideGPUs(dir, limits.GPUs)
	}
	return Attempt(dir), err
}

func (r *Runner) chown(dir, name string) error {
	if r.user == nil {
		return nil
	}
	return os.Chown(filepath.Join(dir, name), int(r.user.Uid), int(r.user.Gid))
}

// Remove kills the runner and all that it has started, and removes the cgroup, if there is one.
func (r *Runner) Remove() error {
	if err := write(r.dir, killFile, 1); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for pause, deadline := time.Millisecond, time.Now().Add(killTimeout); ; pause = min(2*pause, 100*time.Millisecond) {
		if err := removeTree(r.dir); !errors.Is(err, syscall.EBUSY) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// removeTree removes a cgroup and those below it. Their files go with them, and cannot be removed alone.
func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = cmp.Or(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return cmp.Or(err, os.NewSyscallError("rmdir "+dir, syscall.Rmdir(dir)))
}

// An Attempt is the path of an attempt's cgroup. Its methods are for the runner.
type Attempt string

// Kill sends SIGKILL to all its processes at once.
func (a Attempt) Kill() error { return write(string(a), killFile, 1) }

// CPUTime returns what its processes have used so far.
func (a Attempt) CPUTime() time.Duration {
	return time.Duration(a.number("cpu.stat", "usage_usec ")) * time.Microsecond
}

// Memory returns the bytes that its processes hold now, without the files that they have cached.
func (a Attempt) Memory() uint64 {
	return a.number("memory.stat", "anon ") + a.number("memory.stat", "shmem ")
}

// KeepsPeak reports whether PeakMemory works, as it does from Linux 5.19 on.
func (a Attempt) KeepsPeak() bool {
	_, err := os.Stat(filepath.Join(string(a), "memory.peak"))
	return err == nil
}

// PeakMemory returns the most bytes that it has been charged for, the files that it has cached included.
func (a Attempt) PeakMemory() uint64 { return a.number("memory.peak", "") }

// KilledForMemory reports whether the kernel has killed its processes for reaching their own limit.
func (a Attempt) KilledForMemory() bool {
	return a.number("memory.events", "oom ") > 0 && a.number("memory.events", "oom_kill ") > 0
}

// RefusedProcess reports whether its limit has made a fork, or the start of a thread, fail.
func (a Attempt) RefusedProcess() bool { return a.number("pids.events", "max ") > 0 }

// number returns the number on the line of a file that begins with key, or 0 if there is none.
func (a Attempt) number(file, key string) uint64 {
	text, _ := os.ReadFile(filepath.Join(string(a), file))
	for line := range bytes.Lines(text) {
		if value, ok := bytes.CutPrefix(line, []byte(key)); ok {
			n, _ := strconv.ParseUint(string(bytes.TrimSpace(value)), 10, 64)
			return n
		}
	}
	return 0
}

func write(dir, name string, value any) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return cmp.Or(err, f.Close())
}
