package runner

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawPoll is unix.Poll, but does not tell Go's scheduler that the thread is blocked. The runtime can still
// interrupt it, with a signal.
func rawPoll(fds []unix.PollFd, timeout time.Duration) (int, error) {
	limit := unix.NsecToTimespec(timeout.Nanoseconds())
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
