// Package report tells what a run did, and what its clients saw of it.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/test/chaos/evidence"
)

// A stall is the time that one client went without an answer: one call, and those
// just before it that timed out.
type stall struct{ began, ended time.Time }

func (s stall) length() time.Duration { return s.ended.Sub(s.began) }

func stallsOf(run *evidence.Run) (stalls []stall) {
	since := map[int]time.Time{}
	for _, c := range run.Calls { // each client's are in order
		if c.Verb == evidence.Wait {
			continue
		}
		if since[c.Client] = cmp.Or(since[c.Client], c.Began); !c.Unknown {
			stalls = append(stalls, stall{since[c.Client], c.Ended})
			delete(since, c.Client)
		}
	}
	return stalls
}

// outage is the longest stall of any client, from a fault's start until the cluster
// was whole again.
func outage(f evidence.Fault, stalls []stall) (longest time.Duration) {
	for _, s := range stalls {
		if s.ended.After(f.Began) && s.began.Before(f.Settled) {
			longest = max(longest, s.length())
		}
	}
	return longest
}

func median(of []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(of))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
