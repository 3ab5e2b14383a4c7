package runner

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// Main serves the tracker that started this process until the tracker goes,
// and returns the process's exit status.
func Main() int {
	s, err := newServer()
	if err != nil {
		fmt.Fprintln(os.Stderr, "runner:", err)
		return 2
	}
	// A task's parent-death signal is tied to the thread that forked it.
	runtime.LockOSThread()
	resetSignals()
	for !s.trackerGone {
		s.awaitOrder(rawPollTime) // on a busy tracker the next order comes at once, and this wait is cheaper than a blocking read
		if command := s.receive(); command != nil {
			exit := s.run(command)
			s.send(event{Exit: &exit})
		}
	}
	return 0
}

// server is a runner's side of the socket. It works on one thread, with
// blocking system calls: waking goroutines would cost a short task more than
// all the rest of its bookkeeping.
type server struct {
	in      *bufio.Reader
	orders  *gob.Decoder
	events  *gob.Encoder
	dir     *os.Root // where tasks' folders are made
	devNull *os.File
	buffer  []byte // for output on its way through
	folders workspace
	outputs map[outputKey]*outdir.Dir
	peaks   peakFilter
	umask   int // of this process, or -1 until it is first set
	// trackerGone means that the socket has closed.
	trackerGone bool
}

func newServer() (*server, error) {
	if _, err := syscall.Getsockname(trackerFD); err != nil || len(os.Args) != 3 {
		return nil, errors.New("only a tasktracker can start one")
	}
	syscall.CloseOnExec(trackerFD)
	if err := errors.Join(closeInherited(), becomeRunner()); err != nil {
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
	socket := os.NewFile(trackerFD, "tracker")
	in := bufio.NewReader(socket)
	return &server{
		in:      in,
		orders:  gob.NewDecoder(in),
		events:  gob.NewEncoder(socket),
		dir:     dir,
		devNull: devNull,
		folders: newWorkspace(dir),
		outputs: map[outputKey]*outdir.Dir{},
		umask:   -1,
		buffer:  make([]byte, 64<<10),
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

// receive waits for an order. It returns nil if the order is to cancel, or if
// the tracker has gone.
func (s *server) receive() *Command {
	var o order
	if err := s.orders.Decode(&o); err != nil {
		s.trackerGone = true
		return nil
	}
	return o.Command
}

func (s *server) send(e event) {
	if err := s.events.Encode(e); err != nil {
		s.trackerGone = true
	}
}

// run prepares a command's folders, runs it, collects its results and cleans up.
func (s *server) run(c *Command) Exit {
	defer s.folders.reset()
	if c.Umask != s.umask {
		s.umask = c.Umask
		syscall.Umask(c.Umask)
	}
	archive := io.LimitReader(s.in, c.ArchiveSize)
	err := s.prepare(c, archive)
	if _, skipErr := io.Copy(io.Discard, archive); skipErr != nil {
		s.trackerGone = true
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
	case s.trackerGone || s.hasOrder():
		return Exit{Cancelled: true}
	}

	t, err := s.launch(c)
	if err != nil {
		return unstarted(err)
	}
	exit := s.watch(t, c.Limits, stdout)
	if exit.Status != 0 && !exit.Cancelled && exit.Exceeded == NoLimit {
		// A task that failed on our full disk is not to blame.
		if err := checkSpace(s.dir); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			exit.Fault = err.Error()
		}
	}
	if c.Out && !exit.Cancelled && exit.Fault == "" {
		s.collect(c, &exit, stdout)
	}
	return exit
}

func (s *server) launch(c *Command) (task, error) {
	if len(c.Input) == 0 {
		return launch(c.Args, c.Env, c.Cwd, s.devNull)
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
	return launch(c.Args, c.Env, c.Cwd, stdin)
}

// prepare makes a command's folders, and fills in their paths.
func (s *server) prepare(c *Command, archive io.Reader) error {
	tmp, err := s.folders.acquire(&s.folders.tmp)
	if err != nil {
		return err
	}
	if _, ok := lookupEnv(c.Env, "TMPDIR"); !ok {
		c.Env = append(c.Env, "TMPDIR="+shortPath(tmp, s.dir.Name()))
	}
	if c.Out {
		out, err := s.folders.acquire(&s.folders.out)
		if err != nil {
			return err
		}
		c.Env = append(c.Env, "DROVER_OUT="+out)
	}
	if c.Cwd != "" {
		return nil
	}
	if c.Cwd, err = s.folders.acquire(&s.folders.cwd); err != nil {
		return err
	}
	err = placeFiles(c, archive)
	if err != nil && !isExhaustion(err) {
		return refusal{err}
	}
	return err
}

// placeFiles puts the job's files in a fresh working directory.
func placeFiles(c *Command, archive io.Reader) error {
	for name, target := range c.Links {
		if err := os.Symlink(target, filepath.Join(c.Cwd, name)); err != nil {
			return err
		}
	}
	if c.ArchiveSize == 0 {
		return nil
	}
	return attach.Unpack(archive, c.Cwd)
}

// A refusal is an error for which the job is to blame, not the machine.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// unstarted returns the Exit of a command that did not start because of err.
func unstarted(err error) Exit {
	switch {
	case err == nil:
		return Exit{}
	case errors.As(err, new(refusal)):
		return Exit{Refusal: err.Error()}
	default:
		return Exit{Fault: err.Error()}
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
