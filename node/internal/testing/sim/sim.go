// Package sim runs a whole cluster in one goroutine, on a fake clock, from a seed.
//
// The state machine, the scheduler, the sweepers, the leader loop and the trackers'
// sessions are the real ones. Raft, the network, gossip, disks, processes and users
// are played here, and misbehave at random. After each step the invariants and the
// promises are checked. Then every fault is healed, and the cluster must finish its
// work and forget it.
//
// Nothing here may read a clock, start a goroutine or range over a map: a seed
// must replay exactly.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/tidwall/btree"
)

// healingTime is how long a healed cluster has to come to rest. Most of it is for
// the chunks of abandoned uploads.
const healingTime = 15 * time.Minute

// A Report is what came of one seed.
type Report struct {
	Steps int
	// Counts holds how often each of Happenings came about.
	Counts map[string]int
	// Digest is that of the final state.
	Digest string
}

// Run simulates the given number of steps with faults, and then the healing. If
// trace is not nil, it is told what happens.
func Run(seed uint64, steps int, trace func(format string, args ...any)) (report Report, err error) {
	w := newWorld(seed, trace)
	defer func() {
		report = Report{Steps: w.steps, Counts: w.counts, Digest: w.truth.View().Digest()}
		switch p := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("seed %d, step %d, at %s: %s", seed, w.steps, w.now.Sub(epoch), p)
		default:
			err = fmt.Errorf("seed %d, step %d: panic: %v\n%s", seed, w.steps, p, debug.Stack())
		}
	}()

	w.start()
	for w.steps < steps {
		w.step()
	}
	w.heal()
	if w.advanced = w.now; w.chance(0.25) {
		w.flood()
	}
	for deadline := w.now.Add(healingTime); ; {
		for until := w.now.Add(time.Second); w.now.Before(until); {
			w.step()
		}
		unrest := w.unrest()
		if unrest == "" {
			w.auditUsage()
			return report, nil
		}
		w.require(w.now.Before(deadline), "%s after all faults were healed, %s", healingTime, unrest)
	}
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A world is all that there is.
type world struct {
	random *rand.Rand
	now    time.Time
	agenda *btree.BTreeG[appointment]
	booked uint64
	steps  int
	counts map[string]int
	trace  func(format string, args ...any)

	// roughness scales the chances of the network's faults, and is zero once healed.
	roughness float64
	healed    bool
	// calmUntil lets a first job run undisturbed for long enough to earn patience.
	calmUntil time.Time
	advanced  time.Time // when the faults or a job last ended

	jobtrackers
	hosts []*host
	users
	ledger
}

type appointment struct {
	at time.Time
	n  uint64
	do func()
}

func newWorld(seed uint64, trace func(string, ...any)) *world {
	sooner := func(a, b appointment) bool { return a.at.Before(b.at) || a.at.Equal(b.at) && a.n < b.n }
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), now: epoch, agenda: btree.NewBTreeG(sooner),
		counts: map[string]int{}, trace: trace, ledger: newLedger(),
	}
	w.roughness = pick(w, 0, 0.3, 1, 3)
	w.buildJobtrackers()
	return w
}

func (w *world) start() {
	w.configure()
	if w.chance(0.3) {
		w.calmUntil = w.now.Add(16 * w.truth.View().Settings().MinExpiry())
	}
	w.elect()
	for i := range pick(w, 1, 2, 3, 5) {
		w.addHost(i)
	}
	w.every(700*time.Millisecond, w.actAsUser)
	w.every(pick(w, 2*time.Second, 10*time.Second), w.actAsAdmin)
	w.every(time.Second, w.endPauses)
	if overlap := w.chance(0.3); w.chance(0.5) {
		w.every(time.Second, func() { w.tendSchedule(overlap) })
	}
	w.every(pick(w, 500*time.Millisecond, 2*time.Second, 5*time.Second), w.injectFault)
}

func (w *world) isCalm() bool { return w.now.Before(w.calmUntil) }

// step moves to the next appointment, and keeps it.
func (w *world) step() {
	next, _ := w.agenda.PopMin()
	w.now = next.at
	w.steps++
	next.do()
	w.checkReplicas()
}

func (w *world) after(d time.Duration, do func()) {
	w.booked++
	w.agenda.Set(appointment{w.now.Add(d), w.booked, do})
}

// every calls do at random intervals around a mean, for ever.
func (w *world) every(mean time.Duration, do func()) {
	w.after(w.upTo(2*mean), func() {
		do()
		w.every(mean, do)
	})
}

// send carries a message, which it may drop, repeat or delay.
func (w *world) send(deliver func()) {
	if w.chance(0.02 * w.roughness) {
		w.count(messageDropped)
		return
	}
	if w.chance(0.02 * w.roughness) {
		w.count(messageRepeated)
		w.after(w.upTo(pick(w, 5*time.Millisecond, 10*time.Second)), deliver)
	}
	delay := 2 * time.Millisecond
	if w.chance(0.02 * w.roughness) {
		w.count(messageDelayed)
		delay = 4 * time.Second
	}
	w.after(w.upTo(delay), deliver)
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(d)))
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) say(format string, args ...any) {
	if w.trace != nil {
		w.trace("%10.4fs "+format, append([]any{w.now.Sub(epoch).Seconds()}, args...)...)
	}
}

// A violation is a broken promise. It ends the run.
type violation string

func (w *world) require(holds bool, otherwise string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(otherwise, args...)))
	}
}
