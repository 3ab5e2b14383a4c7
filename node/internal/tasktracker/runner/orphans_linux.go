package runner

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// When a runner dies, its descendants become children of the tracker's process,
// which may have other children that are none of our business. An orphan may
// have left its session and emptied its environment, so it is known by a mark
// that it inherits and cannot shed without privilege: an RLIMIT_LOCKS below the
// tracker's. Linux has not enforced that limit since 2.4, and shows it to all.

// markDescendants marks the calling process and all that it will start.
func markDescendants() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil || limit.Cur == 0 {
		return os.NewSyscallError("getrlimit", err)
	}
	mark := min(limit.Cur, math.MaxInt32) - 1
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: mark}))
}

func isMarked(pid int) bool {
	var own unix.Rlimit
	p, err := procfs.NewProc(pid)
	if err != nil || unix.Getrlimit(unix.RLIMIT_LOCKS, &own) != nil {
		return false
	}
	limits, err := p.Limits()
	// A process that vanishes in mid-read shows no limits at all.
	return err == nil && limits != procfs.ProcLimits{} && limits.FileLocks < own.Cur
}

// runners holds the marked children that are not orphans. Like the role of
// subreaper, it belongs to the whole process.
var runners = struct {
	sync.Mutex
	byPID map[int]*exec.Cmd
}{byPID: map[int]*exec.Cmd{}}

// startRunner starts a runner whose orphans will fall to this process.
func startRunner(cmd *exec.Cmd) error {
	if err := becomeSubreaper(); err != nil {
		return err
	}
	runners.Lock()
	defer runners.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	runners.byPID[cmd.Process.Pid] = cmd
	return nil
}

// forgetRunner undoes startRunner for a runner that has been waited for.
func forgetRunner(cmd *exec.Cmd) {
	runners.Lock()
	defer runners.Unlock()
	if runners.byPID[cmd.Process.Pid] == cmd {
		delete(runners.byPID, cmd.Process.Pid)
	}
}

// endOrphans kills and reaps what a dead runner has left, a generation at a
// time. It gives up only on processes that it may not signal.
func endOrphans(runnerPID int) error {
	for interval := minPollInterval; ; interval = min(2*interval, maxPollInterval) {
		if found, err := killOrphans(runnerPID); !found {
			return err
		}
		time.Sleep(interval)
	}
}

func killOrphans(runnerPID int) (found bool, err error) {
	runners.Lock()
	defer runners.Unlock()
	children, err := scanProcesses()
	for _, p := range children[os.Getpid()] {
		if runners.byPID[p.PID] != nil || (p.Session != runnerPID && !isMarked(p.PID)) {
			continue
		}
		if p.PGRP > 1 && p.PGRP != unix.Getpgrp() {
			_ = unix.Kill(-p.PGRP, unix.SIGKILL) // for those that fork faster than we scan
		}
		killErr := unix.Kill(p.PID, unix.SIGKILL)
		if reaped, _ := unix.Wait4(p.PID, nil, unix.WNOHANG, nil); killErr == nil || reaped == p.PID {
			found = true
		} else {
			err = errors.Join(err, fmt.Errorf("kill process %d (%q): %w", p.PID, p.Comm, killErr))
		}
	}
	return found, err
}
