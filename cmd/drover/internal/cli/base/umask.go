package base

import "syscall"

// CallersUmask is read before anything runs, since reading it means setting it for a moment.
var CallersUmask = func() uint32 {
	umask := syscall.Umask(0)
	syscall.Umask(umask)
	return uint32(umask)
}()
