package runner

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// When a runner dies, its descendants become children of the tracker's process, which may have other
// children that are none of our business. If the tracker has died too, they become children of init. An
// orphan may have left its session and emptied its environment, so it is known by a mark that it inherits
// and cannot raise without privilege: an RLIMIT_LOCKS below the tracker's. Linux has not enforced that limit
// since 2.4, and shows it to all.

// markOf returns the mark of a runner's processes. If the tracker's own limit is high enough, as it is by
// default, the mark is unique to that runner.
func markOf(id string) (mark uint64, unique bool) {
	const marks = 1 << 40
	var own unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &own) // it fails only for a bad argument
	if own.Cur < 2*marks {
		return max(own.Cur, 1) - 1, false
	}
	return min(own.Cur, math.MaxInt64) - 1 - xxhash.Sum64String(id)%marks, true
}

// markDescendants marks the calling runner and all that it will start.
func markDescendants(id string) error {
	mark, _ := markOf(id)
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: mark}))
}

// readMark returns a process's limit, and false if the process has gone.
func readMark(p procfs.Proc) (uint64, bool) {
	limits, err := p.Limits()
	// A process that vanishes in mid-read shows no limits at all.
	return limits.FileLocks, err == nil && limits != procfs.ProcLimits{}
}

func isMarked(pid int) bool {
	var own unix.Rlimit
	p, err := procfs.NewProc(pid)
	if err != nil || unix.Getrlimit(unix.RLIMIT_LOCKS, &own) != nil {
		return false
	}
	mark, ok := readMark(p)
	return ok && mark < own.Cur
}

// endMarked kills every process that has the mark of one of these runners, and waits for them to die.
func endMarked(ids []string) error {
	marks := map[uint64]bool{}
	for _, id := range ids {
		if mark, unique := markOf(id); unique {
			marks[mark] = true
		}
	}
	if len(marks) == 0 {
		return nil
	}
	// A process that waits for a dead file server never dies, and must not keep the tracker from starting.
	deadline := time.Now().Add(time.Second)
	for interval := minPollInterval; ; interval = min(2*interval, maxPollInterval) {
		alive, err := killMarked(marks)
		if err != nil || len(alive) == 0 {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("SIGKILL has not ended the processes %v", alive)
		}
		time.Sleep(interval)
	}
}

func killMarked(marks map[uint64]bool) (alive []int, err error) {
	processes, err := procfs.AllProcs()
	for _, p := range processes {
		if mark, ok := readMark(p); !ok || !marks[mark] {
			continue
		}
		stat, statErr := p.Stat()
		if stat.PGRP > 1 && stat.PGRP != unix.Getpgrp() {
			_ = unix.Kill(-stat.PGRP, unix.SIGKILL) // for those that fork faster than we scan
		}
		if _ = unix.Kill(p.PID, unix.SIGKILL); statErr == nil && stat.State != "Z" {
			alive = append(alive, p.PID)
		}
	}
	return alive, err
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
