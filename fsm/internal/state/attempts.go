package state

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// These shape the state as entries are applied, so changing either needs a new
// format.
const (
	// maxLosses fails a task that may be what kills its trackers.
	maxLosses = 5
	// keptAttempts bounds a task's record.
	keptAttempts = 16
)

// Attempts yields the running attempts of a tracker.
func (s *State) Attempts(tracker string) iter.Seq[model.AttemptID] {
	return s.trackerToAttempts.Values(tracker)
}

// RunsOn reports whether an attempt is running, and on this tracker.
func (s *State) RunsOn(attempt model.AttemptID, tracker string) bool {
	holder, ok := s.attemptToTracker.Get(attempt)
	return ok && holder == tracker
}

// IsLaunching reports whether an attempt has yet to be accepted by its tracker.
func (s *State) IsLaunching(attempt model.AttemptID) bool { return s.launching.Has(attempt) }

func (s *State) attemptsOfJob(job model.JobID) []model.AttemptID {
	var attempts []model.AttemptID
	for attempt := range s.attemptToTracker.From(model.AttemptID{Task: model.TaskID{Job: job}}) {
		if attempt.Task.Job != job {
			break
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}

// launch starts the next attempt of a pending task, and reports whether id is that.
func (s *State) launch(id model.AttemptID, tracker string) bool {
	if !s.pending.has(id.Task) {
		return false
	}
	task := decodeTask(s.resting.At(id.Task))
	if id.Number != task.NextAttempt() {
		return false
	}

	task.State = model.State_RUNNING
	task.Attempts = append(task.Attempts, &model.Attempt{Number: id.Number, Tracker: tracker, AssignedMs: s.wallMS})
	s.pending.remove(id.Task)
	s.resting.Delete(id.Task)
	s.indexAttempt(id, task)
	s.launching.Set(id, s.now)

	job := s.editJob(id.Task.Job)
	job.Counts.Pending--
	job.Counts.Running++
	if job.State == model.State_PENDING {
		job.State, job.StartedMs = model.State_RUNNING, s.wallMS
	}
	s.emit(model.Event{Kind: model.AttemptLaunched, Job: job.ID(), Attempt: id, Tracker: tracker})
	return true
}

func (s *State) indexAttempt(id model.AttemptID, task *model.Task) {
	tracker := task.Last().Tracker
	s.attemptToTask.Set(id, task)
	s.attemptToTracker.Set(id, tracker)
	s.trackerToAttempts.Add(tracker, id)
}

func (s *State) unindexAttempt(id model.AttemptID) {
	s.trackerToAttempts.Remove(s.attemptToTracker.At(id), id)
	s.attemptToTracker.Delete(id)
	s.attemptToTask.Delete(id)
	s.launching.Delete(id)
}

// finishAttempt ends a running attempt, and its job if nothing else is left.
func (s *State) finishAttempt(id model.AttemptID, result *model.Result) {
	job := s.editJob(id.Task.Job)
	s.endAttempt(job, id, result)
	s.endJobIfDone(job)
}

// endAttempt ends a running attempt of an edited job.
func (s *State) endAttempt(job Job, id model.AttemptID, result *model.Result) {
	task := proto.CloneOf(s.attemptToTask.At(id))
	last := task.Last()
	last.Result = result
	task.State = judge(task, job.Spec)
	if result.Outcome == model.Result_RETURNED {
		task.Attempts = task.Attempts[:len(task.Attempts)-1]
	} else {
		job.InlineBytes += inlineBytes(result)
		job.InlineBytes -= trimHistory(task)
	}

	s.unindexAttempt(id)
	s.rest(id.Task, task)
	job.Counts.Running--
	*counter(job.Counts, task.State)++
	s.emit(model.Event{
		Kind: model.AttemptEnded, Job: job.ID(), Attempt: id, Tracker: last.Tracker, Result: last.Result, State: task.State,
	})
}

// judge charges a task for its last attempt, and returns its new state.
func judge(task *model.Task, spec *model.JobSpec) model.State {
	last := task.Last()
	switch last.Result.Outcome {
	case model.Result_SUCCEEDED:
		return model.State_SUCCEEDED
	case model.Result_KILLED:
		return model.State_KILLED
	case model.Result_RETURNED:
		return model.State_PENDING
	case model.Result_FAILED:
		if task.Failures++; task.Failures > spec.Retries {
			return model.State_FAILED
		}
		return model.State_PENDING
	case model.Result_STOPPED: // lost, but surely through no fault of the task
	default:
		if task.Losses++; task.Losses >= maxLosses {
			last.Result = proto.CloneOf(last.Result)
			last.Result.Cause = fmt.Sprintf("lost %d times, so it may be what kills its trackers; last: %s", task.Losses, last.Result.Cause)
			return model.State_FAILED
		}
	}
	if spec.OnLost == model.JobSpec_FAIL {
		return model.State_FAILED
	}
	return model.State_PENDING
}

// trimHistory drops the oldest attempts of a task, and the output of all but the
// last. It returns how much output that was.
func trimHistory(task *model.Task) (freed uint64) {
	for _, earlier := range task.Attempts[:len(task.Attempts)-1] {
		freed += inlineBytes(earlier.Result)
		earlier.Result.Stdout, earlier.Result.StderrTail = nil, nil
	}
	task.Attempts = task.Attempts[max(0, len(task.Attempts)-keptAttempts):]
	return freed
}

func inlineBytes(r *model.Result) uint64 { return uint64(len(r.GetStdout()) + len(r.GetStderrTail())) }
