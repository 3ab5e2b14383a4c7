package cli_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// testTerminal runs three tasks on a terminal. The last waits for the file
// "gate", which keeps the progress bar up for as long as the test likes.
func testTerminal(t *testing.T, drover string) {
	t.Run("the bar gives way to the results", func(t *testing.T) {
		term := runOnTerminal(t, drover)
		term.await("result 2", "(2/3)")
		if err := os.WriteFile(filepath.Join(term.cmd.Dir, "gate"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		code, lines := term.finish()
		if want := []string{"result 1", "result 2", "result 3", ""}; code != 0 || !slices.Equal(lines, want) {
			t.Errorf("exit code %d, and the terminal shows %q; want %q", code, lines, want)
		}
	})

	t.Run("Ctrl-C kills the job", func(t *testing.T) {
		term := runOnTerminal(t, drover)
		term.await("result 2", "(2/3)")
		if _, err := term.display.WriteString("\x03"); err != nil {
			t.Fatal(err)
		}
		code, lines := term.finish()
		last := lines[max(0, len(lines)-2)]
		if code != 3 || !strings.HasPrefix(last, "drover: interrupted") || !strings.HasSuffix(last, "was killed") {
			t.Errorf("exit code %d, and the terminal shows %q", code, lines)
		}
	})

	t.Run("user add refuses before it looks for a cluster", func(t *testing.T) {
		code, lines := onTerminal(t, drover, "user", "add", "ann").finish()
		if code != 2 || !strings.HasSuffix(lines[0], "no user was added; repeat this with > ann.key") {
			t.Errorf("exit code %d, and the terminal shows %q", code, lines)
		}
	})
}

type terminal struct {
	t        *testing.T
	cmd      *exec.Cmd
	display  *os.File
	received bytes.Buffer
}

func runOnTerminal(t *testing.T, drover string) *terminal {
	return onTerminal(t, drover, "run", "--local", "--array", "1-3", "--shell", "--",
		"while [ {} = 3 ] && [ ! -e gate ]; do sleep 0.05; done; echo result {}")
}

func onTerminal(t *testing.T, drover string, args ...string) *terminal {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, drover, args...)
	cmd.Dir = t.TempDir()
	// With none of the caller's own variables, it cannot find the caller's cluster.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm", "TMPDIR=" + t.TempDir()}
	display, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { display.Close() })
	return &terminal{t: t, cmd: cmd, display: display}
}

func (term *terminal) await(texts ...string) {
	term.t.Helper()
	for _, text := range texts {
		for !strings.Contains(term.received.String(), text) {
			if _, err := io.CopyN(&term.received, term.display, 1); err != nil {
				term.t.Fatalf("%q never came, only %q: %v", text, term.received.String(), err)
			}
		}
	}
}

// finish returns the exit code, and the lines that the terminal is left with.
func (term *terminal) finish() (code int, lines []string) {
	_, _ = term.received.ReadFrom(term.display) // Linux reports the end as an error
	_ = term.cmd.Wait()                         // the code tells
	for line := range strings.SplitSeq(term.received.String(), "\r\n") {
		rewrites := strings.Split(line, "\r\x1b[K")
		lines = append(lines, rewrites[len(rewrites)-1])
	}
	return term.cmd.ProcessState.ExitCode(), lines
}
