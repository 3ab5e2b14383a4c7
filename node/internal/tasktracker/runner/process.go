package runner

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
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

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/cgroup"
)

// cancelTimeout is how long a runner may take to obey an order to cancel, beyond the command's grace. After that
// it is taken to be stuck, and is killed.
const cancelTimeout = 5 * time.Second

// adoptableArg tells a runner that it has been given the descriptors for its adoption.
const adoptableArg = "adoptable"

// sharedCgroupTime is how short a command must be for the next to use the same cgroup. Making one takes
// about as long as running /bin/true. The price is that the next command's peak memory is not exact,
// unless it is the higher one.
const sharedCgroupTime = 20 * time.Millisecond

// ErrNotStarted marks a failure of Run that came before the command could
// start, so that another runner may try it.
var ErrNotStarted = errors.New("the runner did not take the command")

// Output receives what a command prints, and a tar archive of what it left in DROVER_OUT.
type Output interface {
	// Write gets a part of a stream, which is valid only for the call. From an adopted runner, the first
	// part need not be at offset 0, and parts may come again.
	Write(stream model.Stream, offset uint64, data []byte)
	// Wait says what keeps the command from starting or ending, or with "" that nothing does any more.
	Wait(what string)
	// Measure says what the command has used so far.
	Measure(Usage)
}

// Process is the tracker's handle on a runner. It is not safe for concurrent use.
type Process struct {
	registry *Registry
	id       string
	cmd      *exec.Cmd // nil if it is adopted
	socket   io.ReadWriteCloser
	orders   *bufio.Writer
	commands *gob.Encoder
	frames   *frameReader
	// busy says that the runner may have a task's processes under it.
	busy   bool
	closed bool

	cgroup *cgroup.Runner // nil without cgroups
	// spareCgroup is the last command's, if the next may have it too, and spareLimits are its limits.
	spareCgroup cgroup.Attempt
	spareLimits cgroup.Limits
}

// Start starts a runner as a user, where nil means the caller. The caller must close it.
func (r *Registry) Start(user *syscall.Credential) (*Process, error) {
	if len(os.Args) > 1 && os.Args[1] == Arg {
		// Going on would start copies of this program without end.
		return nil, errors.New("this process was started as a runner, but did not call runner.Main")
	}
	p := &Process{registry: r, id: strings.ToLower(rand.Text()[:8])}
	if err := p.start(user); err != nil {
		r.remove(p.id)
		return nil, fmt.Errorf("start a runner in %s: %w", filepath.Join(r.Root.Name(), r.Scratch), err)
	}
	return p, nil
}

// ID names the runner, for Registry.Adopt.
func (p *Process) ID() string { return p.id }

