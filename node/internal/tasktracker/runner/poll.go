package runner

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// rawPollTime is how long a runner waits in a raw system call, without telling Go's scheduler that it is
// blocked. Telling it wakes the scheduler's monitor thread, which costs a short task a tenth of the
// runner's time.
const rawPollTime = 5 * time.Millisecond

// poll reports whether any of fds became ready. It may return before the timeout.
func poll(fds []unix.PollFd, timeout time.Duration) bool {
	for i := range fds {
		fds[i].Revents = 0
	}
	n, err := rawPoll(fds, min(timeout, rawPollTime))
	if n == 0 && err == nil && timeout > rawPollTime {
		n, err = unix.Poll(fds, int((timeout - rawPollTime).Milliseconds()))
	}
	if errors.Is(err, unix.EINTR) {
		return poll(fds, 0) // probably SIGCHLD, which the caller wants to hear of
	}
	return n > 0
}
