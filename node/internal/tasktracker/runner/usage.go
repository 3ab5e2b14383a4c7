package runner

import (
	"encoding/binary"
	"time"
)

// usageInterval is how often a runner tells what its command has used.
const usageInterval = time.Second

// Usage is what all processes of a running command use.
type Usage struct {
	CPUTime time.Duration
	// In bytes: what they hold now, and the most that they have held.
	Memory, PeakMemory uint64
}

// reportUsage measures the task and tells the tracker, if it is time to.
func (w *watcher) reportUsage() {
	if time.Now().Before(w.usageAt) {
		return
	}
	var u Usage
	if w.monitor != nil {
		u.Memory, u.PeakMemory = w.monitor.current.Load(), w.monitor.peak.Load()
	}
	if w.cgroup.dir != nil {
		u.CPUTime, u.Memory, u.PeakMemory = w.cgroup.CPUTime()-w.cgroup.cpuTime, w.cgroup.Memory(), max(u.PeakMemory, w.cgroup.PeakMemory())
	} else {
		u.CPUTime = w.exit.CPUTime + cpuTimeOfTree(w.task.pid)
	}
	u.PeakMemory = max(u.PeakMemory, u.Memory, w.exit.PeakMemory)
	data, _ := binary.Append(nil, binary.BigEndian, u) // it has a fixed size
	w.link.offer(frame{kind: frameUsage, data: data})
	w.usageAt = time.Now().Add(usageInterval)
}