func (p *Process) start(user *syscall.Credential) error {
	r, dir := p.registry, filepath.Join(p.registry.Scratch, p.id)
	files, err := r.openFiles(p.id)
	for _, f := range files {
		defer f.Close()
	}
	if err = cmp.Or(err, r.Root.Mkdir(dir, 0o700)); err == nil && user != nil {
		err = r.Root.Lchown(dir, int(user.Uid), int(user.Gid))
	}
	program, programErr := executable()
	if err = cmp.Or(err, programErr); err != nil {
		return err
	}
	var ownCgroup *os.File
	if r.Cgroups != nil {
		p.cgroup = r.Cgroups.Runner(p.id)
		if ownCgroup, err = p.cgroup.Create(user); err != nil {
			return err
		}
		defer ownCgroup.Close()
	}

	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	p.cmd = &exec.Cmd{
		Path:        program,
		Args:        []string{os.Args[0], Arg, filepath.Join(r.Root.Name(), dir)},
		Env:         []string{"GOMAXPROCS=2"},
		Dir:         "/",
		Stderr:      r.Log.StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		ExtraFiles:  append([]*os.File{theirs}, files...),
		SysProcAttr: startIn(ownCgroup, &syscall.SysProcAttr{Setsid: true, Credential: user}),
		WaitDelay:   time.Second,
	}
	if r.Adoptable {
		p.cmd.Args = append(p.cmd.Args, adoptableArg)
	}
	if err := startRunner(p.cmd); err != nil {
		ours.Close()
		return err
	}
	p.socket, p.orders, p.frames = ours, bufio.NewWriter(ours), newFrameReader(ours)
	p.commands = gob.NewEncoder(p.orders)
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
// ctx ends. It passes on what is posted to mail. It returns once the command's processes and folders have gone.
//
// An error means that the runner has died, and that p is closed.
func (p *Process) Run(ctx context.Context, c *Command, archive io.Reader, mail *Mailbox, out Output) (Exit, error) {
	if err := p.assignCgroup(c); err != nil {
		p.end()
		return Exit{}, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	sent := make(chan struct{})
	finish := p.cancelWhenDone(ctx, sent, mail, c.Limits.Timing)
	p.busy = true
	err := cmp.Or(p.orders.WriteByte(orderRun), p.commands.Encode(c), p.orders.Flush())
	if err == nil && c.ArchiveSize > 0 {
		_, err = io.CopyN(p.socket, archive, c.ArchiveSize)
	}
	if err == nil {
		mail.connect(p.socket)
	}
	close(sent)
	if err != nil {
		finish()
		return Exit{}, fmt.Errorf("%w: %w (%s)", ErrNotStarted, err, p.end())
	}

	exit, err := relay(p.frames, out)
	cancelled := finish()
	mail.connect(nil)
	switch {
	case err == nil:
		p.busy = false
		if exit.Duration < sharedCgroupTime && exit.Status.Exited() && exit.Exceeded == NoLimit && !exit.Cancelled {
			p.spareCgroup, p.spareLimits = c.Cgroup, c.Limits.Limits
		}
		return exit, nil
	case errors.Is(err, syscall.ECONNRESET) && !cancelled && mail.isUnused():
		// A reset means that the runner left something unread, and the command
		// was the last thing sent.
		return Exit{}, fmt.Errorf("%w (%s)", ErrNotStarted, p.end())
	default:
		return Exit{}, fmt.Errorf("%w (%s)", errDied, p.end())
	}
}

func (p *Process) assignCgroup(c *Command) (err error) {
	if c.Cgroup, p.spareCgroup = p.spareCgroup, ""; p.cgroup != nil && (c.Cgroup == "" || !p.spareLimits.Equal(c.Limits.Limits)) {
		c.Cgroup, err = p.cgroup.NewAttempt(c.Limits.Limits)
	}
	return err
}

// relay passes on a command's output, and returns its Exit.
func relay(frames *frameReader, out Output) (exit Exit, err error) {
	for {
		f, err := frames.next()
		if err != nil {
			return Exit{}, err
		} else if f.kind == frameExit {
			err = json.Unmarshal(f.data, &exit)
			return exit, err
		} else if f.kind == frameWait {
			out.Wait(string(f.data))
		} else if f.kind == frameUsage {
			var u Usage
			if _, err := binary.Decode(f.data, binary.BigEndian, &u); err == nil {
				out.Measure(u)
			}
		} else if stream, ok := f.stream(); ok {
			out.Write(stream, f.offset, f.data)
		}
	}
}

// cancelWhenDone orders the runner to cancel when ctx ends, but not before sent is closed. finish stops
// that, and reports whether the order was sent.
func (p *Process) cancelWhenDone(ctx context.Context, sent <-chan struct{}, mail *Mailbox, timing Timing) (finish func() bool) {
	watchdog := make(chan *time.Timer, 1)
	stop := context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(mail.Timing(timing).grace()+cancelTimeout, p.interrupt)
		<-sent
		mail.flush()                               // it may hold another grace
		_, _ = p.socket.Write([]byte{orderCancel}) // the reader notices a dead runner by itself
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

// interrupt makes any read from a stuck runner fail.
func (p *Process) interrupt() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill()
	} else {
		p.socket.Close()
	}
}

// Close ends the runner and removes its folder. It is safe to repeat.
func (p *Process) Close() {
	switch {
	case p.closed:
	case p.cmd != nil:
		p.end()
	default:
		p.closed = true
		p.registry.endLeftovers(p.id)
		if p.socket != nil {
			p.socket.Close()
		}
	}
}

// end closes a runner that this process has started, and returns how it ended.
func (p *Process) end() *os.ProcessState {
	p.closed = true
	_ = p.cmd.Process.Kill() // it may be dead already
	_ = p.cmd.Wait()         // ProcessState tells
	p.socket.Close()
	forgetRunner(p.cmd)
	if p.busy && p.cgroup != nil {
		_ = p.cgroup.Remove() // the quickest way to end them all; remove tries again, and reports
	}
	if p.busy {
		if err := endOrphans(p.cmd.Process.Pid); err != nil {
			p.registry.Log.Error("a dead runner's task has left processes that cannot be ended", "error", err)
		}
	}
	p.registry.remove(p.id)
	return p.cmd.ProcessState
}
