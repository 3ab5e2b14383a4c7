package screen

import (
	"io"
	"os"
)

// A Mark is a place in the file to which stdout goes.
type Mark struct {
	// size is the file's, and written is how much the screen had written to it.
	size, written int64
}

// StdoutIsDevice reports whether the results go to a terminal or the like of /dev/null, which keep nothing.
func (s *Screen) StdoutIsDevice() bool { return s.stdoutIsDevice }

// Mark returns the end of the results that have been sent on, or nil if stdout is not a regular file.
func (s *Screen) Mark() *Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := s.stdout.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return &Mark{info.Size(), s.written}
}

// CutBack removes from stdout's file what the screen has written since a mark, stderr included if that goes to
// the same file. It reports whether it could. It leaves the file alone if the mark is nil, or if another
// process has written to it meanwhile, as with `>>`.
func (s *Screen) CutBack(m *Mark) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := s.stdout.Stat()
	if m == nil || err != nil || info.Size()-m.size != s.written-m.written || s.stdout.Truncate(m.size) != nil {
		return false
	}
	if s.sharesFile {
		s.midLine = false
	}
	_, err = s.stdout.Seek(m.size, io.SeekStart)
	return err == nil
}

// count adds to s.written the bytes that have just been written to stdout or stderr. s.mu must be held.
func (s *Screen) count(to *os.File, n int) {
	if to == s.stdout || s.sharesFile {
		s.written += int64(n)
	}
}
