// Package sweep decides what has expired. It only reads the state and the
// evidence that the leader brings, and returns commands for the leader to propose.
package sweep

import (
	"fmt"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

const (
	// Grace is how long a tracker that gossip has lost may be silent.
	Grace = 10 * time.Second
	// expiry is how long any tracker may be silent.
	expiry = time.Minute
	// maxBatch bounds the work of applying one sweep.
	maxBatch = 64
)

// Liveness is the leader's evidence on one tracker.
type Liveness struct {
	// Silent is the time since its last heartbeat, or since this leader began.
	Silent   time.Duration
	InGossip bool
}

// Overdue reports whether a heartbeat is clearly late. An idle tracker sends one
// every third of the grace.
func (l Liveness) Overdue() bool { return l.Silent > Grace/2 }

// ExpireTrackers returns the trackers to give up on.
func ExpireTrackers(s *state.State, liveness func(*model.Tracker) Liveness) []*model.LoseTracker {
	var all int
	var overdue []*model.Tracker
	for _, t := range s.Trackers() {
		if all++; liveness(t).Overdue() {
			overdue = append(overdue, t)
		}
	}
	// When most trackers vanish together, the fault is probably on our side.
	exodus := all >= 3 && len(overdue) > all/2

	var lost []*model.LoseTracker
	for _, t := range overdue {
		var reason string
		switch l := liveness(t); {
		case l.Silent >= expiry:
			reason = fmt.Sprintf("silent for %s", l.Silent.Truncate(time.Second))
		case l.Silent >= Grace && !l.InGossip && !exodus:
			reason = fmt.Sprintf("silent for %s and gone from gossip", l.Silent.Truncate(time.Second))
		default:
			continue
		}
		if lost = append(lost, &model.LoseTracker{Tracker: t.Name, Incarnation: t.Incarnation, Reason: reason}); len(lost) == maxBatch {
			break
		}
	}
	return lost
}
