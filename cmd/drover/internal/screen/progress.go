package screen

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	eraseLine = "\r\x1b[K"
	// pipeDelay is the time that a pipe's reader, such as grep, is given to print
	// on the same terminal before the bar returns.
	pipeDelay = 10 * time.Millisecond
)

type bar struct {
	// meter only renders the line. We write it ourselves, so that it does not mix with
	// results.
	meter   *progressbar.ProgressBar
	showing bool
	over    bool
}

// Progress shows a bar below the results, if stderr is a terminal. The next
// result or message erases it. note must be ASCII.
func (s *Screen) Progress(done, total int64, note string) {
	if !s.wantsBar || done >= total {
		return
	}
	if s.stdoutIsPipe {
		time.Sleep(pipeDelay)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar.over || s.midLine || s.pipedMidLine { // the bar would wipe out that line
		return
	}
	if s.bar.meter == nil {
		s.bar.meter = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(io.Discard),
			progressbar.OptionSetTheme(progressbar.ThemeASCII),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(true),
		)
	}
	if err := s.bar.meter.Set64(done); err != nil {
		return
	}
	line := strings.TrimSpace(s.bar.meter.String()) + " " + note
	// A line that wraps cannot be erased.
	if width, _, err := term.GetSize(int(s.stderr.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(s.stderr, eraseLine+line)
	s.bar.showing = true
}

// EndProgress erases the bar for good. It may be called from any goroutine.
func (s *Screen) EndProgress() {
	if !s.wantsBar {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseBar()
	s.bar.over = true
}

func (s *Screen) eraseBar() {
	if s.bar.showing {
		fmt.Fprint(s.stderr, eraseLine)
		s.bar.showing = false
	}
}
