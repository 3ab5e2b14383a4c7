package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// A map's output stays on its tracker, and is lost with it. The map does not rerun at once, since the
// running reduces may have fetched the output already. It reruns only when a reduce has yet to start.
// Until then the job is marked MapsOrphaned.
//
// A reduce starts only when all maps are done, so no job publishes while a map is rerunning.
//
// A map need not give the same output twice: it may emit random keys. If some reduces used its first output
// and the others its second, records would be lost and doubled. So if the two differ, all use the second.

// MapOutputs yields the finished maps whose output a tracker holds for reduces.
func (s *State) MapOutputs(tracker string) iter.Seq[model.AttemptID] {
	return s.trackerToMapOutputs.Values(tracker)
}

// HoldsMapOutput reports whether an attempt is among a tracker's MapOutputs.
func (s *State) HoldsMapOutput(tracker string, attempt model.AttemptID) bool {
	return s.trackerToMapOutputs.Has(tracker, attempt)
}

// needsMaps reports whether a reduce has yet to start.
func (j Job) needsMaps() bool { return j.Maps != nil && j.Counts.Pending > j.Maps.Pending }

func (s *State) releaseMapOutputs(tracker string, job model.JobID) {
	for _, attempt := range slices.Collect(s.MapOutputs(tracker)) {
		if attempt.Task.Job == job {
			s.trackerToMapOutputs.Remove(tracker, attempt)
		}
	}
}

// loseMapOutputs forgets the map outputs on a lost tracker, and reruns the maps that are still needed.
func (s *State) loseMapOutputs(tracker string) {
	var job Job
	for _, attempt := range s.trackerToMapOutputs.Drain(tracker) {
		if job.ID() != attempt.Task.Job {
			job = s.editJob(attempt.Task.Job)
		}
		if job.needsMaps() {
			s.rerunOrphan(job, attempt.Task, s.Task(attempt.Task))
		} else {
			job.MapsOrphaned = true
		}
	}
}

// rerunOrphans reruns each of a job's maps whose output was lost earlier.
func (s *State) rerunOrphans(job Job) {
	if !job.MapsOrphaned {
		return
	}
	job.MapsOrphaned = false
	for index := range job.Maps.Total() {
		id := model.TaskID{Job: job.ID(), Index: index}
		if task := s.Task(id); task.State == model.State_SUCCEEDED && !s.isHeld(id, task) {
			s.rerunOrphan(job, id, task)
		}
	}
}

func (s *State) isHeld(id model.TaskID, task *model.Task) bool {
	return s.HoldsMapOutput(task.Last().GetTracker(), model.AttemptID{Task: id, Number: task.Last().GetNumber()})
}

func (s *State) rerunOrphan(job Job, id model.TaskID, task *model.Task) {
	job.Tally.Lost++
	s.revokeSuccess(job, id, task, model.State_PENDING, model.Result_OBSOLETE, "its output was lost with tracker "+task.Last().Tracker)
}

// rerunUnfetched reruns the maps whose output a reduce could not fetch. One report is enough.
func (s *State) rerunUnfetched(job Job, maps []*model.AttemptRef, fetcher string) {
	for _, ref := range maps {
		id := ref.ID()
		if id.Task.Job != job.ID() || !job.isMap(id.Task) {
			continue
		}
		task := s.Task(id.Task)
		holder := task.Last().GetTracker()
		if !s.HoldsMapOutput(holder, id) {
			continue
		}

		s.trackerToMapOutputs.Remove(holder, id)
		job.Tally.Failed++
		s.recordOutcome(job.ID(), holder, model.Result_FAILED)
		cause := fmt.Sprintf("tracker %s could not fetch its output from tracker %s", fetcher, holder)
		if task.FetchFailures++; task.FetchFailures < maxFetchFailures {
			s.revokeSuccess(job, id.Task, task, model.State_PENDING, model.Result_FAILED, cause)
			continue
		}
		// The job fails even if it tolerates failed maps, since other reduces may have used this one's
		// output.
		s.revokeSuccess(job, id.Task, task, model.State_FAILED, model.Result_FAILED, cause+"; check that the trackers reach each other's --advertise addresses")
		s.stopJob(job, model.State_FAILED, fmt.Sprintf("the output of %s could not be fetched %d times", job.Spec.TaskName(id.Task.Index), task.FetchFailures))
		return
	}
}

// replacesOtherOutput reports whether a map has just succeeded, and may have done so before with other output.
func replacesOtherOutput(task *model.Task) bool {
	if task.State != model.State_SUCCEEDED {
		return false
	}
	digest, earlier := task.Last().Result.OutputDigest, task.Attempts[:len(task.Attempts)-1]
	for _, a := range slices.Backward(earlier) {
		if a.Result.OutputDigest != 0 || a.Result.Outcome == model.Result_OBSOLETE {
			return digest == 0 || digest != a.Result.OutputDigest
		}
	}
	// An old tracker gives no digest, and the oldest attempts are not kept.
	return task.FetchFailures > 0 || len(task.Attempts) == keptAttempts
}

// rerunReduces starts every reduce over that has begun. That uses none of their retries.
func (s *State) rerunReduces(job Job, cause string) {
	for index := job.Maps.Total(); index < job.Counts.Total(); index++ {
		id := model.TaskID{Job: job.ID(), Index: index}
		switch task := s.Task(id); task.State {
		case model.State_SUCCEEDED:
			job.Tally.Lost++
			s.revokeSuccess(job, id, task, model.State_PENDING, model.Result_OBSOLETE, cause)
		case model.State_RUNNING:
			for _, attempt := range runningOf(id, task) {
				s.abortAttempt(attempt, &model.Result{Outcome: model.Result_STOPPED, Cause: cause}, "")
			}
		default:
			s.denyReclaim(model.AttemptID{Task: id, Number: task.Last().GetNumber()})
		}
	}
}

// revokeSuccess moves a map or a reduce that had succeeded to the state next. That uses none of its retries.
func (s *State) revokeSuccess(job Job, id model.TaskID, task *model.Task, next model.State, outcome model.Result_Outcome, cause string) {
	last := task.Last()
	task.State, last.Result.Outcome, last.Result.Cause = next, outcome, cause
	job.Tally.StderrBytes -= last.Result.StderrSize
	subtractCounters(job, task)

	s.unstoreTask(job, id)
	s.storeTask(job, id, task)
	job.recount(id, model.State_SUCCEEDED, next)
	s.emit(model.Event{
		Kind: model.Notice_ATTEMPT_ENDED, Job: id.Job, Attempt: model.AttemptID{Task: id, Number: last.Number},
		Tracker: last.Tracker, Result: last.Result, State: next,
	})
}
