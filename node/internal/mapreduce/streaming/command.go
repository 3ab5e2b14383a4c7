package streaming

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// A command is one run of a mapper, a combiner or a reducer.
type command struct {
	role string
	step *jobconf.Step
	feed func(stdin io.Writer) error
	sink extsort.Sink
	// discardOutput drops what the command prints and reports, as Hadoop does for a reducer that
	// gets no records.
	discardOutput bool
}

func (c command) String() string {
	return fmt.Sprintf("%s %.200q", c.role, strings.Join(c.step.Args, " "))
}

// An ExitError says that a command failed.
type ExitError struct {
	// Code is its exit status, or 128 plus the signal that ended it.
	Code    int
	command string
	signal  syscall.Signal
}

func (e *ExitError) Error() string {
	if e.signal != 0 {
		return fmt.Sprintf("%s was ended by signal %d (%s)", e.command, int(e.signal), unix.SignalName(e.signal))
	}
	return fmt.Sprintf("%s exited with status %d", e.command, e.Code)
}

// run runs a command to its end. Once it returns, neither feed nor sink is in use.
func (t *task) run(c command) error {
	p, err := startProcess(c.step.Args, t.Env)
	if err != nil {
		return fmt.Errorf("%s cannot start: %w", c, err)
	}
	defer p.closePipes()
	defer context.AfterFunc(t.ctx, p.closePipes)()

	var stages sync.WaitGroup
	start := func(stage func() error) <-chan struct{} {
		done := make(chan struct{})
		stages.Go(func() {
			defer close(done)
			if err := stage(); err != nil {
				t.fail(err)
			}
		})
		return done
	}
	start(func() error { return t.feed(c, p) })
	printed := start(func() error { return t.collect(c, p) })
	logged := start(func() error { return t.readStderr(c, p) })

	err = t.await(c, p)
	if err == nil {
		t.awaitEndOfStdout(&c, p, printed)
	}
	p.expectEndOfStderr()
	<-logged
	if err != nil {
		t.fail(err)
	}
	p.stdin.Close()
	stages.Wait()
	return t.progress()
}

// await waits for a command to exit, and judges how it did.
func (t *task) await(c command, p *process) error {
	var check <-chan time.Time
	if t.Plan.Timeout > 0 {
		check = time.Tick(t.checkInterval())
	}
	for {
		select {
		case <-check:
			if p.tookInput() {
				t.progressed.Store(true)
			}
		case <-t.ctx.Done():
			if t.caller.Err() == nil { // otherwise the caller decides how gently it ends
				_ = p.cmd.Process.Kill() // it may have exited
			}
			return context.Cause(t.ctx)
		case err := <-p.exited:
			exit, failed := errors.AsType[*exec.ExitError](err)
			switch {
			case err == nil || failed && t.Plan.TolerateExit:
				return nil
			case !failed:
				return fmt.Errorf("cannot wait for %s: %w", c, err)
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return &ExitError{128 + int(status.Signal()), c.String(), status.Signal()}
			}
			return &ExitError{Code: exit.ExitCode(), command: c.String()}
		}
	}
}

// awaitEndOfStdout waits until the processes that a command has left behind have closed its stdout, as
// Hadoop does. They may still be printing its results, as in "cat > >(sort)". If they never close it, the
// task times out. ended is closed once all has been read, or the task has failed.
func (t *task) awaitEndOfStdout(c *command, p *process, ended <-chan struct{}) {
	interval := time.Second
	if t.Plan.Timeout > 0 {
		interval = min(interval, t.checkInterval())
	}
	release := func() {
		if t.heldOpen.CompareAndSwap(c, nil) {
			t.Meter.SetWait("")
		}
	}
	defer release()
	for check := time.Tick(interval); ; {
		select {
		case <-ended:
			return
		case <-check:
		}
		if p.tookInput() {
			t.progressed.Store(true)
		}
		if !p.reading.Load() { // the task is busy with something else
			release()
		} else if t.heldOpen.Swap(c) != c {
			t.Meter.SetWait(fmt.Sprintf("a process that its %s left holding its stdout", c.role))
		}
	}
}

// minInputBytes is how much input is read even if the command has stopped reading. So a small
// corrupt file fails its task every time, however soon the command exits.
const minInputBytes = 1 << 20

var errUnwanted = errors.New("the command reads no more")

// feed writes a command's input. If reading the input fails, stdin stays open, so that the
// command does not take a part for the whole.
func (t *task) feed(c command, p *process) error {
	var fed int64
	err := c.feed(writerFunc(func(block []byte) (int, error) {
		fed += int64(len(block))
		if _, err := p.stdin.Write(block); err != nil && fed > minInputBytes {
			return 0, errUnwanted
		}
		return len(block), t.progress()
	}))
	if err != nil && !errors.Is(err, errUnwanted) {
		return err
	}
	p.stdin.Close()
	return nil
}

// collect gives a command's sink the lines that it prints.
func (t *task) collect(c command, p *process) error {
	lines := newScanner(readerFunc(func(block []byte) (int, error) {
		defer t.progressed.Store(true)
		return p.readStdout(block)
	}), nil)
	batch := make([]extsort.Record, 0, extsort.BatchRecords)
	for {
		block, err := lines.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the output of %s: %w", c, err)
		}
		for len(block) > 0 && !c.discardOutput {
			for batch = batch[:0]; len(block) > 0 && len(batch) < cap(batch); {
				var line []byte
				line, block = lines.cut(block)
				key, value := parseLine(c.step, line)
				batch = append(batch, extsort.Record{Key: key, Value: value})
			}
			if err := c.sink(batch); err != nil {
				return err
			}
		}
	}
}

// readStderr passes a command's stderr to the log and the meter.
func (t *task) readStderr(c command, p *process) error {
	r := reporter{prefix: t.Plan.ReporterPrefix, log: t.Stderr, meter: t.Meter}
	if c.discardOutput {
		r.meter = new(Meter)
	}
	err := p.copyStderr(writerFunc(func(text []byte) (int, error) {
		t.progressed.Store(true)
		return len(text), r.write(text)
	}))
	return errors.Join(err, r.close())
}
