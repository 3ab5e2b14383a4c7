package faults

import (
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/test/harness"
)

// slowSync is what a slow disk adds to every fsync.
const slowSync = 100 * time.Millisecond

func fillDisk(s *stage, victim nodes) injection {
	if slices.Contains(s.members, victim[0]) {
		s.frail = append(s.frail, victim[0])
	}
	return injection{heal: s.site.fill(victim[0])}
}

func slowDisks(s *stage, victims nodes) injection {
	setDelay := func(d time.Duration) { each(victims, func(n *harness.Node) { s.site.syncs[n].SetDelay(d) }) }
	setDelay(slowSync)
	return injection{heal: func() { setDelay(0) }, shared: true}
}

// killOnSlowDisks requires a new leader while the disks are still slow, unless another
// fault is in the way. Healing them first would hide an election that never ends.
func killOnSlowDisks(s *stage, leader nodes) injection {
	slow, killed := slowDisks(s, s.members), kill(s, leader)
	if len(s.injections) == 0 {
		harness.Eventually(s.t, func() error {
			if len(without(s.leader(), leader...)) == 0 {
				return errors.New("every jobtracker has a slow disk, and none has taken over from the killed leader")
			}
			return nil
		})
	}
	return injection{heal: func() { slow.heal(); killed.heal() }}
}

func stallDisk(s *stage, victim nodes) injection {
	return injection{heal: s.site.syncs[victim[0]].Stall()}
}

// cutPower stalls the jobtrackers' syncs for their last moments, so that each has written
// something that it has not synced. One that acknowledged such a write would lose it.
func cutPower(s *stage, victims nodes) injection {
	for _, n := range victims {
		if syncs := s.site.syncs[n]; syncs != nil {
			defer syncs.Stall()()
		}
	}
	s.wait(50 * time.Millisecond)
	killWithRunners(s, victims)
	each(victims, func(n *harness.Node) { s.site.volumes[n].CutPower() })
	return injection{heal: func() { each(victims, func(n *harness.Node) { n.Reboot(); n.Start() }) }}
}
