package health

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/fsm/model"
)

// outputDelay is how long those whom a script leaves behind may keep its stdout open.
const outputDelay = time.Second

// check runs a script once. Its verdict does not wait for the processes to be gone.
func check(ctx context.Context, script string, timeout time.Duration) (gone <-chan struct{}, verdict error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	verdicts, done := make(chan error, 1), make(chan struct{})
	go func() { // since even to start it may take for ever
		defer close(done)
		run(ctx, script, verdicts)
	}()
	select {
	case verdict = <-verdicts:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		verdict = fmt.Errorf("its health script ran past the --health-timeout of %s", timeout)
	}
	return done, verdict
}

// run sends one verdict, and returns when the script's group has gone.
func run(ctx context.Context, script string, verdicts chan<- error) {
	var report complaint
	cmd := exec.CommandContext(ctx, script)
	cmd.Stdout, cmd.WaitDelay = &report, outputDelay
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		verdicts <- fit(fmt.Sprintf("cannot run its health script %.300q: %v; it must be executable, and begin with a #! line",
			script, cmp.Or(errors.Unwrap(err), err)))
		return
	}
	_ = cmd.Wait() // the status means nothing
	_ = cmd.Cancel()
	verdicts <- report.verdict()

	// A tracker is a subreaper, so the script's orphans would stay as its zombies.
	for {
		if _, err := syscall.Wait4(-cmd.Process.Pid, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// A complaint takes a script's stdout, and keeps the start of its first line that begins with ERROR.
type complaint struct {
	line  []byte
	whole bool
}

func (c *complaint) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if c.whole {
			break
		}
		c.line = append(c.line, piece[:min(len(piece), model.MaxCauseBytes-len(c.line))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			if c.whole = c.isError(); !c.whole {
				c.line = c.line[:0]
			}
		}
	}
	return len(data), nil
}

func (c *complaint) isError() bool { return bytes.HasPrefix(c.line, []byte("ERROR")) }

func (c *complaint) verdict() error {
	if !c.isError() {
		return nil
	}
	return fit(string(c.line))
}

// fit returns a fault that a heartbeat can hold.
func fit(text string) error {
	return errors.New(strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), model.MaxCauseBytes)], "?")))
}
