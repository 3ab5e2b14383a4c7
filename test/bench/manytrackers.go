package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/test/harness"
)

// manyTrackers has ten thousand trackers hold ten attempts each: for two minutes, and then for more than
// the grace after the leader is killed. It returns how many were given up before the kill.
// After it, the loss of any is a wrong result.
func manyTrackers(b *bench) (float64, string) {
	const grace, steady = 30 * time.Second, 2 * time.Minute
	trackers := b.scaled(10_000)
	b.simulate(trackers, "-hold", "-slots", "10")
	term, began := b.Status().Term, time.Now()
	job := b.Submit("--array", fmt.Sprint("1-", 10*trackers), "--", "true")
	b.waitWhileRising(10*trackers, b.gauge("drover_tasks_running"))
	launching := time.Since(began)

	cpu, beats := b.sum(cpuMetric), b.sum("drover_heartbeats")
	time.Sleep(steady)
	cpu, beats = b.sum(cpuMetric)-cpu, b.sum("drover_heartbeats")-beats
	resident := b.metric(b.Leader().Metrics(), rssMetric) / mebibyte
	b.spent(cpu)
	expired := len(b.Events("tracker_lost"))
	launched := b.Counters(job)["Attempts"]["Launched"]

	elections := b.Status().Term - term
	harness.Kill(b.Leader())
	time.Sleep(2 * grace)
	b.StartAll()
	if running, again := b.Job(job).Tasks.Running, b.Counters(job)["Attempts"]["Launched"]-launched; running != 10*trackers || again > 0 {
		b.t.Fatalf("after the leader's death %d tasks run, and %d have started again", running, again)
	}
	// A tracker is busy until the leader has heard otherwise from it.
	b.Run("job", "kill", job)
	b.waitWhileRising(trackers, func() int {
		return len(slices.DeleteFunc(b.ListTrackers(), func(t harness.Tracker) bool { return t.Busy }))
	})
	if lost := b.Events("tracker_lost"); len(lost) > expired {
		b.t.Fatalf("%d trackers were given up after the leader's death", len(lost)-expired)
	}
	b.also("elections, of which one follows the kill", float64(b.Status().Term-term), target{1, false, "%.0f"})
	return float64(expired), fmt.Sprintf("%d trackers, and %d attempts launched in %.0f s; %.0f heartbeats a second, at %.0f µs of the jobtrackers' CPU each; "+
		"the leader had %.0f MiB resident, and there were %d elections before its death and %d after",
		trackers, launched, launching.Seconds(), beats/steady.Seconds(), cpu*1e6/beats, resident, elections, b.Status().Term-term-elections)
}
