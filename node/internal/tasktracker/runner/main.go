package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// Main serves the tracker that started this process, until it has neither a tracker nor a task.
// It returns the process's exit status.
func Main() int {
	s, err := newServer()
	if err != nil {
		fmt.Fprintln(os.Stderr, "runner:", err)
		return 2
	}
	// A task's parent-death signal is tied to the thread that forked it.
	runtime.LockOSThread()
	resetSignals()
	for command := s.link.receive(); command != nil; command = s.link.receive() {
		s.link.sendExit(s.run(command))
	}
	return 0
}

// server runs a runner's commands. It works on one thread, with
// blocking system calls: waking goroutines would cost a short task more than
// all the rest of its bookkeeping.
type server struct {
	link    *link
	dir     *os.Root // where tasks' folders are made
	devNull *os.File
	buffer  []byte // for output on its way through
	folders workspace
	outputs map[outputKey]*outdir.Dir
	peaks   peakFilter
	cgroup  cgroupMeter
	umask   int // of this process, or -1 until it is first set
}

func newServer() (*server, error) {
	if _, err := syscall.Getsockname(trackerFD); err != nil || len(os.Args) < 3 {
		return nil, errors.New("only a tasktracker can start one")
	}
	adoptable, lastFD := slices.Contains(os.Args[3:], adoptableArg), trackerFD
	if adoptable {
		lastFD = patienceFD
	}
	for fd := trackerFD; fd <= lastFD; fd++ {
		syscall.CloseOnExec(fd)
	}
	if err := errors.Join(closeInherited(), becomeRunner(filepath.Base(os.Args[2]))); err != nil {
		return nil, err
	}
	dir, err := os.OpenRoot(os.Args[2])
	if err != nil {
		return nil, err
	}
	devNull, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	return &server{
		link:    newLink(adoptable),
		dir:     dir,
		devNull: devNull,
		folders: newWorkspace(dir),
		outputs: map[outputKey]*outdir.Dir{},
		umask:   -1,
		buffer:  make([]byte, maxFrameData),
	}, nil
}

// closeInherited closes what the tracker's own parent left open, which would
// otherwise pass to every task. All that Go opens is close-on-exec.
func closeInherited() error {
	entries, err := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > trackerFD {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				unix.Close(fd)
			}
		}
	}
	return err
}

// run prepares a command's folders, runs it, collects its results and cleans up.
func (s *server) run(c *Command) Exit {
	defer s.folders.reset()
	if c.Umask != s.umask {
		s.umask = c.Umask
		syscall.Umask(c.Umask)
	}
	archive := &io.LimitedReader{R: s.link.in, N: c.ArchiveSize}
	shared, err := s.prepare(c, archive)
	if err == nil {
		defer shared.Close()
	}
	if _, _ = io.Copy(io.Discard, archive); archive.N > 0 {
		return Exit{Cancelled: true} // the tracker died while it sent the archive
	}
	var stdout *stdoutCopy
	if err == nil && c.Staging != nil {
		stdout, err = &stdoutCopy{dir: s.dir}, s.checkOutput(c.Staging)
		defer stdout.close()
	}
	switch {
	case err != nil:
		return unstarted(err)
	case len(c.Args) == 0:
		return unstarted(checkSpace(s.dir))
	case s.link.check():
		return Exit{Cancelled: true}
	}

	if err := s.cgroup.use(c.Cgroup); err != nil {
		return unstarted(err)
	}
	t, err := s.launch(c)
	if err != nil {
		return unstarted(err)
	}
	exit := s.watch(t, c, stdout, shared)
	s.cgroup.measure(&exit, c.Limits)
	if exit.Status == 0 && !exit.Cancelled {
		awaitShutdown(exit.Duration)
	}
	if exit.Status != 0 && !exit.Cancelled && exit.Exceeded == NoLimit {
		// A task that failed on our full disk is not to blame.
		if err := checkSpace(s.dir); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			exit.Fault = err.Error()
		}
	}
	if c.Out && !exit.Cancelled && exit.Fault == "" {
		s.collect(c, &exit, stdout)
	}
	if !exit.Cancelled && exit.Fault == "" {
		exit.ChangedFile = shared.Changed() // last, since collect reads the files that DROVER_OUT links to
	}
	return exit
}

// awaitShutdown pauses before a success is reported. A shutdown may send SIGTERM to a task a moment before
// its runner, and a task that traps it and exits with 0 has not succeeded. The pause lets the runner's own
// SIGTERM come, and kill it, so that the attempt is lost. It costs a task at most 1% of its time.
func awaitShutdown(ran time.Duration) {
	if pause := min(ran/100, 100*time.Millisecond); pause >= time.Millisecond {
		time.Sleep(pause)
	}
}

func (s *server) launch(c *Command) (task, error) {
	if len(c.Input) == 0 {
		return launch(c.Args, c.Env, c.Cwd, s.devNull, s.cgroup.dir)
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return task{}, err
	}
	defer stdin.Close()
	go func() {
		defer feed.Close()
		_, _ = feed.Write(c.Input) // a command need not read it
	}()
	return launch(c.Args, c.Env, c.Cwd, stdin, s.cgroup.dir)
}

// prepare makes a command's folders, and fills in their paths. It returns the files that the command shares,
// which the caller must close.
func (s *server) prepare(c *Command, archive io.Reader) (*attach.Shared, error) {
	tmp, err := s.folders.acquire(&s.folders.tmp)
	if err != nil {
		return nil, err
	}
	if _, ok := lookupEnv(c.Env, "TMPDIR"); !ok {
		c.Env = append(c.Env, "TMPDIR="+shortPath(tmp, s.dir.Name()))
	}
	if c.Out {
		out, err := s.folders.acquire(&s.folders.out)
		if err != nil {
			return nil, err
		}
		c.Env = append(c.Env, "DROVER_OUT="+out)
	}
	if c.Cwd != "" {
		return nil, nil
	}
	if c.Cwd, err = s.folders.acquire(&s.folders.cwd); err != nil {
		return nil, err
	}
	shared, err := placeFiles(c, archive)
	if err != nil && !isExhaustion(err) {
		return nil, refusal{err}
	}
	return shared, err
}

// placeFiles puts the job's files in a fresh working directory.
func placeFiles(c *Command, archive io.Reader) (shared *attach.Shared, err error) {
	if c.Attachments != "" {
		if shared, err = attach.Place(c.Attachments, c.Cwd, c.ShareAttachments); err != nil {
			return shared, err
		}
	}
	if c.ArchiveSize == 0 {
		return shared, nil
	}
	if err := attach.Unpack(archive, c.Cwd); err != nil {
		shared.Close()
		return nil, err
	}
	return shared, nil
}

// A refusal is an error for which the job is to blame, not the machine.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// unstarted returns the Exit of a command that did not start because of err.
func unstarted(err error) Exit {
	switch {
	case err == nil:
		return Exit{}
	case errors.Is(err, attach.ErrChanged):
		return Exit{AttachmentsChanged: true}
	case errors.As(err, new(refusal)):
		return Exit{Refusal: err.Error()}
	default:
		return Exit{Fault: err.Error(), LargeCopyFailed: errors.Is(err, attach.ErrLargeCopy)}
	}
}

// isExhaustion reports whether err means that the machine has run out of
// something, whatever was asked of it.
func isExhaustion(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE:
		return true
	default:
		return false
	}
}
