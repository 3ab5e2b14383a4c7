package disk

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/test/harness"
)

// launcherArg is the first argument of a program that runs as a launcher.
const launcherArg = "-launch-with-controlled-syncs"

// Any program that imports this package can serve as its launcher. A seccomp filter
// belongs to one thread, and init stays on one until it calls exec.
func init() {
	if len(os.Args) < 2 || os.Args[1] != launcherArg {
		return
	}
	if err := launch(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// launch installs the filter, sends its listener to the socket at args[0], and becomes
// the command that follows. With no arguments it only tries the filter.
func launch(args []string) error {
	listener, err := filterSyncs()
	if err != nil || len(args) == 0 {
		return err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: args[0]})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(listener), nil); err != nil {
		return err
	}
	program, err := exec.LookPath(args[1])
	if err != nil {
		return err
	}
	return unix.Exec(program, args[1:], os.Environ())
}

// filterSyncs has the kernel report this thread's syncs, and its descendants', to a listener.
func filterSyncs() (listener int, err error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the system call
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	// Without WAIT_KILLABLE_RECV, any signal would restart the call, and with it the delay.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}

// CheckSyncs returns why this machine cannot have [Syncs], or nil.
func CheckSyncs() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if said, err := exec.Command(self, launcherArg).CombinedOutput(); err != nil {
		return fmt.Errorf("it needs seccomp, as in Linux 5.19 or later: %w: %s", err, strings.TrimSpace(string(said)))
	}
	return nil
}

// NewSyncs returns a Syncs whose Launcher can be used any number of times until t ends.
func NewSyncs(t harness.T) *Syncs {
	t.Helper()
	self, err := os.Executable()
	harness.Must(t, err)
	dir, err := os.MkdirTemp("", "drover-syncs-")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	path := filepath.Join(dir, "socket")
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	harness.Must(t, err)
	t.Cleanup(func() { socket.Close() })

	s := &Syncs{Launcher: []string{self, launcherArg, path}}
	go func() {
		for {
			conn, err := socket.AcceptUnix()
			if err != nil {
				return
			}
			// A launcher may be killed before it has sent anything.
			if listener, err := receiveFile(conn); err == nil {
				go s.serve(listener)
			}
			conn.Close()
		}
	}()
	return s
}

func receiveFile(conn *net.UnixConn) (fd int, err error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("no file was sent")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}

// These are the kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [72]byte
	}
	response struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// serve answers the syncs of one launch, until its processes have ended. Should it
// give up sooner, their syncs fail.
func (s *Syncs) serve(listener int) {
	defer unix.Close(listener)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || events[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var call notification
		if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)); errors.Is(err, unix.ENOENT) {
			continue // a signal has interrupted the caller
		} else if err != nil {
			return
		}
		waiting.Go(func() {
			s.wait()
			proceed := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&proceed)) // the caller may have been killed
		})
	}
}

func ioctl(fd int, request uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(arg)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
