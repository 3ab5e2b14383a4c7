// Package sweep holds the decisions of the sweepers: which trackers are lost, which launches have timed
// out, and which jobs and records are to go. Each is a pure function from the state, and from what the
// leader has observed, to commands for the leader to propose. Each call does a bounded amount, and leaves
// the rest for the next.
package sweep

import (
	"fmt"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxTrackers bounds the work of applying one sweep of trackers or launches.
const maxTrackers = 64

// Liveness is what the leader has observed of one tracker.
type Liveness struct {
	// Silent is the time since its last heartbeat, or since this leader began.
	Silent   time.Duration
	InGossip bool
}

// Overdue reports whether a heartbeat is clearly late. An idle tracker sends three in each
// settings.MinExpiry.
func (l Liveness) Overdue(settings *model.Settings) bool { return l.Silent > settings.MinExpiry()/2 }

// looksDead reports whether the tracker has been silent for tracker.grace, and has left gossip too.
func (l Liveness) looksDead(settings *model.Settings) bool {
	return l.Silent >= settings.TrackerGrace && !l.InGossip
}

// ExpireTrackers returns the trackers to give up on: those that are gone, and those
// whose hosts are not admitted.
func ExpireTrackers(s *state.State, liveness func(*model.Tracker) Liveness) []*model.LoseTracker {
	settings := s.Settings()
	var all int
	var overdue []*model.Tracker
	var lost []*model.LoseTracker
	for _, t := range s.Trackers() {
		if reason := settings.Bars(t); reason != "" {
			lost = append(lost, &model.LoseTracker{
				Tracker: t.Name, Incarnation: t.Incarnation, Reason: reason, By: model.ExpireTrackersSweeper, Blameless: true,
			})
		} else if all++; liveness(t).Overdue(settings) {
			overdue = append(overdue, t)
		}
	}
	// When most trackers vanish together, it is probably the leader that is cut off. They then get until
	// tracker.expiry.
	mostVanished := all >= 3 && len(overdue) > all/2

	for _, t := range overdue {
		var reason string
		switch l := liveness(t); {
		case l.Silent >= settings.TrackerExpiry:
			reason = fmt.Sprintf("silent for %s, past tracker.expiry", l.Silent.Truncate(time.Second))
		case l.looksDead(settings) && !mostVanished:
			reason = fmt.Sprintf("silent for %s and gone from gossip", l.Silent.Truncate(time.Second))
		default:
			continue
		}
		lost = append(lost, &model.LoseTracker{Tracker: t.Name, Incarnation: t.Incarnation, Reason: reason, By: model.ExpireTrackersSweeper})
	}
	return lost[:min(len(lost), maxTrackers)]
}
