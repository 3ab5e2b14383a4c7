package runner

import (
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

// cancelTimeout is how long a runner may take to obey an order to cancel. After that it is taken to be
// stuck, and is killed.
const cancelTimeout = Grace + 5*time.Second

// ErrNotStarted marks a failure of Run that came before the command could
// start, so that another runner may try it.
var ErrNotStarted = errors.New("the runner did not take the command")

// Config says how to start a runner.
type Config struct {
	// Scratch is the absolute path of the folder in which the runner is given one
	// of its own. The runner's user must be able to search it, and not write it.
	Scratch string
	// User is who the runner is. Nil means the caller.
	User *syscall.Credential
	Log  hclog.Logger
}

// Output receives what a command prints. The data is valid only for the call.
type Output interface {
	Stdout(data []byte)
	Stderr(data []byte)
	// Files receives a tar archive of what it left in DROVER_OUT.
	Files(data []byte)
}

// Process is the tracker's handle on a runner. It is not safe for concurrent use.
type Process struct {
	config  Config
	scratch *os.Root
	dir     string // within scratch
	cmd     *exec.Cmd
	socket  *os.File
	orders  *gob.Encoder
	events  *gob.Decoder
	// busy says that the runner may have a task's processes under it.
	busy   bool
	closed bool
}

// Start starts a runner. The caller must close it.
func Start(config Config) (*Process, error) {
	if len(os.Args) > 1 && os.Args[1] == Arg {
		// Going on would start copies of this program without end.
		return nil, errors.New("this process was started as a runner, but did not call runner.Main")
	}
	scratch, err := os.OpenRoot(config.Scratch)
	if err != nil {
		return nil, fmt.Errorf("start a runner: %w", err)
	}
	p := &Process{config: config, scratch: scratch, dir: strings.ToLower(rand.Text()[:8])}
	if err := p.start(); err != nil {
		p.removeFolder()
		return nil, fmt.Errorf("start a runner in %s: %w", config.Scratch, err)
	}
	return p, nil
}

func (p *Process) start() error {
	if err := p.scratch.Mkdir(p.dir, 0o700); err != nil {
		return err
	}
	if user := p.config.User; user != nil {
		if err := p.scratch.Lchown(p.dir, int(user.Uid), int(user.Gid)); err != nil {
			return err
		}
	}
	program, err := executable()
	if err != nil {
		return err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	p.cmd = &exec.Cmd{
		Path:        program,
		Args:        []string{os.Args[0], Arg, filepath.Join(p.config.Scratch, p.dir)},
		Env:         []string{"GOMAXPROCS=2"},
		Dir:         "/",
		Stderr:      p.config.Log.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Credential: p.config.User},
		WaitDelay:   time.Second,
	}
	if err := startRunner(p.cmd); err != nil {
		ours.Close()
		return err
	}
	p.socket, p.orders, p.events = ours, gob.NewEncoder(ours), gob.NewDecoder(ours)
	return nil
}

// socketPair returns an end for Go's poller, and a blocking one for the runner.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	if err := syscall.SetNonblock(fds[0], true); err != nil {
		syscall.Close(fds[0])
		syscall.Close(fds[1])
		return nil, nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fds[0]), "runner"), os.NewFile(uintptr(fds[1]), "tracker"), nil
}

// Run runs a command, with c.ArchiveSize bytes of archive, and cancels it when
// ctx ends. It returns once the command's processes and folders have gone.
//
// An error means that the runner has died, and that p is closed.
func (p *Process) Run(ctx context.Context, c *Command, archive io.Reader, out Output) (Exit, error) {
	sent := make(chan struct{})
	finish := p.cancelWhenDone(ctx, sent)
	p.busy = true
	err := p.orders.Encode(order{Command: c})
	if err == nil && c.ArchiveSize > 0 {
		_, err = io.CopyN(p.socket, archive, c.ArchiveSize)
	}
	close(sent)
	if err != nil {
		finish()
		return Exit{}, fmt.Errorf("%w: %w (%s)", ErrNotStarted, err, p.end())
	}

	exit, err := p.await(out)
	cancelled := finish()
	switch {
	case err == nil:
		p.busy = false
		return exit, nil
	case errors.Is(err, syscall.ECONNRESET) && !cancelled:
		// A reset means that the runner left something unread, and the command
		// was the last thing sent.
		return Exit{}, fmt.Errorf("%w (%s)", ErrNotStarted, p.end())
	default:
		return Exit{}, fmt.Errorf("the task's runner died (%s)", p.end())
	}
}

func (p *Process) await(out Output) (Exit, error) {
	var e event
	for {
		// The decoder reuses the slices, and leaves absent fields as they are.
		e.Stdout, e.Stderr, e.Files = e.Stdout[:0], e.Stderr[:0], e.Files[:0]
		if err := p.events.Decode(&e); err != nil {
			return Exit{}, err
		}
		switch {
		case e.Exit != nil:
			return *e.Exit, nil
		case len(e.Stdout) > 0:
			out.Stdout(e.Stdout)
		case len(e.Files) > 0:
			out.Files(e.Files)
		default:
			out.Stderr(e.Stderr)
		}
	}
}

// cancelWhenDone orders the runner to cancel when ctx ends, but not before sent is closed. finish stops
// that, and reports whether the order was sent.
func (p *Process) cancelWhenDone(ctx context.Context, sent <-chan struct{}) (finish func() bool) {
	watchdog := make(chan *time.Timer, 1)
	stop := context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(cancelTimeout, func() { _ = p.cmd.Process.Kill() })
		<-sent
		_ = p.orders.Encode(order{}) // Run notices a dead runner by itself
		watchdog <- timer
	})
	return func() bool {
		if stop() {
			return false
		}
		(<-watchdog).Stop()
		return true
	}
}

// Close ends the runner and removes its folder. It is safe to repeat.
func (p *Process) Close() {
	if !p.closed {
		p.end()
	}
}

// end closes p, and returns how the runner ended.
func (p *Process) end() *os.ProcessState {
	p.closed = true
	_ = p.cmd.Process.Kill() // it may be dead already
	_ = p.cmd.Wait()         // ProcessState tells
	p.socket.Close()
	forgetRunner(p.cmd)
	if p.busy {
		if err := endOrphans(p.cmd.Process.Pid); err != nil {
			p.config.Log.Error("a dead runner's task has left processes that cannot be ended", "error", err)
		}
	}
	p.removeFolder()
	return p.cmd.ProcessState
}

func (p *Process) removeFolder() {
	defer p.scratch.Close()
	_ = syscall.Unlink(shortLink(p.dir)) // most runners need none
	if err := RemoveAll(p.scratch, p.dir); err != nil {
		p.config.Log.Warn("cannot remove a runner's folder", "error", err)
	}
}
