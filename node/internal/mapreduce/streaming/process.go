package streaming

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a started command, with our ends of its pipes.
type process struct {
	cmd                   *exec.Cmd
	exited                chan error
	stdin, stdout, stderr *os.File
	// theirStdin is the command's end, which shows how much it has yet to read.
	theirStdin  *os.File
	unreadInput int         // as tookInput last found it
	reading     atomic.Bool // a read of stdout is under way
}

func startProcess(args, env []string) (_ *process, err error) {
	program, err := findProgram(args[0], env)
	if err != nil {
		return nil, err
	}
	p := &process{exited: make(chan error, 1)}
	var theirStdout, theirStderr *os.File
	defer func() {
		theirStdout.Close() // a nil file only returns an error
		theirStderr.Close()
		if err != nil {
			p.closePipes()
		}
	}()
	if p.theirStdin, p.stdin, err = os.Pipe(); err != nil {
		return nil, err
	}
	if p.stdout, theirStdout, err = os.Pipe(); err != nil {
		return nil, err
	}
	if p.stderr, theirStderr, err = os.Pipe(); err != nil {
		return nil, err
	}
	control(p.stdin, widenPipe)
	control(p.stdout, widenPipe)

	start := func(argv ...string) error {
		p.cmd = &exec.Cmd{
			Path: argv[0], Args: append(argv, args[1:]...), Env: append([]string{}, env...), // nil would inherit ours
			Stdin: p.theirStdin, Stdout: theirStdout, Stderr: theirStderr,
		}
		return p.cmd.Start()
	}
	if err = start(program); errors.Is(err, syscall.ENOEXEC) {
		err = start("/bin/sh", program)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("its interpreter is missing: check the #! line, also for a Windows line ending")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err // the path may quote PATH
	}
	if err != nil {
		return nil, err
	}
	go func() { p.exited <- p.cmd.Wait() }()
	return p, nil
}

// stderrDrainTimeout is how long stderr is still read once the command has exited and its stdout has
// ended, since a background process may hold it open for ever. What the command itself wrote is never lost.
const stderrDrainTimeout = 250 * time.Millisecond

func (p *process) expectEndOfStderr() {
	_ = p.stderr.SetReadDeadline(time.Now().Add(stderrDrainTimeout)) // fails only once it is closed
}

func (p *process) readStdout(block []byte) (int, error) {
	p.reading.Store(true)
	defer p.reading.Store(false)
	return p.stdout.Read(block)
}

// tookInput reports whether the input that waits in the pipe has changed since the last call. A command
// that works through what is already there is making progress.
func (p *process) tookInput() bool {
	before := p.unreadInput
	p.unreadInput = unread(p.theirStdin)
	return p.unreadInput != before
}

func (p *process) copyStderr(to io.Writer) error {
	_, err := io.Copy(to, readerFunc(p.stderr.Read))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = p.stderr.SetReadDeadline(time.Time{})
		_, err = io.CopyN(to, p.stderr, int64(unread(p.stderr)))
	}
	return err
}

// closePipes ends the reads and writes in progress.
func (p *process) closePipes() {
	for _, pipe := range []*os.File{p.stdout, p.stderr, p.stdin, p.theirStdin} {
		pipe.Close()
	}
}

// unread returns how many bytes wait at the reading end of a pipe.
func unread(pipe *os.File) (n int) {
	control(pipe, func(fd int) { n, _ = unix.IoctlGetInt(fd, ioctlUnread) })
	return n
}

// control calls a function with a file's descriptor, unless the file is closed.
func control(file *os.File, call func(fd int)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { call(int(fd)) })
	}
}
