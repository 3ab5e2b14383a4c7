// Package screen puts results, messages and a progress bar on stdout and stderr
// so that none garbles another.
//
// Results are buffered, so the caller must call Flush. Messages and tables are escaped, so
// they may hold users' text. Only a terminal gets escape codes.
package screen

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/term"
)

const bufferSize = 64 << 10

// A Screen is a process's stdout and stderr. Say and Stderr may be used from any
// goroutine, and the rest from one at a time.
type Screen struct {
	results *bufio.Writer
	stdout  *os.File
	stderr  *os.File

	stdoutIsTerminal bool
	stdoutIsPipe     bool
	stdoutIsDevice   bool
	sharesFile       bool // stdout and stderr go to the same place, as with 2>&1
	wantsBar         bool
	heading          func() string

	mu sync.Mutex // guards what follows, and writes to the terminal
	// midLine is set while the last output on the terminal did not end its line.
	midLine bool
	// pipedMidLine is the same for output to a pipe, whose reader may print it on the
	// terminal.
	pipedMidLine bool
	bar          bar
	// written is how many bytes have gone to stdout's file.
	written int64
}

// New returns a screen. terminalType is the value of $TERM.
func New(stdout, stderr *os.File, terminalType string) *Screen {
	s := &Screen{
		stdout:           stdout,
		stderr:           stderr,
		stdoutIsTerminal: IsTerminal(stdout),
		wantsBar:         IsTerminal(stderr) && terminalType != "dumb",
		heading:          func() string { return "drover: " },
	}
	if info, err := stdout.Stat(); err == nil {
		s.stdoutIsPipe = info.Mode()&fs.ModeNamedPipe != 0
		s.stdoutIsDevice = info.Mode()&fs.ModeCharDevice != 0
		other, err := stderr.Stat()
		s.sharesFile = err == nil && os.SameFile(info, other)
	}
	s.results = bufio.NewWriterSize(writerFunc(s.writeStdout), bufferSize)
	return s
}

// IsTerminal reports whether a person is at the other end of f.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// StdoutIsTerminal reports whether the results go to a person.
func (s *Screen) StdoutIsTerminal() bool { return s.stdoutIsTerminal }

// Write adds results, byte for byte.
func (s *Screen) Write(p []byte) (int, error) { return s.results.Write(p) }

// Flush sends the results on. It reports any error in writing them so far.
func (s *Screen) Flush() error { return s.results.Flush() }

// Err reports any error in writing the results that have been sent on.
func (s *Screen) Err() error {
	_, err := s.results.Write(nil)
	return err
}

// Stdout returns a writer of results that holds nothing back.
func (s *Screen) Stdout() io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		n, _ := s.Write(p) // Flush repeats the error
		return n, s.Flush()
	})
}

// Stderr returns a writer that relays a task's stderr, byte for byte.
func (s *Screen) Stderr() io.Writer {
	return writerFunc(func(p []byte) (int, error) { return s.writeShown(s.stderr, p) })
}

// SetPrefix changes how messages begin. Call it before other goroutines use the screen.
func (s *Screen) SetPrefix(heading func() string) { s.heading = heading }

// Say writes a message, which may have several lines.
func (s *Screen) Say(format string, args ...any) {
	message := s.heading() + EscapeLines(fmt.Sprintf(format, args...)) + "\n"

	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseBar()
	if s.midLine {
		message, s.midLine = "\n"+message, false
	}
	n, _ := fmt.Fprint(s.stderr, message) // there is nowhere to report an error
	s.count(s.stderr, n)
}

func (s *Screen) writeStdout(p []byte) (int, error) {
	if s.stdoutIsTerminal {
		return s.writeShown(s.stdout, p)
	}
	if s.stdoutIsPipe {
		s.mu.Lock()
		s.eraseBar()
		s.pipedMidLine = endsMidLine(p)
		s.mu.Unlock()
	}
	// Without the lock, so that a reader who has stopped holds up no message.
	n, err := s.stdout.Write(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(s.stdout, n)
	return n, err
}

// writeShown writes to a file that shares the terminal with the messages and the progress bar.
func (s *Screen) writeShown(f *os.File, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseBar()
	s.midLine = endsMidLine(p)
	n, err := f.Write(p)
	s.count(f, n)
	return n, err
}

func endsMidLine(p []byte) bool { return len(p) > 0 && p[len(p)-1] != '\n' }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
