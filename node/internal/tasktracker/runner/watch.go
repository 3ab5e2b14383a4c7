package runner

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/attach"
)

const (
	// When no descriptor can signal the end of a process, we poll for it at intervals that grow from the
	// first of these to the second.
	minPollInterval, maxPollInterval = time.Millisecond, 50 * time.Millisecond
	// reapInterval is how long the orphans of a running command stay zombies.
	reapInterval = time.Second
	// maxDrainReads is more reads than any pipe holds. It stops an outsider that
	// was handed the pipe from keeping the attempt alive.
	maxDrainReads = 1024
)

// What a watcher polls. A closed entry has a negative descriptor.
const (
	pollTracker = iota
	pollStdout
	pollStderr
	pollExit
	pollCount
)

// A watcher follows one task until its last process has gone.
type watcher struct {
	*server
	task   task
	fds    [pollCount]unix.PollFd
	exit   Exit
	exited bool // the main process has been reaped
	// termAt and killAt are when the task's processes get SIGTERM and SIGKILL. Each is zero until that is
	// scheduled.
	termAt, killAt time.Time
	endedAt        time.Time // when they were first to get SIGTERM
	interval       time.Duration
	stdout         *stdoutCopy // nil unless it is to be staged
	leftovers      leftovers

	limits Limits
	// When the time is up, when the warning is due, and when sampling begins. Each is zero if it is not to come.
	deadline, warnAt, sampleAt time.Time
	warned                     bool
	excused                    time.Duration // see excuseStall
	usageAt                    time.Time
	monitor                    *memoryMonitor
}

// watch relays a task's output, and returns when all its processes have gone.
func (s *server) watch(t task, c *Command, stdout *stdoutCopy, shared *attach.Shared) Exit {
	limits := c.Limits
	w := watcher{server: s, task: t, exit: Exit{Started: t.started}, interval: minPollInterval, stdout: stdout, limits: limits}
	if w.leftovers.out = c.Results; c.Out {
		w.leftovers.out = s.folders.path(&s.folders.out)
	}
	w.usageAt = t.started.Add(usageInterval)
	w.setTiming(limits.Timing)
	if s.cgroup.dir != nil {
		w.limits.Memory = 0 // the kernel holds it
	}
	if w.limits.Memory > 0 || alwaysSample && !s.cgroup.hasPeak {
		w.sampleAt = t.started.Add(minSampleInterval)
	}
	for i, fd := range [pollCount]int{-1, t.stdout, t.stderr, openExitFD(t.pid)} {
		w.fds[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	w.obey()
	for {
		w.fds[pollTracker] = w.link.pollFD()
		poll(w.fds[:], w.untilEnforced(w.timeout()))
		w.relay()
		if w.reap() {
			break
		}
		mustEnd := (w.fds[pollTracker].Revents != 0 || w.link.socket == nil) && w.link.check()
		if w.obey(); mustEnd && !w.exit.Cancelled {
			w.exit.Cancelled, w.interval = true, minPollInterval
			w.end(w.limits.Timing.grace())
		}
		if shared.Written() != "" { // its result can no longer count
			w.end(w.limits.Timing.grace())
		}
		w.enforce()
		w.reportUsage()
		w.tendLeftovers()
		w.signal()
	}
	if w.leftovers.awaited || w.exit.Cancelled || w.exit.Exceeded == TimeLimit {
		w.exit.Duration = time.Since(t.started)
		w.link.sendWait("")
	}
	w.finishMeasuring()
	for range maxDrainReads {
		if !poll(w.fds[pollStdout:pollExit], 0) {
			break
		}
		w.relay()
	}
	w.close(pollStdout)
	w.close(pollStderr)
	return w.exit
}

func (w *watcher) timeout() time.Duration {
	if w.fds[pollExit].Fd >= 0 && w.killAt.IsZero() {
		return reapInterval
	}
	interval := w.interval
	w.interval = min(2*interval, maxPollInterval)
	return interval
}

// relay passes on one read from each pipe that the last poll found ready.
func (w *watcher) relay() {
	if !w.deadline.IsZero() {
		defer w.excuseStall(time.Now())
	}
	if data := w.read(pollStdout); len(data) > 0 {
		w.link.send(model.Stream_STDOUT, data)
		if w.stdout != nil {
			w.stdout.write(data)
		}
	}
	if data := w.read(pollStderr); len(data) > 0 {
		w.link.send(model.Stream_STDERR, data)
	}
}

func (w *watcher) read(i int) []byte {
	if w.fds[i].Revents == 0 {
		return nil
	}
	n, err := unix.Read(int(w.fds[i].Fd), w.buffer)
	if n > 0 {
		return w.buffer[:n]
	}
	if !errors.Is(err, unix.EINTR) {
		w.close(i)
		w.interval = minPollInterval // the task is probably exiting
	}
	return nil
}

func (w *watcher) close(i int) {
	if w.fds[i].Fd >= 0 {
		unix.Close(int(w.fds[i].Fd))
		w.fds[i] = unix.PollFd{Fd: -1}
	}
}

// reap collects the children that have ended, and reports whether the whole
// tree has.
func (w *watcher) reap() bool {
	for {
		var status syscall.WaitStatus
		var usage syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, &usage)
		if pid > 0 {
			w.exit.PeakMemory = max(w.exit.PeakMemory, w.peaks.own(uint64(usage.Maxrss)*maxrssUnit))
			w.exit.CPUTime += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		switch {
		case errors.Is(err, syscall.ECHILD):
			return !hasStrays(w.task.pid)
		case pid <= 0:
			return false
		case pid == w.task.pid && !w.exited && !status.Stopped():
			w.exited, w.interval = true, minPollInterval
			w.exit.Status, w.exit.Duration = status, time.Since(w.task.started)
			w.close(pollExit)
			w.leftovers.begin()
		}
	}
}

// end begins to end the whole tree, unless that is under way.
func (w *watcher) end(grace time.Duration) {
	if w.killAt.IsZero() {
		w.endedAt = time.Now()
		w.termAt, w.killAt = w.endedAt, w.endedAt.Add(grace)
	}
}

// signal sends what is due: SIGTERM once, and SIGKILL for as long as it takes.
func (w *watcher) signal() {
	due := func(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
	switch {
	case w.link.abandoned || due(w.killAt):
		if w.cgroup.dir == nil || w.cgroup.Kill() != nil {
			signalTree(w.task.pid, unix.SIGKILL)
		}
	case due(w.termAt):
		w.termAt, w.interval = time.Time{}, minPollInterval
		// A stopped process would not see SIGTERM.
		signalTree(w.task.pid, unix.SIGTERM, unix.SIGCONT)
	}
}
