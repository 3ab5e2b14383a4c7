package runner

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A task that ends before minSampleInterval is never sampled, and so pays nothing.
	minSampleInterval, maxSampleInterval = 20 * time.Millisecond, time.Second
	// fastestGrowth is how fast a task can allocate, in bytes a second. The nearer a task is to its limit,
	// the more often it is sampled, so that even such growth does not get far past it.
	fastestGrowth = 4 << 30
	// pauseFactor keeps sampling cheap: after a reading, we wait so many times as long as it took.
	pauseFactor = 10
	// execPause gives a child of vfork time to exec. Until it does, it and its parent both show the same
	// memory as their own.
	execPause = 10 * time.Millisecond
)

// A processMemory is how much memory one process maps. Some of that may be shared with others.
type processMemory struct {
	pid   int
	bytes uint64
}

// A memoryMonitor samples the memory of a task's processes, and kills them when that is past a limit. It
// has a goroutine of its own, since a reading of a large task can take seconds.
type memoryMonitor struct {
	task     task
	limit    uint64 // 0 is none
	exceeded atomic.Bool
	quit     chan struct{}
	done     chan struct{}

	current, peak atomic.Uint64
	// overcount is by how much the sum over the processes exceeded the last exact reading, because they
	// share pages.
	overcount uint64
	nextExact time.Time
}

func startMemoryMonitor(t task, limit uint64) *memoryMonitor {
	m := &memoryMonitor{task: t, limit: limit, quit: make(chan struct{}), done: make(chan struct{})}
	go m.run()
	return m
}

// stop ends the monitor, and returns the peak that it saw. After it returns, the monitor kills nothing.
func (m *memoryMonitor) stop() uint64 {
	close(m.quit)
	<-m.done
	return m.peak.Load()
}

func (m *memoryMonitor) run() {
	defer close(m.done)
	for {
		began := time.Now()
		processes := listProcesses(m.task.pid)
		pause := pauseFactor * time.Since(began)
		certain, likely := m.measure(processes)
		m.current.Store(likely)
		if m.peak.Store(max(m.peak.Load(), certain)); m.isPast(certain) {
			m.exceeded.Store(true)
			signalTree(m.task.pid, unix.SIGKILL)
			return
		}

		interval := time.Since(m.task.started) / 4
		if m.limit > 0 {
			room := float64(m.limit - min(likely, m.limit))
			interval = min(interval, time.Duration(room/fastestGrowth*float64(time.Second)))
		}
		if !m.sleep(min(max(interval, pause, minSampleInterval), maxSampleInterval)) {
			return
		}
	}
}

func (m *memoryMonitor) isPast(bytes uint64) bool { return m.limit > 0 && bytes > m.limit }

// sleep waits for d, and returns false if the monitor is stopped first.
func (m *memoryMonitor) sleep(d time.Duration) bool {
	select {
	case <-m.quit:
		return false
	case <-time.After(d):
		return true
	}
}

// measure returns how much the processes hold for certain, and how much is likely.
//
// The truth lies between the largest of them and their sum, in which a page that forked
// workers share counts once for each. An exact reading walks all their page tables, so it
// is taken only when it may matter.
func (m *memoryMonitor) measure(processes []processMemory) (certain, likely uint64) {
	var sum, largest uint64
	for _, h := range processes {
		sum, largest = sum+h.bytes, max(largest, h.bytes)
	}
	likely = max(largest, sum-min(m.overcount, sum))
	mayBePeak := sum > m.peak.Load() && sum-largest > sum/32
	due := time.Now().After(m.nextExact) && (mayBePeak || m.isPast(sum))
	if m.isPast(largest) || !due && !m.isPast(likely) {
		return largest, likely
	}

	exact := m.readExactly(processes)
	if m.isPast(exact) {
		// A reading is no snapshot: the shares of a page grow as those who held it exit.
		exact = min(exact, m.readExactly(listProcesses(m.task.pid)))
	}
	certain = max(largest, exact)
	m.overcount = sum - min(certain, sum)
	return certain, certain
}

func (m *memoryMonitor) readExactly(processes []processMemory) (total uint64) {
	if !m.sleep(execPause) {
		return 0
	}
	began := time.Now()
	for _, h := range processes {
		total += shareOf(h)
	}
	m.nextExact = time.Now().Add(pauseFactor * time.Since(began))
	return total
}

// A peakFilter corrects the peak memory that wait4 reports. A child of vfork starts with the runner's own
// peak, so only a figure above that can be the child's.
type peakFilter struct{ floor uint64 }

// own returns 0 for a peak that may be the runner's.
func (f *peakFilter) own(peak uint64) uint64 {
	if peak > f.floor {
		inherited := inheritedPeak()
		f.floor = inherited + inherited/8 // the kernel counts both only roughly
	}
	if peak > f.floor {
		return peak
	}
	return 0
}
