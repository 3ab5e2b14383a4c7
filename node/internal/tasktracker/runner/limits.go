package runner

import "time"

// enforce checks a task against its limits, and starts to sample its memory once it has run for a while.
func (w *watcher) enforce() {
	now := time.Now()
	if !w.sampleAt.IsZero() && !now.Before(w.sampleAt) {
		w.sampleAt, w.monitor = time.Time{}, startMemoryMonitor(w.task, w.limits.Memory)
	}
	if w.monitor != nil && w.monitor.exceeded.Load() {
		// The monitor has killed the processes that it saw, but they may have forked meanwhile.
		w.exceed(MemoryLimit)
		w.termAt, w.killAt = time.Time{}, now
	}
	if !w.deadline.IsZero() && !now.Before(w.deadline) {
		w.deadline, w.interval = time.Time{}, minPollInterval
		if !w.exited || w.leftovers.awaited && w.killAt.IsZero() {
			w.exceed(TimeLimit)
			w.end()
		}
	}
}

// excuseStall puts off the deadline if output could not be passed on for long, as when the tracker is
// frozen. The task may have been kept waiting meanwhile.
func (w *watcher) excuseStall(began time.Time) {
	if stall := time.Since(began); stall > time.Second {
		w.deadline = w.deadline.Add(stall)
	}
}

// exceed records a limit as the reason for a task's end, unless it has one already.
func (w *watcher) exceed(limit Limit) {
	if !w.exit.Cancelled && w.exit.Exceeded == NoLimit {
		w.exit.Exceeded = limit
	}
}

// untilEnforced shortens a wait, so that neither enforce nor the end of the wait for a tracker is late.
func (w *watcher) untilEnforced(wait time.Duration) time.Duration {
	times := [3]time.Time{w.sampleAt, w.deadline}
	if !w.link.abandoned {
		times[2] = w.link.giveUpAt
	}
	for _, at := range times {
		if !at.IsZero() {
			wait = min(wait, max(time.Until(at), 0)+time.Millisecond) // poll rounds down
		}
	}
	return wait
}

// finishMeasuring stops the memory monitor, after the task's last process has ended.
func (w *watcher) finishMeasuring() {
	if w.monitor == nil {
		return
	}
	w.exit.PeakMemory = max(w.exit.PeakMemory, w.monitor.stop())
	if w.monitor.exceeded.Load() {
		w.exceed(MemoryLimit)
	}
}
