package runner

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// obey carries out the instructions that have come.
func (w *watcher) obey() {
	for _, i := range w.link.takeInstructions() {
		if i.Timing != nil {
			w.setTiming(*i.Timing)
		}
		for _, name := range i.Signals {
			w.notify(name)
		}
	}
}

// setTiming sets the deadline and the warning. A task that has been warned is warned again only if the new
// warning is still to come. A grace that has begun can only be shortened.
func (w *watcher) setTiming(t Timing) {
	w.limits.Timing, w.deadline, w.warnAt = t, time.Time{}, time.Time{}
	if sooner := w.endedAt.Add(t.grace()); !w.endedAt.IsZero() && sooner.Before(w.killAt) {
		w.killAt = sooner
	}
	if t.Limit == 0 {
		return
	}
	w.deadline = w.task.started.Add(t.Limit + w.excused)
	if at := w.deadline.Add(-t.WarnBefore); t.WarnSignal != "" && (!w.warned || at.After(time.Now())) {
		w.warnAt = at
	}
}

// notify sends a signal as model.ParseSignal returns it. With no target, a shell that only waits for the real
// program survives a signal which is meant for that.
func (w *watcher) notify(text string) {
	name, target, _ := strings.Cut(text, ":")
	signal := unix.SignalNum("SIG" + name)
	var pids []int
	switch {
	case signal == 0, target == model.MainProcess && w.exited:
	case target == model.MainProcess:
		pids = []int{w.task.pid}
	case target == model.AllProcesses, target == "" && signal == unix.SIGCONT:
		signalTree(w.task.pid, signal)
	case target != "":
		pids = processesNamed(target)
	default:
		if pids = handlersOf(signal); len(pids) == 0 {
			signalTree(w.task.pid, signal)
		}
	}
	for _, pid := range pids {
		_ = unix.Kill(pid, signal) // it may have gone already
	}
}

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
	if !w.warnAt.IsZero() && !now.Before(w.warnAt) {
		if w.warnAt, w.warned = (time.Time{}), true; w.killAt.IsZero() && now.Before(w.deadline) {
			w.notify(w.limits.Timing.WarnSignal)
		}
	}
	if !w.deadline.IsZero() && !now.Before(w.deadline) {
		w.deadline, w.interval = time.Time{}, minPollInterval
		if !w.exited || w.leftovers.awaited && w.killAt.IsZero() {
			w.exceed(TimeLimit)
			w.end(w.limits.Timing.grace())
			w.link.sendWait("its processes to end, since they got SIGTERM at its --time-limit")
		}
	}
}

// excuseStall puts off the deadline if output could not be passed on for long, as when the tracker is
// frozen. The task may have been kept waiting meanwhile.
func (w *watcher) excuseStall(began time.Time) {
	if stall := time.Since(began); stall > time.Second {
		w.excused += stall
		w.setTiming(w.limits.Timing)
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
	times := [5]time.Time{w.sampleAt, w.deadline, w.warnAt, w.usageAt}
	if !w.link.abandoned {
		times[4] = w.link.giveUpAt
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
