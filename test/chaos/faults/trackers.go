package faults

import (
	"fmt"
	"slices"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/test/harness"
)

func wipeTracker(s *stage, victim nodes) injection {
	killWithRunners(s, victim)
	victim[0].Wipe()
	return injection{heal: victim[0].Start}
}

// killWithRunners kills daemons, and waits until their runners have given up on them.
func killWithRunners(s *stage, victims nodes) {
	harness.Kill(victims...)
	harness.Eventually(s.t, func() error {
		for _, n := range victims {
			if runners := n.Runners(); len(runners) > 0 {
				return fmt.Errorf("the runners %v outlive %s", runners, n.Name)
			}
		}
		return nil
	})
}

// restart replaces a tracker's process at once, which must cost no attempt.
func restart(how func(*harness.Node)) func(*stage, nodes) injection {
	return func(_ *stage, tracker nodes) injection {
		how(tracker[0])
		return injection{heal: func() {}, instant: true, harm: never}
	}
}

func crashAndStart(n *harness.Node) {
	harness.Kill(n)
	n.Start()
}

// returnLate freezes a tracker until the cluster has given it up. The others are drained meanwhile, so its
// tasks start nowhere else, and it can keep their attempts. It needs a leader, and so cannot follow another fault.
func returnLate(s *stage, victim nodes) injection {
	if len(s.injections) > 0 {
		return injection{}
	}
	others := without(s.Trackers, victim...)
	each(others, func(n *harness.Node) { s.Run("tracker", "drain", n.Name) })
	harness.Freeze(victim...)
	s.awaitTracker(victim[0], false)
	return injection{heal: func() { harness.Thaw(victim...) }, finish: func() {
		s.awaitTracker(victim[0], true)
		each(others, func(n *harness.Node) { s.Run("tracker", "resume", n.Name) })
	}}
}

func (s *stage) awaitTracker(n *harness.Node, active bool) {
	harness.Eventually(s.t, func() error {
		s.revive()
		trackers, err := s.admin.Trackers(s.t.Context())
		if err == nil && active != slices.ContainsFunc(trackers, func(t *api.Tracker) bool { return t.Name == n.Name && t.State == "active" }) {
			return fmt.Errorf("waiting for a change in %s, the trackers are %v", n.Name, trackers)
		}
		return err
	})
}
