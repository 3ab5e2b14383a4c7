package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/drover/drover/test/harness"
)

func runLatency(b *bench) (float64, string) {
	return b.medianMS(func() *harness.Process { return b.Go("run", "--", "true") })
}

func localLatency(b *bench) (float64, string) {
	return b.medianMS(func() *harness.Process {
		return b.Spawn(exec.Command("env", "-u", "DROVER_ADDR", "-u", "DROVER_KEY", b.binary, "run", "--local", "--", "true"))
	})
}

func (b *bench) medianMS(start func() *harness.Process) (float64, string) {
	var ms []float64
	for range b.rounds {
		ms = append(ms, start().Expect(0).Took().Seconds()*1000)
	}
	return median(ms), fmt.Sprintf("ms in each round: %.0f", ms)
}

// idle watches a cluster that has run one task. It returns the largest daemon's memory.
func idle(b *bench) (float64, string) {
	const lasting = 30 * time.Second
	b.Run("run", "--", "true")
	time.Sleep(5 * time.Second) // for its record to be stored
	var before []harness.Usage
	for _, n := range b.Nodes() {
		before = append(before, harness.UsageOf(b.t, n.PID()))
	}
	const entries = "drover_entry_bytes_count"
	written := b.sum(entries)
	time.Sleep(lasting)

	var details []string
	var largest, busiest float64
	for i, n := range b.Nodes() {
		now := harness.UsageOf(b.t, n.PID())
		resident, busy := float64(now.Resident)/mebibyte, 100*(now.CPU-before[i].CPU).Seconds()/lasting.Seconds()
		largest, busiest = max(largest, resident), max(busiest, busy)
		details = append(details, fmt.Sprintf("%s %.1f MiB and %.1f%% of a core", n.Name, resident, busy))
	}
	b.also("its part of a core, busiest", busiest, target{1.5, false, "%.1f%%"})
	b.also("entries written to the log", b.sum(entries)-written, target{0, false, "%.0f"})
	return largest, strings.Join(details, ", ")
}
