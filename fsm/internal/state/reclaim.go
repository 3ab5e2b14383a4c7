package state

import (
	"fmt"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// A tracker that falls silent may only be frozen or cut off, while its tasks run on. So an attempt that is
// lost to silence alone is marked reclaimable. If its tracker returns before the task has started
// anywhere else, the attempt is running again, as if it had never been lost.

func (s *State) loseAttempts(c *model.LoseAttempts) error {
	if t := s.trackers.At(c.Tracker); t == nil || t.Incarnation != c.Incarnation {
		return fmt.Errorf("lose attempts of %s: %w", c.Tracker, ErrNotFound)
	}
	lost := &model.Result{Outcome: model.Result_LOST, Cause: fmt.Sprintf("tracker %s was %s", c.Tracker, c.Reason), Reclaimable: true}
	for _, id := range slices.Collect(s.Attempts(c.Tracker)) {
		// An earlier loss in this loop may have ended the whole job.
		if a := s.Running(id); a != nil && a.AssignedMs >= c.AssignedSinceMs {
			s.finishAttempt(id, lost, model.ExpireTrackersSweeper)
		}
	}
	return nil
}

// CanReclaim reports whether a tracker may keep an attempt that was lost with it.
func (s *State) CanReclaim(id model.AttemptID, tracker string) bool {
	if !s.pending.has(id.Task) {
		return false
	}
	job, task := s.jobs.At(id.Task.Job), s.Task(id.Task)
	if job.Maps.GetFailed() > 0 && !job.isMap(id.Task) {
		return false // this reduce may have the output of a map that the others must do without
	}
	// A restore or a recovery raises FirstAttempt above all earlier attempts.
	return task.Reclaimable(id.Number) && task.Last().Tracker == tracker && id.Number >= job.FirstAttempt
}

// reclaim undoes the loss of an attempt, if CanReclaim.
func (s *State) reclaim(id model.AttemptID, tracker string) {
	if !s.CanReclaim(id, tracker) {
		return
	}
	job, task := s.editJob(id.Task.Job), s.Task(id.Task)
	s.unstoreTask(job, id.Task)
	job.recount(id.Task, model.State_PENDING, model.State_RUNNING)
	a := task.Last()
	a.Claim = job.claim(s.trackers.At(tracker))
	if !job.isPublisher(id.Task) {
		job.Tally.Lost--
		job.Tally.DurationUs -= uint64(a.Result.DurationUs)
		s.charge(job.User, a, a.Need(), a.Result.CpuUs, -1)
	}
	task.State, task.Losses, a.Result = model.State_RUNNING, max(task.Losses, 1)-1, nil
	s.indexAttempt(job, id, task)
	s.retime(job, id) // that may have changed meanwhile
	s.addJobToTracker(job.ID(), tracker)
	s.emit(model.Event{Kind: model.Notice_ATTEMPT_RECLAIMED, Job: job.ID(), Attempt: id, Tracker: tracker})
}

// denyReclaim makes the loss of an attempt final.
func (s *State) denyReclaim(id model.AttemptID) {
	if task := s.Task(id.Task); task.Reclaimable(id.Number) {
		task.Last().Result.Reclaimable = false
		s.replaceTask(s.editJob(id.Task.Job), id.Task, task)
	}
}

// denyReclaims does that for all of a tracker's attempts, and returns how many they were.
func (s *State) denyReclaims(tracker string) int {
	return s.denyReclaimsIf(func(_ model.JobID, on string) bool { return on == tracker })
}

// denyReclaimsIf visits every pending task that has had an attempt, which is affordable because only an
// admin's act leads here.
func (s *State) denyReclaimsIf(test func(job model.JobID, tracker string) bool) int {
	var attempts []model.AttemptID
	for first, end := range s.pending.runs.All() {
		for task, encoded := range s.taskRecords.loose.From(first) {
			if task.Job != first.Job || task.Index >= end {
				break
			}
			if last := decodeTask(encoded).Last(); last.GetResult().GetReclaimable() && test(task.Job, last.Tracker) {
				attempts = append(attempts, model.AttemptID{Task: task, Number: last.Number})
			}
		}
	}
	for _, id := range attempts {
		s.denyReclaim(id)
	}
	return len(attempts)
}
