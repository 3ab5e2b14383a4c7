// Package sweep holds the decisions of the sweepers: which trackers are lost, which launches have timed
// out, and which jobs and records are to go. Each is a pure function from the state, and from what the
// leader has observed, to commands for the leader to propose. Each call does a bounded amount, and leaves
// the rest for the next.
package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxTrackers bounds the work of applying one sweep of trackers or launches.
const maxTrackers = 64

// A lost tracker stays in sight for lossLife, unless maxLosses others have been lost since.
const (
	lossLife  = 7 * 24 * time.Hour
	maxLosses = 10_000
)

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

// ExpireTrackers returns the commands that give up trackers: those that are gone, and those whose hosts
// are not admitted.
func ExpireTrackers(s *state.State, wall time.Time, liveness func(*model.Tracker) Liveness) []*model.Command {
	settings := s.Settings()
	var all int
	var overdue []*model.Tracker
	var lost []*model.Command
	for _, t := range s.Trackers() {
		if reason := settings.Bars(t); reason != "" {
			lost = append(lost, loseTracker(t, &model.LoseTracker{Reason: reason, Blameless: true}))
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
		if c := giveUp(s, t, wall, liveness(t).Silent, reason); c != nil {
			lost = append(lost, c)
		}
	}
	return lost[:min(len(lost), maxTrackers)]
}

// giveUp returns the command that loses a silent tracker. But while some of its attempts deserve more
// patience, it returns one that loses only the others, or nil if there are no others.
//
// An attempt's age is taken from the wall clock, since the attempt also runs while cluster time stands still.
func giveUp(s *state.State, t *model.Tracker, wall time.Time, silent time.Duration, reason string) *model.Command {
	if s.Format() < 2 {
		return loseTracker(t, &model.LoseTracker{Reason: reason})
	}
	var awaited int
	var due []int64 // when each was assigned
	for id := range s.Attempts(t.Name) {
		assigned := s.Running(id).AssignedMs
		if ran := wall.Sub(time.UnixMilli(assigned)) - silent; silent < s.Settings().Patience().For(ran) {
			awaited++
		} else {
			due = append(due, assigned)
		}
	}
	switch {
	case awaited == 0:
		return loseTracker(t, &model.LoseTracker{Reason: reason, Silent: true})
	case len(due) == 0:
		return nil
	default:
		return &model.Command{Kind: &model.Command_LoseAttempts{LoseAttempts: &model.LoseAttempts{
			Tracker: t.Name, Incarnation: t.Incarnation, AssignedSinceMs: slices.Min(due), Reason: reason,
		}}}
	}
}

func loseTracker(t *model.Tracker, c *model.LoseTracker) *model.Command {
	c.Tracker, c.Incarnation, c.By = t.Name, t.Incarnation, model.ExpireTrackersSweeper
	return &model.Command{Kind: &model.Command_LoseTracker{LoseTracker: c}}
}

// expiredLosses returns the lost trackers that are to be forgotten, the first to be lost first. Those on
// excluded hosts are among them, since nobody expects them back.
func expiredLosses(s *state.State) (trackers []string) {
	losses := slices.SortedFunc(maps.Values(maps.Collect(s.Losses())), func(a, b *model.Loss) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Tracker.Name, b.Tracker.Name))
	})
	for i, loss := range losses {
		if len(losses)-i > maxLosses || s.Now()-time.Duration(loss.At) > lossLife || s.Settings().Bars(loss.Tracker) != "" {
			trackers = append(trackers, loss.Tracker.Name)
		}
	}
	return trackers[:min(len(trackers), maxTrackers)]
}
