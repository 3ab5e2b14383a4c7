package faults

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/test/harness"
)

// free returns the running daemons that no fault has, jobtrackers first.
func (s *stage) free() nodes { return without(slices.Concat(s.members, s.Trackers), s.taken...) }

func (s *stage) shuffled(of nodes) nodes {
	of = slices.Clone(of)
	s.random.Shuffle(len(of), func(i, j int) { of[i], of[j] = of[j], of[i] })
	return of
}

func (s *stage) oneOf(candidates nodes) nodes {
	candidates = s.shuffled(without(candidates, s.taken...))
	return candidates[:min(1, len(candidates))]
}

// leader returns none if the cluster does not soon name one.
func (s *stage) leader() nodes {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	if status, _ := s.admin.Status(ctx); status.GetLeader() != "" {
		return nodes{s.Node(status.Leader)}
	}
	return nil
}

func theLeader(s *stage) nodes { return s.oneOf(s.leader()) }
func aFollower(s *stage) nodes { return s.oneOf(without(s.members, s.leader()...)) }
func aTracker(s *stage) nodes  { return s.oneOf(s.Trackers) }
func anyDaemon(s *stage) nodes { return s.oneOf(s.free()) }

func allJobtrackers(s *stage) nodes { return without(s.members, s.taken...) }

func anUpgradedTracker(s *stage) nodes {
	return s.oneOf(without(s.Trackers, s.outdated(s.Trackers)...))
}

func aTrackerWithRunners(s *stage) nodes {
	return s.oneOf(slices.DeleteFunc(without(s.Trackers, s.taken...), func(n *harness.Node) bool { return len(busyRunners(n)) == 0 }))
}

func busyRunners(tracker *harness.Node) []int {
	return slices.DeleteFunc(tracker.Runners(), func(runner int) bool { return len(harness.Children(runner)) == 0 })
}

// aMinority is as many jobtrackers as the cluster can spare, and a tracker.
func aMinority(s *stage) nodes {
	jobtrackers := s.shuffled(without(s.members, s.taken...))
	return append(jobtrackers[:min(len(jobtrackers), len(s.members)/2)], aTracker(s)...)
}

// The members change in one way at a time, as they would under an operator.

func aVoterToLose(s *stage) nodes {
	if s.reshaping {
		return nil
	}
	return s.oneOf(s.members)
}

func theSpare(s *stage) nodes {
	if s.reshaping {
		return nil
	}
	return nodes{s.spare}
}
