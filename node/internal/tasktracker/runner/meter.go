package runner

import (
	"os"
	"time"

	"github.com/drover/drover/node/internal/tasktracker/cgroup"
)

// A cgroupMeter reads what each command has used from its cgroup. Very short commands take turns in one
// cgroup, so it remembers what the earlier ones used.
type cgroupMeter struct {
	cgroup.Attempt          // empty without cgroups
	dir            *os.File // nil without cgroups
	// hasPeak says that the kernel keeps the peak memory, so that there is no need to sample it.
	hasPeak bool

	cpuTime time.Duration
	peak    uint64
}

// use makes a cgroup that of the next command.
func (m *cgroupMeter) use(attempt cgroup.Attempt) error {
	if attempt == m.Attempt {
		return nil
	}
	dir, err := os.Open(string(attempt))
	if err != nil {
		return err
	}
	m.dir.Close()
	*m = cgroupMeter{Attempt: attempt, dir: dir, hasPeak: attempt.KeepsPeak()}
	return nil
}

// measure replaces the runner's own figures in an Exit with the kernel's.
func (m *cgroupMeter) measure(exit *Exit, limits Limits) {
	if m.dir == nil {
		return
	}
	cpuTime, peak := m.CPUTime(), m.PeakMemory()
	exit.CPUTime, m.cpuTime = cpuTime-m.cpuTime, cpuTime
	if peak > m.peak {
		exit.PeakMemory, m.peak = peak, peak
	}
	switch {
	case exit.Status == 0 && exit.Duration < sharedCgroupTime, exit.Cancelled, exit.Exceeded != NoLimit:
	case limits.Memory > 0 && m.KilledForMemory():
		exit.Exceeded, exit.PeakMemory = MemoryLimit, max(exit.PeakMemory, limits.Memory)
	case exit.Status != 0 && m.RefusedProcess():
		exit.Exceeded = ProcessLimit
	}
}
