package runner

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A task that ends before minSampleInterval is never sampled, and so pays nothing.
	minSampleInterval, maxSampleInterval = 20 * time.Millisecond, time.Second
	// runawayRate is the growth, in bytes a second, that should not get far past a limit.
	runawayRate = 4 << 30
	// restShare is how many times as long as a reading took we wait for the next.
	restShare = 10
	// execPause lets a child of vfork leave its parent's memory, which both show as their own.
	execPause = 10 * time.Millisecond
)

// A holder is a process, and the memory that it holds, perhaps with others.
type holder struct {
	pid   int
	bytes uint64
}

// A gauge samples the memory of a task's processes, and kills them when that is past a
// limit. It has a goroutine of its own, since a reading of a large task can take seconds.
type gauge struct {
	task     task
	limit    uint64 // 0 is none
	exceeded atomic.Bool
	quit     chan struct{}
	done     chan struct{}

	peak uint64
	// doubled is how much the last exact reading found to be counted more than once.
	doubled   uint64
	nextExact time.Time
}

func startGauge(t task, limit uint64) *gauge {
	g := &gauge{task: t, limit: limit, quit: make(chan struct{}), done: make(chan struct{})}
	go g.run()
	return g
}

// stop returns the most that was seen. Once it has, the gauge kills nothing.
func (g *gauge) stop() uint64 {
	close(g.quit)
	<-g.done
	return g.peak
}

func (g *gauge) run() {
	defer close(g.done)
	for {
		began := time.Now()
		holders := listHolders(g.task.pid)
		rest := restShare * time.Since(began)
		certain, likely := g.measure(holders)
		if g.peak = max(g.peak, certain); g.isPast(certain) {
			g.exceeded.Store(true)
			signalTree(g.task.pid, unix.SIGKILL)
			return
		}

		interval := time.Since(g.task.started) / 4
		if g.limit > 0 {
			room := float64(g.limit - min(likely, g.limit))
			interval = min(interval, time.Duration(room/runawayRate*float64(time.Second)))
		}
		if !g.sleep(min(max(interval, rest, minSampleInterval), maxSampleInterval)) {
			return
		}
	}
}

func (g *gauge) isPast(bytes uint64) bool { return g.limit > 0 && bytes > g.limit }

// sleep reports whether the gauge is to go on.
func (g *gauge) sleep(d time.Duration) bool {
	select {
	case <-g.quit:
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
func (g *gauge) measure(holders []holder) (certain, likely uint64) {
	var sum, largest uint64
	for _, h := range holders {
		sum, largest = sum+h.bytes, max(largest, h.bytes)
	}
	likely = max(largest, sum-min(g.doubled, sum))
	mayBePeak := sum > g.peak && sum-largest > sum/32
	due := time.Now().After(g.nextExact) && (mayBePeak || g.isPast(sum))
	if g.isPast(largest) || !due && !g.isPast(likely) {
		return largest, likely
	}

	exact := g.readExactly(holders)
	if g.isPast(exact) {
		// A reading is no snapshot: the shares of a page grow as those who held it exit.
		exact = min(exact, g.readExactly(listHolders(g.task.pid)))
	}
	certain = max(largest, exact)
	g.doubled = sum - min(certain, sum)
	return certain, certain
}

func (g *gauge) readExactly(holders []holder) (total uint64) {
	if !g.sleep(execPause) {
		return 0
	}
	began := time.Now()
	for _, h := range holders {
		total += shareOf(h)
	}
	g.nextExact = time.Now().Add(restShare * time.Since(began))
	return total
}

// A peakFilter tells which of the peaks that the kernel gives with a child's end are the
// child's own. That of a child of vfork starts from the runner's.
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
