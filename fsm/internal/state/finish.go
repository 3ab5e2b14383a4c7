package state

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// abortAttempt ends a running attempt in the state, and orders its tracker to kill the process.
func (s *State) abortAttempt(id model.AttemptID, result *model.Result, by string) {
	if tracker, running := s.attemptToTracker.Get(id); running {
		s.trackerToTasksToCleanup.Add(tracker, id)
		s.finishAttempt(id, result, by)
	}
}

// finishAttempt ends an attempt, and then its task and its job if that follows. by names the sweeper or
// the user that ended it, if any did. It does nothing if the attempt has ended already, as when an earlier
// attempt in the same batch ended the whole job.
func (s *State) finishAttempt(id model.AttemptID, result *model.Result, by string) {
	tracker, running := s.attemptToTracker.Get(id)
	if !running {
		return
	}
	job := s.editJob(id.Task.Job)
	result = asAsked(s.Running(id).Ending, result)
	task := s.endAttempt(job, id, result, by)
	if s.format >= 2 && job.feedsReduces(id.Task) && replacesOtherOutput(task) {
		s.rerunReduces(job, job.Spec.TaskName(id.Task.Index)+" ran again and gave other output than the first time")
	}
	s.advance(job, id.Task, task)
	if job.needsMaps() {
		s.rerunOrphans(job)
		s.rerunUnfetched(job, result.Unfetched, tracker)
	}
}

// endAttempt records the result of a running attempt, and returns its task in its new state. If the task
// has a second, speculative attempt that goes on, it stays running and uses no retry.
func (s *State) endAttempt(job Job, id model.AttemptID, result *model.Result, by string) *model.Task {
	result, counted := s.addCounters(job, s.withElapsedTime(id, result))
	if result.Outcome == model.Result_SUCCEEDED && job.SpeculativeAttempts > 0 {
		s.killOtherAttempt(job, id)
	}
	task := proto.CloneOf(s.attemptToTask.At(id))
	ended := task.Attempt(id.Number)
	s.unindexAttempt(job, id, ended)
	held := ended.Need()
	ended.Result, ended.Claim, ended.Ending, ended.Instruction, task.Counted = result, nil, nil, nil, counted

	if other := runningOf(id.Task, task); len(other) > 0 {
		ended.Result = proto.CloneOf(result) // which is about to be trimmed
		ended.Result.Reclaimable = false
		task.Attempts = append(task.Attempts[:len(task.Attempts)-2], ended, task.Attempt(other[0].Number))
		task.Speculated = result.Outcome != model.Result_RETURNED
		job.SpeculativeAttempts--
	} else {
		task.State = nextState(task, job.policy(id.Task))
	}
	if result.Outcome == model.Result_RETURNED {
		task.Attempts = slices.DeleteFunc(task.Attempts, func(a *model.Attempt) bool { return a == ended })
	} else {
		job.InlineBytes += inlineBytes(result)
		job.InlineBytes -= trimAttempts(task)
	}

	if task.State == model.State_RUNNING {
		s.attemptToTask.Set(model.AttemptID{Task: id.Task, Number: task.Last().Number}, task)
	} else {
		s.storeTask(job, id.Task, task)
		job.recount(id.Task, model.State_RUNNING, task.State)
	}
	if !job.isPublisher(id.Task) {
		tally(job.Tally, result, task.State)
		s.charge(job.User, ended, held, result.CpuUs, +1)
	}
	if task.State == model.State_SUCCEEDED && job.feedsReduces(id.Task) {
		s.trackerToMapOutputs.Add(ended.Tracker, id)
	}
	s.recordOutcome(job.ID(), ended.Tracker, result.Outcome)
	s.emit(model.Event{
		Kind: model.Notice_ATTEMPT_ENDED, Job: job.ID(), Attempt: id, Tracker: ended.Tracker, Result: ended.Result, State: task.State, By: by,
	})
	return task
}

// killOtherAttempt kills a task's other running attempt, if it has one, once the winner has succeeded.
func (s *State) killOtherAttempt(job Job, winner model.AttemptID) {
	for _, other := range runningOf(winner.Task, s.attemptToTask.At(winner)) {
		if other != winner {
			s.trackerToTasksToCleanup.Add(s.attemptToTracker.At(other), other)
			s.endAttempt(job, other, &model.Result{Outcome: model.Result_KILLED, Cause: fmt.Sprintf("attempt %d finished first", winner.Number)}, "")
		}
	}
}
