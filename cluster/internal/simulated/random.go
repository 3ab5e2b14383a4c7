// Package simulated is a network and a disk in memory, with faults drawn from a seed. It is
// for running real Raft nodes inside a testing/synctest bubble, whose clock skips all waiting.
//
// Nothing here holds a mutex while it waits, since that would stop the bubble's clock.
package simulated

import (
	"maps"
	"math/rand/v2"
	"sync"
	"time"
)

// A Random makes a simulation's choices, and counts what came of them. It is safe for
// concurrent use.
type Random struct {
	mu     sync.Mutex
	source *rand.Rand
	counts map[string]int
}

// NewRandom returns one of a seed's independent streams of choices.
func NewRandom(seed, stream uint64) *Random {
	return &Random{source: rand.New(rand.NewPCG(seed, stream)), counts: map[string]int{}}
}

// Below returns a number from 0 to n-1.
func (r *Random) Below(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source.IntN(n)
}

// Chance returns true with the probability p.
func (r *Random) Chance(p float64) bool { return float64(r.Below(1e6)) < p*1e6 }

// UpTo returns a duration from 0 to d.
func (r *Random) UpTo(d time.Duration) time.Duration { return time.Duration(r.Below(int(d) + 1)) }

// Pick returns one of the choices.
func Pick[T any](r *Random, choices ...T) T { return choices[r.Below(len(choices))] }

// Count notes that something has happened.
func (r *Random) Count(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[event]++
}

// Counts returns how often each event has happened.
func (r *Random) Counts() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}
