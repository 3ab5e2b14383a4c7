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

// outputDelay is how long to wait, after a script exits, for its children to close its stdout.
const outputDelay = time.Second

// check runs a script once, and returns its verdict within the timeout. gone is closed when all
// of its processes have ended, which may be later.
func check(ctx context.Context, script string, timeout time.Duration) (gone <-chan struct{}, verdict error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	verdicts, done := make(chan error, 1), make(chan struct{})
	go func() { // on a dead mount, even starting the script can hang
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
	var report errorLine
	cmd := exec.CommandContext(ctx, script)
	cmd.Stdout, cmd.WaitDelay = &report, outputDelay
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		verdicts <- newFault(fmt.Sprintf("cannot run its health script %.300q: %v; it must be executable, and begin with a #! line",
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

// An errorLine is the io.Writer for a script's stdout. It keeps the start of the first line
// that begins with ERROR.
type errorLine struct {
	line  []byte
	whole bool
}

func (l *errorLine) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		if l.whole {
			break
		}
		l.line = append(l.line, piece[:min(len(piece), model.MaxCauseBytes-len(l.line))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			if l.whole = l.isError(); !l.whole {
				l.line = l.line[:0]
			}
		}
	}
	return len(data), nil
}

func (l *errorLine) isError() bool { return bytes.HasPrefix(l.line, []byte("ERROR")) }

func (l *errorLine) verdict() error {
	if !l.isError() {
		return nil
	}
	return newFault(string(l.line))
}

// newFault returns text as an error that fits in a heartbeat: short, and valid UTF-8.
func newFault(text string) error {
	return errors.New(strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), model.MaxCauseBytes)], "?")))
}
