package state

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A tracker can be told to signal a running attempt, to time it differently, or to end it. The instruction
// waits in the attempt's record until the tracker's next reply, which delivers it exactly once.
//
// An attempt that is told to end goes on running in the state until its tracker reports that it has gone.
// So its task cannot start again while it is still writing a checkpoint.

// TakesInstructions reports whether a running attempt's tracker would obey any.
func (s *State) TakesInstructions(id model.AttemptID) bool {
	return s.format >= 2 && s.trackers.At(s.attemptToTracker.At(id)).NewestFormat() >= 2
}

// editRunning changes the record of a running attempt.
func (s *State) editRunning(id model.AttemptID, change func(*model.Attempt)) {
	task := proto.CloneOf(s.attemptToTask.At(id))
	change(task.Attempt(id.Number))
	s.replaceTask(s.jobs.At(id.Task.Job), id.Task, task)
}

// instruct adds to what a running attempt's tracker is to be told, if it TakesInstructions.
func (s *State) instruct(id model.AttemptID, add func(*model.Instruction)) {
	if s.TakesInstructions(id) {
		s.editRunning(id, func(a *model.Attempt) {
			a.Instruction = cmp.Or(a.Instruction, new(model.Instruction))
			add(a.Instruction)
			s.trackerToInstructed.Add(a.Tracker, id)
		})
	}
}

// takeInstructions removes and returns those for a tracker.
func (s *State) takeInstructions(tracker string) (all []*model.Instruction) {
	for _, id := range s.trackerToInstructed.Drain(tracker) {
		s.editRunning(id, func(a *model.Attempt) {
			a.Instruction.Attempt = id.Ref()
			all, a.Instruction = append(all, a.Instruction), nil
		})
	}
	return all
}

// retime tells a running attempt its job's Timing.
func (s *State) retime(job Job, id model.AttemptID) {
	if !job.isPublisher(id.Task) {
		s.instruct(id, func(i *model.Instruction) { i.Timing = job.Spec.Controls.Timing() })
	}
}

// askToEnd tells a running attempt to end, with the outcome and the cause in result. If its tracker would not
// obey, it aborts the attempt.
func (s *State) askToEnd(id model.AttemptID, result *model.Result, by string) {
	switch a := s.Running(id); {
	case a == nil, isFinal(a.Ending), a.Ending != nil && result.Outcome == model.Result_PREEMPTED:
	case !s.TakesInstructions(id):
		s.abortAttempt(id, result, by)
	default:
		s.editRunning(id, func(a *model.Attempt) { a.Ending = result })
		s.instruct(id, func(i *model.Instruction) { i.End = true })
	}
}

// isFinal reports whether a result kills its task for good.
func isFinal(r *model.Result) bool { return r.GetOutcome() == model.Result_KILLED && !r.TaskSpared }

// waitsForGrace reports whether an attempt that is stopped goes on running until it has gone. An attempt that the
// state has ended gets no more than the default grace, since its slot, its share and its task are free at once.
func (s *State) waitsForGrace(id model.AttemptID) bool {
	job := s.jobs.At(id.Task.Job)
	return job.Spec.Controls.Timing().KillGraceMs > model.DefaultKillGrace.Milliseconds() && !job.isPublisher(id.Task) && s.TakesInstructions(id)
}

// stopAttempt ends an attempt at once, or tells it to end if it waitsForGrace.
func (s *State) stopAttempt(id model.AttemptID, result *model.Result, by string) {
	if s.waitsForGrace(id) {
		s.askToEnd(id, result, by)
	} else {
		s.abortAttempt(id, result, by)
	}
}

