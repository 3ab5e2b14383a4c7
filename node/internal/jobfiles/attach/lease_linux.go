package attach

import "golang.org/x/sys/unix"

// A lease is a file descriptor that holds a read lease: see F_SETLEASE in fcntl(2).
type lease int

// maxLeases leaves half of the process's file descriptors for its other work.
func maxLeases() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return int(limit.Cur / 2)
}

// takeLease fails if the file is open for writing, or if its file system has no leases.
func takeLease(path string) (_ lease, ok bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, false
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		unix.Close(fd)
		return 0, false
	}
	return lease(fd), true
}

// isBroken reports whether a writer waits for the lease, or has outwaited it.
func (l lease) isBroken() bool {
	held, err := unix.FcntlInt(uintptr(l), unix.F_GETLEASE, 0)
	return err != nil || held != unix.F_RDLCK
}

func (l lease) release() { unix.Close(int(l)) }
