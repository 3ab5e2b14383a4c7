package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// A Node is a host's place in the network.
type Node struct {
	Rack string
}

// Tracker returns the registered tracker of that name, or nil.
func (s *State) Tracker(name string) *model.Tracker { return s.trackers.At(name) }

// Trackers yields the registered trackers, by name.
func (s *State) Trackers() iter.Seq2[string, *model.Tracker] { return s.trackers.All() }

// TrackerCount returns how many trackers are registered.
func (s *State) TrackerCount() int { return s.trackers.Len() }

// Loss returns the record of a tracker that was given up for its silence and has not returned, or nil.
func (s *State) Loss(tracker string) *model.Loss { return s.losses.At(tracker) }

// Losses yields all those records, by tracker.
func (s *State) Losses() iter.Seq2[string, *model.Loss] { return s.losses.All() }

// Node returns the place of a host that has a tracker.
func (s *State) Node(host string) Node { return s.hostToNode.At(model.CanonicalHost(host)) }

// TrackersOn yields the trackers of a host, by name.
func (s *State) TrackersOn(host string) iter.Seq[string] {
	return s.hostToTrackers.Values(model.CanonicalHost(host))
}

// JobsOn yields the unfinished jobs that a tracker has had an attempt of.
func (s *State) JobsOn(tracker string) iter.Seq[model.JobID] { return s.trackerToJobs.Values(tracker) }

// Hosts is the number of hosts that have a tracker.
func (s *State) Hosts() int { return s.hostToNode.Len() }

func (s *State) registerTracker(t *model.Tracker) error {
	if t.GetName() == "" {
		return fmt.Errorf("%w: a tracker needs a name", ErrInvalid)
	}
	if holder := s.trackers.At(t.Name); holder != nil {
		if holder.Incarnation == t.Incarnation {
			return nil
		}
		return fmt.Errorf("register %s: %w: another incarnation has the name", t.Name, ErrStale)
	}

	s.lastReply++
	s.addTracker(t, &model.Reply{Id: s.lastReply})
	s.emit(model.Event{Kind: model.Notice_TRACKER_JOINED, Tracker: t.Name})
	return nil
}

func (s *State) addTracker(t *model.Tracker, reply *model.Reply) {
	defer s.resizeSettings(s.trackers.Len())
	s.trackers.Set(t.Name, t)
	s.losses.Delete(t.Name)
	s.trackerToHeartbeatResponse.Set(t.Name, reply)
	s.hostToTrackers.Add(model.CanonicalHost(t.Host), t.Name)
	s.updateRack(t.Host)
}

// restartTracker takes the description of a tracker's next process. Its attempts and its last reply stay.
func (s *State) restartTracker(t *model.Tracker) error {
	before := s.trackers.At(t.GetName())
	if before == nil || before.Incarnation != t.Incarnation || before.Restarts >= t.Restarts {
		return fmt.Errorf("restart %s: %w", t.GetName(), ErrStale)
	}
	s.removeFromHost(before)
	s.addTracker(t, s.Reply(t.Name))
	s.emit(model.Event{Kind: model.Notice_TRACKER_RESTARTED, Tracker: t.Name})
	return nil
}

func (s *State) removeFromHost(t *model.Tracker) {
	s.hostToTrackers.Remove(model.CanonicalHost(t.Host), t.Name)
	s.updateRack(t.Host)
}

// updateRack sets a host's rack to the one that its first tracker gave, or forgets a host that has no
// tracker left.
func (s *State) updateRack(host string) {
	for tracker := range s.TrackersOn(host) {
		s.hostToNode.Set(model.CanonicalHost(host), Node{Rack: s.trackers.At(tracker).RackName()})
		return
	}
	s.hostToNode.Delete(model.CanonicalHost(host))
}

func (s *State) loseTracker(c *model.LoseTracker) error {
	t := s.trackers.At(c.Tracker)
	if t == nil || t.Incarnation != c.Incarnation {
		return fmt.Errorf("lose %s: %w", c.Tracker, ErrNotFound)
	}
	s.removeTracker(c)
	if c.Silent {
		s.losses.Set(t.Name, &model.Loss{Tracker: t, At: int64(s.now), AtMs: s.wallMS, Reason: c.Reason})
	}
	if c.Blameless { // its host is excluded
		s.denyReclaims(c.Tracker)
	}
	return nil
}

func (s *State) forgetTracker(c *model.ForgetTracker) error {
	registered := s.trackers.Has(c.Tracker)
	if denied := s.denyReclaims(c.Tracker); denied == 0 && !registered && !s.losses.Has(c.Tracker) {
		return fmt.Errorf("tracker %.300q: %w: none of that name is registered or lost; `drover tracker list` shows the trackers", c.Tracker, ErrNotFound)
	}
	s.losses.Delete(c.Tracker)
	s.emit(model.Event{Kind: model.Notice_TRACKER_FORGOTTEN, Tracker: c.Tracker, By: c.By})
	if registered {
		s.removeTracker(&model.LoseTracker{Tracker: c.Tracker, Reason: c.By + " declared it dead"})
	}
	return nil
}

// removeTracker ends a tracker's attempts, and takes it out of every map.
func (s *State) removeTracker(c *model.LoseTracker) {
	t := s.trackers.At(c.Tracker)
	attempts := slices.Collect(s.Attempts(t.Name))
	s.emit(model.Event{Kind: model.Notice_TRACKER_LOST, Tracker: t.Name, Count: uint64(len(attempts)), By: c.By, Reason: c.Reason})
	lost := &model.Result{Outcome: model.Result_LOST, Cause: fmt.Sprintf("tracker %s was lost: %s", t.Name, c.Reason), Reclaimable: c.Silent}
	if c.Reason == model.TrackerRestarted && s.format >= 2 {
		lost.Cause = fmt.Sprintf("tracker %s restarted", t.Name)
	}
	if c.Blameless {
		lost.Outcome = model.Result_STOPPED
	}
	for _, attempt := range attempts {
		s.finishAttempt(attempt, lost, c.By)
	}
	s.loseMapOutputs(t.Name)
	for _, job := range s.trackerToJobs.Drain(t.Name) {
		s.jobToTrackers.Remove(job, t.Name)
	}
	s.trackerToJobsToCleanup.Drain(t.Name)
	s.trackerToTasksToCleanup.Drain(t.Name)
	s.trackerToMarkedAttempts.Drain(t.Name)
	s.trackerToHeartbeatResponse.Delete(t.Name)
	defer s.resizeSettings(s.trackers.Len())
	s.trackers.Delete(t.Name)
	s.removeFromHost(t)
}
