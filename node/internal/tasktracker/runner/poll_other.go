//go:build !linux

package runner

import (
	"time"

	"golang.org/x/sys/unix"
)

// rawPoll is a plain poll here, since only Linux promises the numbers of its system calls.
func rawPoll(fds []unix.PollFd, timeout time.Duration) (int, error) {
	return unix.Poll(fds, int(timeout.Milliseconds()))
}
