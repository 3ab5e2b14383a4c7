package faults

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/chaos/evidence"
	"github.com/drover/drover/test/harness"
)

// upgradeKind takes one daemon from the last release to this tree, as docs/operations.md
// says. Each has a round to itself, and the other faults come between those rounds.
var upgradeKind = kind{name: "upgrade a daemon", choose: theNextToUpgrade, inject: upgrade, needs: release}

// OnlyUpgrade reports whether the upgrade was chosen, and no other fault.
func (k Kinds) OnlyUpgrade() bool { return len(k) == 1 && k[0].name == upgradeKind.name }

// continueUpgrade upgrades one daemon if it is due, and reports whether it did. They are
// due at even intervals over the first two thirds of a run, which leaves the rest for the
// upgraded cluster.
func (s *stage) continueUpgrade(run *evidence.Run, duration time.Duration) bool {
	all := slices.Concat(s.members, s.Trackers)
	done := len(all) - len(s.outdated(all))
	due := duration * 2 / 3 * time.Duration(done+1) / time.Duration(len(all))
	if done == len(all) || time.Since(run.Began) < due {
		return false
	}
	s.play(round{[]kind{upgradeKind}, []time.Duration{0}}, run)
	return true
}

// finishUpgrade upgrades the daemons that a run has had no time for, and requires the
// cluster to have raised its format unasked.
func (s *stage) finishUpgrade(run *evidence.Run) {
	for s.continueUpgrade(run, 0) {
		s.wait(calm)
	}
	harness.Eventually(s.t, func() error {
		status, err := s.admin.Status(s.t.Context())
		if err == nil && status.Format != model.Format {
			return fmt.Errorf("every jobtracker is upgraded, and the cluster still writes format %d", status.Format)
		}
		return err
	})
}

// outdated returns those of some daemons that run the last release.
func (s *stage) outdated(of nodes) nodes {
	return slices.DeleteFunc(slices.Clone(of), func(n *harness.Node) bool { return n.Binary == s.binary })
}

// theNextToUpgrade is any outdated jobtracker or, once there is none, a tracker.
func theNextToUpgrade(s *stage) nodes {
	if jobtrackers := s.outdated(s.members); len(jobtrackers) > 0 {
		return s.oneOf(jobtrackers)
	}
	return s.oneOf(s.outdated(s.Trackers))
}

// upgrade also has an upgraded jobtracker lead, so that the others must read what it writes.
func upgrade(s *stage, daemon nodes) injection {
	n := daemon[0]
	restart := func() {
		n.Stop()
		n.Binary = s.binary
		n.Start()
	}
	if slices.Contains(s.Trackers, n) {
		s.Run("tracker", "drain", n.Name, "--wait")
		restart()
		s.Run("tracker", "resume", n.Name)
	} else {
		s.Run("cluster", "ok-to-stop", n.Name)
		restart()
		s.settle()
		s.Run("cluster", "transfer", n.Name)
	}
	return injection{heal: func() {}, harm: never}
}

// reinstall wipes a jobtracker, and gives it this tree's binary. Without it the cluster
// may have no outdated member, and raise its format past what the last release reads.
func (s *stage) reinstall(n *harness.Node) {
	n.Wipe()
	n.Binary = s.binary
}
