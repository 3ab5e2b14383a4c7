package state

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// killJob ends a job at once. Its trackers kill its attempts when they hear.
func (s *State) killJob(c *model.KillJob) error {
	id := model.JobID(c.Job)
	job, ok := s.jobs.Get(id)
	if !ok {
		return fmt.Errorf("kill %s: %w", id, ErrNotFound)
	}
	if job.State.Finished() {
		return nil
	}

	job = s.editJob(id)
	for _, attempt := range s.attemptsOfJob(id) {
		s.trackerToTasksToCleanup.Add(s.attemptToTracker.At(attempt), attempt)
		s.endAttempt(job, attempt, &model.Result{Outcome: model.Result_KILLED, Cause: c.Reason}, "")
	}
	s.pending.removeJob(id)
	job.Counts.Killed += job.Counts.Pending
	job.Counts.Pending = 0
	job.Reason = c.Reason
	s.endJob(job, model.State_KILLED)
	return nil
}

// killTask ends a task, or just one attempt at it.
func (s *State) killTask(c *model.KillTask) error {
	id := model.TaskID{Job: model.JobID(c.Job), Index: c.Task}
	if job, ok := s.jobs.Get(id.Job); !ok || id.Index >= job.Counts.Total() {
		return fmt.Errorf("kill %s: %w", id, ErrNotFound)
	}
	task := s.Task(id)
	attempt := model.AttemptID{Task: id, Number: task.Last().GetNumber()}
	running := task.State == model.State_RUNNING
	killed := &model.Result{Outcome: model.Result_KILLED, Cause: "killed by " + c.By, TaskSpared: c.Attempt != nil}

	if c.Attempt != nil {
		if running && attempt.Number == *c.Attempt {
			s.abortAttempt(attempt, killed, c.By)
		}
		return nil
	}
	if task.State.Finished() {
		return nil
	}
	s.emit(model.Event{Kind: model.Notice_TASK_KILLED, Job: id.Job, Attempt: attempt, By: c.By})
	if running {
		s.abortAttempt(attempt, killed, c.By)
		return nil
	}
	job := s.editJob(id.Job)
	s.rouse(job, id)
	task.State = model.State_KILLED
	s.rest(job, id, task)
	job.Counts.Pending--
	job.Counts.Killed++
	s.endJobIfDone(job)
	return nil
}
