package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/test/disk"
	"github.com/drover/drover/test/harness"
)

// slowDiskFailover times elections with 100 ms, and then 1 s, added to every fsync.
func slowDiskFailover(b *bench) (float64, string) {
	if err := disk.CheckSyncs(); err != nil {
		return math.NaN(), fmt.Sprint("not measured, since no disk can be slowed down: ", err)
	}
	syncs := disk.NewSyncs(b.t)
	for _, n := range b.Jobtrackers {
		n.Launcher = syncs.Launcher
	}
	var slow, slower []float64
	for range b.rounds {
		slow = append(slow, b.timeSlowElection(syncs, 100*time.Millisecond))
		slower = append(slower, b.timeSlowElection(syncs, time.Second))
	}
	b.also("the same at 1 s an fsync", slices.Max(slower), target{30, false, "%.1f s"})
	return slices.Max(slow), fmt.Sprintf("seconds in each round: %.1f at 100 ms, and %.1f at 1 s", slow, slower)
}

// timeSlowElection returns the seconds from the leader's death until the status names
// another, or infinity if it has not in a minute. The jobtrackers are restarted first,
// and their disks slow down only at the kill, so that they have had no time to adapt.
func (b *bench) timeSlowElection(syncs *disk.Syncs, delay time.Duration) float64 {
	harness.Kill(b.Jobtrackers...)
	b.StartAll()
	admin, leader := b.Client(), b.Leader()

	syncs.SetDelay(delay)
	killed := time.Now()
	harness.Kill(leader)
	seconds := math.Inf(1)
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if status, _ := admin.Status(ctx); status.GetLeader() != "" && status.Leader != leader.Name {
			seconds = time.Since(killed).Seconds()
			break
		}
	}

	syncs.SetDelay(0)
	b.StartAll()
	return seconds
}
