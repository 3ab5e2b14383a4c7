package follow

import (
	"bytes"
	"crypto/sha256"
	"hash"

	"github.com/drover/drover/cmd/drover/internal/screen"
)

// An AttemptWriter passes on a task's stdout as it comes, and keeps two attempts' bytes from being mixed when
// the task starts over. A file is cut back to where the earlier attempt began. Where that cannot be done, as
// in a pipe, the new attempt goes on from where the earlier one stopped if it has printed the same up to
// there, and is otherwise withheld. A terminal shows both.
type AttemptWriter struct {
	screen *screen.Screen
	mark   *screen.Mark

	// passed is the hash of the size bytes that the reader has been given.
	passed hash.Hash
	size   uint64
	// The current attempt has yet to repeat the last unmatched of those. repeated is the hash of its bytes so far.
	repeated  hash.Hash
	unmatched uint64
	// differs is set once the current attempt is known not to begin with what was passed.
	differs bool
}

// NewAttemptWriter returns one that writes to a screen's stdout.
func NewAttemptWriter(s *screen.Screen) *AttemptWriter {
	return &AttemptWriter{screen: s, passed: sha256.New(), repeated: sha256.New()}
}

// Write takes the next bytes of the current attempt.
func (w *AttemptWriter) Write(p []byte) (int, error) {
	if w.screen.StdoutIsDevice() {
		return w.screen.Stdout().Write(p)
	}
	fresh := p
	if w.unmatched > 0 {
		n := min(w.unmatched, uint64(len(p)))
		w.repeated.Write(p[:n])
		fresh, w.unmatched = p[n:], w.unmatched-n
		if w.differs = w.unmatched == 0 && !bytes.Equal(w.repeated.Sum(nil), w.passed.Sum(nil)); w.differs {
			w.screen.Say("this attempt's stdout differs from what has been passed on already, so it is left out")
		}
	}
	if w.differs || len(fresh) == 0 {
		return len(p), nil
	}
	if w.size == 0 {
		w.mark = w.screen.Mark()
	}
	w.passed.Write(fresh)
	w.size += uint64(len(fresh))
	if _, err := w.screen.Stdout().Write(fresh); err != nil {
		return 0, err
	}
	return len(p), nil
}

// startOver prepares for the next attempt.
func (w *AttemptWriter) startOver() {
	if w.size > 0 && w.screen.CutBack(w.mark) {
		w.passed.Reset()
		w.size = 0
	}
	w.repeated.Reset()
	w.unmatched, w.differs = w.size, false
}

// Stale reports whether the reader has an earlier attempt's bytes in place of the current one's.
func (w *AttemptWriter) Stale() bool { return w.differs || w.unmatched > 0 }
