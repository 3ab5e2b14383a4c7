//go:build !linux

package runner

import (
	"fmt"
	"os/exec"
	"strings"
)

// Without /proc, it is ps that tells what a task holds: the resident memory of its group.

const (
	maxrssUnit   = 1
	alwaysSample = false
)

func listProcesses(mainPID int) (processes []processMemory) {
	// The watcher may reap ps before we do, so an error means nothing.
	table, _ := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "pgid=", "-o", "rss=").Output()
	for line := range strings.Lines(string(table)) {
		var pid, group int
		var kilobytes uint64
		if _, err := fmt.Sscan(line, &pid, &group, &kilobytes); err == nil && group == mainPID {
			processes = append(processes, processMemory{pid, kilobytes << 10})
		}
	}
	return processes
}

func shareOf(h processMemory) uint64 { return h.bytes }

func inheritedPeak() uint64 { return 0 }
