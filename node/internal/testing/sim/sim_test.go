//go:build !race

package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const steps = 4000

var (
	soakFor = flag.Duration("for", 0, "run random seeds for this long")
	replay  = flag.Uint64("seed", 0, "replay this seed, and tell what happens")
)

// A tally sums the reports of many seeds.
type tally struct {
	mu           sync.Mutex
	seeds, steps int
	counts       map[string]int
}

// run takes seeds until there are no more, or one fails.
func (sum *tally) run(t *testing.T, next func() (uint64, bool)) {
	sum.counts = map[string]int{}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed, ok := next(); ok && !t.Failed(); seed, ok = next() {
				report, err := Run(seed, steps, nil)
				if err != nil {
					t.Errorf("%v\nreplay it with: make sim-jobs SEED=%d", err, seed)
				}
				sum.add(report)
			}
		})
	}
	workers.Wait()
}

func (sum *tally) add(report Report) {
	sum.mu.Lock()
	defer sum.mu.Unlock()
	sum.seeds++
	sum.steps += report.Steps
	for happening, n := range report.Counts {
		sum.counts[happening] += n
	}
}

// requireCoverage fails a simulation that has stopped reaching something.
func (sum *tally) requireCoverage(t *testing.T) {
	for _, happening := range Happenings() {
		if sum.counts[happening] == 0 && !t.Failed() {
			t.Errorf("in %d seeds, never: %s", sum.seeds, happening)
		}
	}
}

func TestSeeds(t *testing.T) {
	var last atomic.Uint64
	var sum tally
	sum.run(t, func() (uint64, bool) {
		seed := last.Add(1)
		return seed, seed <= 20
	})
	sum.requireCoverage(t)
}

func TestSeedReplaysExactly(t *testing.T) {
	first, err := Run(21, steps, nil)
	if err != nil {
		t.Fatal(err)
	}
	if second, _ := Run(21, steps, nil); !reflect.DeepEqual(first, second) {
		t.Errorf("the first run gave %+v, and the second %+v", first, second)
	}
}

// TestSoak is what `make sim-jobs` runs.
func TestSoak(t *testing.T) {
	if *replay != 0 {
		if _, err := Run(*replay, steps, func(format string, args ...any) { fmt.Printf(format+"\n", args...) }); err != nil {
			t.Fatal(err)
		}
		return
	}
	if *soakFor == 0 {
		t.Skip("give -for or -seed, as `make sim-jobs` does")
	}

	var sum tally
	deadline := time.Now().Add(*soakFor)
	sum.run(t, func() (uint64, bool) { return rand.Uint64() | 1, time.Now().Before(deadline) })
	fmt.Printf("%d seeds in %s, each of %d steps with faults and then the healing: %d steps in all\n", sum.seeds, *soakFor, steps, sum.steps)
	for _, happening := range Happenings() {
		fmt.Printf("%12d  %s\n", sum.counts[happening], happening)
	}
	sum.requireCoverage(t)
}
