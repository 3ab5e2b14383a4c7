package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// An admin pauses some trackers with a drain, and the whole cluster with safe mode. The leader reads these
// when it decides what to propose. No transition depends on them.

// Drain returns the drain of a tracker, or nil.
func (s *State) Drain(tracker string) *model.Drain { return s.drains.At(tracker) }

// Drains yields every drain, by tracker.
func (s *State) Drains() iter.Seq2[string, *model.Drain] { return s.drains.All() }

// SafeMode returns why the cluster is in safe mode, or "" if it is not.
func (s *State) SafeMode() string { return s.safeMode }

func (s *State) drainTrackers(c *model.DrainTrackers) {
	for _, name := range c.Trackers {
		t := cmp.Or(s.trackers.At(name), s.losses.At(name).GetTracker())
		if t == nil {
			continue
		}
		var attempts []model.AttemptID
		if c.Now {
			attempts = slices.Collect(s.Attempts(name))
			s.denyReclaims(name)
		}
		if s.drains.Has(name) && len(attempts) == 0 {
			continue
		}

		s.drains.Set(name, &model.Drain{Tracker: name, Host: t.Host, By: c.By, SinceMs: s.wallMS})
		s.emit(model.Event{Kind: model.Notice_TRACKER_DRAINED, Tracker: name, Count: uint64(len(attempts)), By: c.By})
		stopped := &model.Result{Outcome: model.Result_STOPPED, Cause: fmt.Sprintf("tracker %s was drained by %s", name, c.By)}
		for _, attempt := range attempts {
			s.stopAttempt(attempt, stopped, c.By)
		}
	}
}

func (s *State) resumeTrackers(c *model.ResumeTrackers) {
	for _, name := range c.Trackers {
		if s.drains.Has(name) {
			s.drains.Delete(name)
			s.emit(model.Event{Kind: model.Notice_TRACKER_RESUMED, Tracker: name, By: c.By})
		}
	}
}

func (s *State) setSafeMode(c *model.SetSafeMode) {
	switch on := s.safeMode != ""; {
	case c.On && !on:
		s.safeMode = "entered by " + c.By
		s.emit(model.Event{Kind: model.Notice_SAFE_MODE_ENTERED, By: c.By})
	case on && !c.On:
		s.safeMode, s.keysSuspended, s.restoringKey = "", false, ""
		s.emit(model.Event{Kind: model.Notice_SAFE_MODE_LEFT, By: c.By})
	}
}