// asAsked returns the result of an attempt that was told to end, given how it did end. A task may exit with 0
// once it has asked for its own requeue, so even a success is overruled, unless it only forestalls a preemption.
func asAsked(ending, result *model.Result) *model.Result {
	switch {
	case ending == nil, isFinal(result), result.Outcome == model.Result_RETURNED && !isFinal(ending):
		return result
	case ending.Outcome == model.Result_PREEMPTED && result.Outcome == model.Result_SUCCEEDED:
		return result
	}
	result = proto.CloneOf(result)
	result.Outcome, result.Cause, result.TaskSpared = ending.Outcome, ending.Cause, ending.TaskSpared
	result.Reclaimable, result.LaunchExpired, result.Fatal, result.Counters, result.OutputDigest = false, false, false, nil, 0
	return result
}

// addressed returns the running attempts of a job or of one task, without the publisher's, and an event about
// them. It fails if there are none.
func (s *State) addressed(id model.JobID, index *uint32, verb string) ([]model.AttemptID, model.Event, error) {
	job, ok := s.jobs.Get(id)
	if !ok || job.State.Finished() {
		return nil, model.Event{}, fmt.Errorf("%w: %s has ended, so there is nothing to %s; `drover job retry` runs again what did not succeed", ErrConflict, id, verb)
	}
	attempts := slices.DeleteFunc(s.attemptsOfJob(id), func(a model.AttemptID) bool {
		return job.isPublisher(a.Task) || index != nil && a.Task.Index != *index
	})
	e := model.Event{Job: id, Count: uint64(len(attempts))}
	switch {
	case len(attempts) == 0 && index != nil:
		return nil, e, fmt.Errorf("%w: task %s of %s is not running, so there is nothing to %s; `drover job tasks %d` shows its state", ErrConflict, job.Spec.TaskName(*index), id, verb, id.Number())
	case len(attempts) == 0:
		return nil, e, fmt.Errorf("%w: %s has no running task to %s; `drover job why %d` says what it waits for", ErrConflict, id, verb, id.Number())
	case index != nil:
		e.Attempt = attempts[0]
	}
	return attempts, e, nil
}

func (s *State) signalJob(c *model.SignalJob) error {
	attempts, e, err := s.addressed(model.JobID(c.Job), c.Task, "signal")
	if err != nil {
		return err
	}
	for _, id := range attempts {
		if !s.TakesInstructions(id) {
			return fmt.Errorf("%w: tracker %s runs a task of %s, and is too old to pass on a signal; none was sent", ErrConflict, s.attemptToTracker.At(id), e.Job)
		}
	}
	for _, id := range attempts {
		s.instruct(id, func(i *model.Instruction) {
			// As in the kernel, a signal that is still pending is not queued twice.
			i.Signals = append(slices.DeleteFunc(i.Signals, func(name string) bool { return name == c.Signal }), c.Signal)
		})
	}
	e.Kind, e.Subject, e.By = model.Notice_JOB_SIGNALLED, c.Signal, c.By
	s.emit(e)
	return nil
}

func (s *State) requeueJob(c *model.RequeueJob) error {
	attempts, e, err := s.addressed(model.JobID(c.Job), c.Task, "requeue")
	if err != nil {
		return err
	} else if !slices.ContainsFunc(attempts, func(id model.AttemptID) bool { return !isFinal(s.Running(id).Ending) }) {
		return fmt.Errorf("%w: what runs of %s has been killed, and is ending; `drover job retry` runs it again afterwards", ErrConflict, e.Job)
	}
	e.Kind, e.By = model.Notice_JOB_REQUEUED, c.By
	s.emit(e)
	requeued := &model.Result{Outcome: model.Result_REQUEUED, Cause: "requeued by " + c.By}
	for _, id := range attempts {
		s.askToEnd(id, requeued, c.By)
	}
	return nil
}

func (s *State) preempt(c *model.Preempt) {
	preempted := &model.Result{Outcome: model.Result_PREEMPTED, Cause: "it gave way to " + model.JobID(c.Job).String()}
	for _, ref := range c.Attempts {
		if id := ref.ID(); s.Running(id) != nil && s.jobs.At(id.Task.Job).IsPreemptible(id.Task) {
			s.askToEnd(id, preempted, "")
		}
	}
}
