package runner

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// executable names the running binary, even after its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

func becomeRunner(id string) error {
	// Without this, ps and top would call the process "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("drover-runner"), 0)
	// When memory runs out, the kernel is to kill a task, and never a daemon. A container may forbid this.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	if err := markDescendants(id); err != nil {
		return err
	}
	// A task has the runner's uid, and could otherwise trace it, and act from outside its own cgroup.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return becomeSubreaper()
}

// resetSignalsOfOS unblocks all signals in this thread. It also restores the default action of the
// two that Go leaves to the C library. These calls fail only for a bad argument.
func resetSignalsOfOS() {
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, new(unix.Sigset_t), nil)
	const sigsetBytes = 8
	var defaultAction [4]uint64 // a struct sigaction of zeros
	for _, signal := range []uintptr{32, 34} {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetBytes, 0, 0)
	}
}

func becomeSubreaper() error {
	return os.NewSyscallError("become a subreaper: prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// taskAttributes ties the main process to the runner's life. If the runner and the tracker die together,
// the task then does little more until the tracker's successor ends the rest.
func taskAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// startIn has a process start in a cgroup, unless that is nil.
func startIn(cgroup *os.File, attributes *syscall.SysProcAttr) *syscall.SysProcAttr {
	if cgroup != nil {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(cgroup.Fd())
	}
	return attributes
}

// shortestPathOf returns a path of an open folder that leaves room in a socket's address, however deep
// the folder lies.
func shortestPathOf(dir *os.File) string { return fmt.Sprint("/proc/self/fd/", dir.Fd()) }

func pipe(fds *[2]int) error { return unix.Pipe2(fds[:], unix.O_CLOEXEC) }

// openExitFD returns a descriptor that becomes readable when a child exits, or
// -1 if the kernel has none to give.
func openExitFD(pid int) int {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1
	}
	return fd
}

// hasStrays reports whether a task lives on though the runner has no children.
// Under a subreaper it cannot.
func hasStrays(int) bool { return false }

// signalTree signals every descendant of the runner.
//
// It does so by process group, which also catches a child forked since the
// scan. A group cannot span sessions, so these hold nothing but descendants,
// except for the runner's own.
func signalTree(mainPID int, signals ...syscall.Signal) {
	self := os.Getpid()
	targets := map[int]bool{}
	children, err := scanProcesses()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot list a task's processes:", err)
		targets[-mainPID] = true
	}
	for queue := []int{self}; len(queue) > 0; queue = queue[1:] {
		for _, p := range children[queue[0]] {
			queue = append(queue, p.PID)
			if p.PGRP == self || p.PGRP <= 1 {
				targets[p.PID] = true
			} else {
				targets[-p.PGRP] = true
			}
		}
		delete(children, queue[0]) // a scan is no snapshot, and may hold a cycle
	}
	for target := range targets {
		for _, signal := range signals {
			_ = unix.Kill(target, signal) // it may have gone already
		}
	}
}

// handlersOf returns the runner's descendants that have a handler for a signal.
func handlersOf(signal syscall.Signal) (pids []int) {
	for _, pid := range descendants {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have gone
		_, rest, _ := strings.Cut(string(status), "\nSigCgt:")
		var caught uint64
		if _, err := fmt.Sscanf(rest, "%x", &caught); err == nil && caught>>(signal-1)&1 == 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// processesNamed returns those of the runner's descendants that have a name.
func processesNamed(name string) (pids []int) {
	for _, pid := range descendants {
		if comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(comm) == name+"\n" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// cpuTimeOfTree returns what the runner's descendants have used, with the children that they have reaped.
func cpuTimeOfTree(int) (total time.Duration) {
	const tick = time.Second / 100 // USER_HZ
	for _, pid := range descendants {
		if p, err := procfs.NewProc(pid); err == nil {
			stat, _ := p.Stat() // it may have gone
			total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		}
	}
	return total
}

// scanProcesses lists the machine's processes, zombies too, by their parent.
func scanProcesses() (map[int][]procfs.ProcStat, error) {
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]procfs.ProcStat{}
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	return children, nil
}
