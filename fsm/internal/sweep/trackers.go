// Package sweep decides what has expired. It only reads the state and the
// evidence that the leader brings, and returns commands for the leader to propose.
// Each sweep is bounded, and leaves the rest for the next.
package sweep

import (
	"fmt"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxTrackers bounds the work of applying one sweep of trackers or launches.
const maxTrackers = 64

// Liveness is the leader's evidence on one tracker.
type Liveness struct {
	// Silent is the time since its last heartbeat, or since this leader began.
	Silent   time.Duration
	InGossip bool
}

// Overdue reports whether a heartbeat is clearly late. An idle tracker sends one
// every third of the patience.
func (l Liveness) Overdue(settings *model.Settings) bool { return l.Silent > settings.Patience()/2 }

// lapsed reports whether the tracker is gone by the usual evidence.
func (l Liveness) lapsed(settings *model.Settings) bool {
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
	// When most trackers vanish together, the fault is probably on our side.
	exodus := all >= 3 && len(overdue) > all/2

	for _, t := range overdue {
		var reason string
		switch l := liveness(t); {
		case l.Silent >= settings.TrackerExpiry:
			reason = fmt.Sprintf("silent for %s, past tracker.expiry", l.Silent.Truncate(time.Second))
		case l.lapsed(settings) && !exodus:
			reason = fmt.Sprintf("silent for %s and gone from gossip", l.Silent.Truncate(time.Second))
		default:
			continue
		}
		lost = append(lost, &model.LoseTracker{Tracker: t.Name, Incarnation: t.Incarnation, Reason: reason, By: model.ExpireTrackersSweeper})
	}
	return lost[:min(len(lost), maxTrackers)]
}
