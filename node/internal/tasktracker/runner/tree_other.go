//go:build !linux

package runner

import (
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Without subreapers, a task's tree is taken to be its process group.

func executable() (string, error) { return os.Executable() }

func becomeRunner(string) error { return nil }

func resetSignalsOfOS() {}

func taskAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func startIn(_ *os.File, attributes *syscall.SysProcAttr) *syscall.SysProcAttr { return attributes }

func shortestPathOf(dir *os.File) string { return dir.Name() }

func pipe(fds *[2]int) error {
	if err := unix.Pipe(fds[:]); err != nil {
		return err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return nil
}

func openExitFD(int) int { return -1 }

func hasStrays(mainPID int) bool { return unix.Kill(-mainPID, 0) == nil }

func signalTree(mainPID int, signals ...syscall.Signal) {
	for _, signal := range signals {
		_ = unix.Kill(-mainPID, signal) // it may have gone already
	}
}

func handlersOf(syscall.Signal) []int { return nil }

func processesNamed(string) []int { return nil }

func cpuTimeOfTree(int) time.Duration { return 0 }

func startRunner(cmd *exec.Cmd) error { return cmd.Start() }

func forgetRunner(*exec.Cmd) {}

func endOrphans(int) error { return nil }

func endMarked([]string) error { return nil }

// inspectLeftovers finds none without Linux's /proc, so all are ended as strays.
func inspectLeftovers(string) []leftover { return nil }
