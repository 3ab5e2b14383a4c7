package runner

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// brief is how long a runner waits before it tells Go's scheduler that it is blocked. Telling
// wakes the scheduler's monitor thread, which costs a short task a tenth of the runner's time.
const brief = 5 * time.Millisecond

// poll reports whether any of fds became ready. It may return before the timeout.
func poll(fds []unix.PollFd, timeout time.Duration) bool {
	for i := range fds {
		fds[i].Revents = 0
	}
	n, err := pollUnannounced(fds, min(timeout, brief))
	if n == 0 && err == nil && timeout > brief {
		n, err = unix.Poll(fds, int((timeout - brief).Milliseconds()))
	}
	if errors.Is(err, unix.EINTR) {
		return poll(fds, 0) // probably SIGCHLD, which the caller wants to hear of
	}
	return n > 0
}
