// Package faults does harm to a cluster of real processes, and heals it. It knows
// nothing of the workload.
//
// Faults come in rounds. Each begins with a whole cluster, injects one fault or two,
// heals them, and requires the cluster to become whole again with replicas that agree.
// The seed fixes the kinds and their lengths; the victims also depend on who leads.
package faults

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/node/client"
	"github.com/drover/drover/test/chaos/evidence"
	"github.com/drover/drover/test/harness"
)

// calm is the time between rounds, in which work piles up again.
const calm = 500 * time.Millisecond

// Config says what to inject.
type Config struct {
	// Cluster is whole, except that its last jobtracker is a spare that has never run.
	// The spare has this tree's binary, and daemons with another are upgraded to that.
	Cluster  *harness.Cluster
	Site     *Site
	Kinds    Kinds
	Duration time.Duration
}

// A stage is a cluster under faults.
type stage struct {
	*harness.Cluster
	t      harness.T
	site   *Site
	admin  *client.Client
	random *rand.Rand

	members nodes
	spare   *harness.Node
	binary  string // this tree's

	// These last for a round.
	injections []injection
	taken      nodes // the victims that no other fault may have
	frail      nodes // may exit by themselves, and are then started again
	reshaping  bool
}

// Inject runs rounds for as long as asked, and adds their faults to a run.
func Inject(t harness.T, config Config, run *evidence.Run) {
	c := config.Cluster
	last := len(c.Jobtrackers) - 1
	s := &stage{
		Cluster: c, t: t, site: config.Site, admin: c.Client(), random: rand.New(rand.NewPCG(run.Seed, 1)),
		members: slices.Clone(c.Jobtrackers[:last]), spare: c.Jobtrackers[last], binary: c.Jobtrackers[last].Binary,
	}
	// The upgrade has a schedule of its own.
	kinds := slices.DeleteFunc(slices.Clone(config.Kinds), func(k kind) bool { return k.name == upgradeKind.name })
	for r := range schedule(run.Seed, kinds, run.Grace) {
		if s.wait(calm); time.Since(run.Began) >= config.Duration {
			break
		}
		if s.continueUpgrade(run, config.Duration) {
			s.wait(calm)
		}
		if len(r.kinds) > 0 {
			s.play(r, run)
		}
	}
	if run.Upgrades {
		s.finishUpgrade(run)
	}
}

// A round is one or two kinds, each held for a time before what follows.
type round struct {
	kinds []kind
	holds []time.Duration
}

// schedule deals the first kind of each round from a deck, so that all come up. With
// no kinds, the rounds are empty.
func schedule(seed uint64, kinds []kind, grace time.Duration) iter.Seq[round] {
	return func(yield func(round) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		graces := func(least, most float64) time.Duration {
			return time.Duration(float64(grace) * (least + random.Float64()*(most-least)))
		}
		for {
			if len(kinds) == 0 && !yield(round{}) {
				return
			}
			for _, i := range random.Perm(len(kinds)) {
				hold := graces(0.3, 0.8)
				if dice := random.IntN(20); dice == 0 {
					hold = graces(3, 3.5)
				} else if dice < 6 {
					hold = graces(1.4, 1.9)
				}
				r := round{[]kind{kinds[i]}, []time.Duration{hold}}
				if random.IntN(3) == 0 {
					r = round{[]kind{kinds[i], kinds[random.IntN(len(kinds))]}, []time.Duration{graces(0, 0.4), hold}}
				}
				if !yield(r) {
					return
				}
			}
		}
	}
}

func (s *stage) play(r round, run *evidence.Run) {
	s.injections, s.taken, s.frail, s.reshaping = nil, nil, nil, false
	first := len(run.Faults)
	for i, k := range r.kinds {
		s.begin(k, run)
		s.wait(r.holds[i])
	}

	faults := run.Faults[first:]
	for i, in := range s.injections {
		in.heal()
		f := &faults[i]
		if f.Healed, f.Alone = time.Now(), len(faults) == 1; in.instant {
			f.Healed = f.Began.Add(calm)
		}
		if f.Alone && (in.harm == never || in.harm == ifLong && f.Healed.Sub(f.Began) < run.Grace/2) {
			f.Harms = nil
		}
	}
	for _, in := range s.injections {
		if in.finish != nil {
			in.finish()
		}
	}
	s.settle()
	for i, now := 0, time.Now(); i < len(faults); i++ {
		faults[i].Settled = now
	}
	s.Check()
}

// begin injects a fault, unless it cannot be had at present.
func (s *stage) begin(k kind, run *evidence.Run) {
	if k.breaksRelease && len(s.outdated(s.members)) > 0 {
		return
	}
	victims := k.choose(s)
	if len(victims) == 0 {
		return
	}
	fault := evidence.Fault{
		Kind: k.name, Victims: strings.Join(names(victims), " "), Began: time.Now(),
		Survivable: !k.total, Harms: names(without(victims, s.Jobtrackers...)), Erases: k.erases,
	}
	in := k.inject(s, victims)
	if in.heal == nil {
		return
	}
	s.t.Logf("%s  %s: %s", fault.Began.Format("15:04:05.000"), k.name, fault.Victims)
	s.injections, run.Faults = append(s.injections, in), append(run.Faults, fault)
	if !in.shared {
		s.taken = append(s.taken, victims...)
	}
}

// settle waits until every member is caught up, every tracker has been heard from, and all output
// has its second copy.
func (s *stage) settle() {
	since := time.Now()
	harness.Eventually(s.t, func() error {
		s.revive()
		status, err := s.admin.Status(s.t.Context())
		if err != nil {
			return err
		}
		var voters int
		for _, j := range status.Jobtrackers {
			if j.Role != "non-voter" {
				voters++
			}
		}
		if !status.Healthy || voters != len(s.members) {
			return fmt.Errorf("the healed cluster is not whole: %v", status)
		}
		waited := time.Since(since)
		trackers, err := s.admin.Trackers(s.t.Context())
		for _, t := range trackers {
			if t.State != "active" || t.SilentMs > waited.Milliseconds() || t.SoleHolder && len(s.outdated(s.Trackers)) == 0 {
				return fmt.Errorf("a healed tracker is not at work: %v", t)
			}
		}
		if len(trackers) != len(s.Trackers) {
			return cmp.Or(err, fmt.Errorf("the healed cluster has only the trackers %v", trackers))
		}
		return nil
	})
}

// revive does what systemd would, for a daemon that has had good cause to fail.
func (s *stage) revive() {
	for _, n := range s.frail {
		if n.Exited() {
			n.ExpectExit(1)
			n.Start()
		}
	}
}

func (s *stage) remove(n *harness.Node) {
	harness.Eventually(s.t, func() error {
		s.revive()
		return s.admin.RemoveJobtracker(s.t.Context(), n.Name)
	})
}

func (s *stage) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.t.Context().Done():
		s.t.Fatalf("interrupted")
	}
}

func names(of nodes) (names []string) {
	for _, n := range of {
		names = append(names, n.Name)
	}
	return names
}
