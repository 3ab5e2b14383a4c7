package state

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

func (s *State) killJob(c *model.KillJob) error {
	id := model.JobID(c.Job)
	job, ok := s.jobs.Get(id)
	if !ok {
		return fmt.Errorf("kill %s: %w", id, ErrNotFound)
	}
	switch {
	case job.State.Finished():
	case c.Discard:
		s.stopJob(s.editJob(id), model.State_KILLED, c.Reason)
	case s.format >= 2 && job.Verdict.Finished(): // it is stopping already
	case s.format < 2 || !job.Publishing() || !job.hasResultsToPublish():
		s.stopAndPublish(s.editJob(id), model.State_KILLED, c.Reason)
	default: // only its publisher is left, and goes on
		job = s.editJob(id)
		job.Verdict, job.Reason = model.State_KILLED, c.Reason
		s.stopAwaiting(job)
	}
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
	killed := &model.Result{Outcome: model.Result_KILLED, Cause: "killed by " + c.By, TaskSpared: c.Attempt != nil}

	if c.Attempt != nil {
		attempt.Number = *c.Attempt
		s.stopAttempt(attempt, killed, c.By)
		s.denyReclaim(attempt)
		return nil
	}
	if task.State.Finished() || isFinal(task.Last().GetEnding()) {
		return nil
	}
	s.emit(model.Event{Kind: model.Notice_TASK_KILLED, Job: id.Job, Attempt: attempt, By: c.By})
	if task.State == model.State_RUNNING {
		for _, running := range runningOf(id, task) {
			s.stopAttempt(running, killed, c.By)
		}
		return nil
	}
	job := s.editJob(id.Job)
	if s.waiting.has(id) {
		s.release(job, run{id.Index, id.Index + 1})
	}
	s.unstoreTask(job, id)
	task.State = model.State_KILLED
	s.storeTask(job, id, task)
	job.recount(id, model.State_PENDING, model.State_KILLED)
	s.advance(job, id, task)
	return nil
}
