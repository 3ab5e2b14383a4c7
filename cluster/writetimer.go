package cluster

import (
	"slices"
	"sync"
	"time"
)

// writeMemory is how long a write tells of a disk's speed. An idle cluster writes nothing.
const writeMemory = time.Minute

// stuckDiskTimeout is how much longer than usual a write must take for the disk to count as stuck.
const stuckDiskTimeout = 3 * time.Second

// A writeTimer knows how long a disk takes over a write. It is safe for concurrent use.
type writeTimer struct {
	mu sync.Mutex
	// recent holds the times that the last writes took, the newest last.
	recent [3]time.Duration
	// progress is when a write last ended, or began on an idle disk.
	progress time.Time
	underWay int
}

// begin notes the start of a write, and returns how to note its end.
func (w *writeTimer) begin() (end func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	began := time.Now()
	if w.underWay++; w.underWay == 1 {
		w.progress = began
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.underWay--
		w.progress = time.Now()
		w.recent = [3]time.Duration{w.recent[1], w.recent[2], w.progress.Sub(began)}
	}
}

// waiting reports whether a write is under way, and for how long none has ended.
func (w *writeTimer) waiting() (time.Duration, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.underWay == 0 {
		return 0, false
	}
	return time.Since(w.progress), true
}

// recently returns the shortest and the longest of the last writes, or zeros if those are long past.
func (w *writeTimer) recently() (shortest, longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.progress) > writeMemory {
		return 0, 0
	}
	return slices.Min(w.recent[:]), slices.Max(w.recent[:])
}

// latency is what a write takes at present. One slow write among fast ones does not count,
// unless the disk is still stuck in it after a second.
func (w *writeTimer) latency() time.Duration {
	shortest, _ := w.recently()
	if stuck, _ := w.waiting(); stuck > time.Second {
		return max(stuck, shortest)
	}
	return shortest
}

// usual is how long a write may well take, to judge by the last ones. One that was stuck counts for no
// more than stuckDiskTimeout, unless all took longer.
func (w *writeTimer) usual() time.Duration {
	shortest, longest := w.recently()
	return max(shortest, min(longest, stuckDiskTimeout))
}

// isStuck reports whether a write has been under way for far longer than the last ones took.
// So a disk that is always slow does not count as stuck.
func (w *writeTimer) isStuck() bool {
	waited, _ := w.waiting()
	return waited > stuckDiskTimeout+3*w.usual()
}
