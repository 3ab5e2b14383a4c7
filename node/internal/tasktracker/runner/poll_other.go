//go:build !linux

package runner

import (
	"time"

	"golang.org/x/sys/unix"
)

// pollUnannounced is announced after all: only Linux promises the numbers of its system calls.
func pollUnannounced(fds []unix.PollFd, timeout time.Duration) (int, error) {
	return unix.Poll(fds, int(timeout.Milliseconds()))
}
