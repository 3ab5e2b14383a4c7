package runner

import "time"

// enforce holds a task to its limits, and starts to sample one that has lasted.
func (w *watcher) enforce() {
	now := time.Now()
	if !w.sampleAt.IsZero() && !now.Before(w.sampleAt) {
		w.sampleAt, w.gauge = time.Time{}, startGauge(w.task, w.limits.Memory)
	}
	if w.gauge != nil && w.gauge.exceeded.Load() {
		// The gauge has killed those that it saw, but they may have forked meanwhile.
		w.exceed(MemoryLimit)
		w.termAt, w.killAt = time.Time{}, now
	}
	if !w.deadline.IsZero() && !now.Before(w.deadline) {
		w.deadline, w.nap = time.Time{}, minNap
		if !w.exited {
			w.exceed(TimeLimit)
			w.endAfter(0)
		}
	}
}

// exceed records a limit as the reason for a task's end, unless it has one already.
func (w *watcher) exceed(limit Limit) {
	if !w.exit.Cancelled && w.exit.Exceeded == NoLimit {
		w.exit.Exceeded = limit
	}
}

// untilEnforced shortens a wait, so that enforce is not late.
func (w *watcher) untilEnforced(wait time.Duration) time.Duration {
	for _, at := range []time.Time{w.sampleAt, w.deadline} {
		if !at.IsZero() {
			wait = min(wait, max(time.Until(at), 0)+time.Millisecond) // poll rounds down
		}
	}
	return wait
}

// finishMeasuring follows the end of a task's last process.
func (w *watcher) finishMeasuring() {
	if w.gauge == nil {
		return
	}
	w.exit.PeakMemory = max(w.exit.PeakMemory, w.gauge.stop())
	if w.gauge.exceeded.Load() {
		w.exceed(MemoryLimit)
	}
}
