package state

import (
	"iter"
	"time"

	"github.com/drover/drover/fsm/model"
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

// A Launch is an attempt that its tracker has not accepted yet.
type Launch struct {
	Attempt    model.AttemptID
	Tracker    string
	AssignedAt time.Duration
}

// Launches yields every attempt that has been assigned and not accepted yet.
func (s *State) Launches() iter.Seq[Launch] {
	return func(yield func(Launch) bool) {
		for id, at := range s.launching.All() {
			if !yield(Launch{id, s.attemptToTracker.At(id), at}) {
				return
			}
		}
	}
}

// AttemptsFrom yields the running attempts of a job and of all later ones, with their tasks.
func (s *State) AttemptsFrom(job model.JobID) iter.Seq2[model.AttemptID, *model.Task] {
	return s.attemptToTask.From(model.AttemptID{Task: model.TaskID{Job: job}})
}

// Running returns an attempt that runs, or nil.
func (s *State) Running(id model.AttemptID) *model.Attempt {
	return s.attemptToTask.At(id).Attempt(id.Number)
}

func (s *State) attemptsOfJob(job model.JobID) (attempts []model.AttemptID) {
	for attempt := range s.AttemptsFrom(job) {
		if attempt.Task.Job != job {
			break
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}

// runningOf returns the running attempts of a task. There are two if one is speculative.
func runningOf(id model.TaskID, task *model.Task) (attempts []model.AttemptID) {
	for _, a := range task.GetAttempts() {
		if a.Result == nil {
			attempts = append(attempts, model.AttemptID{Task: id, Number: a.Number})
		}
	}
	return attempts
}

func (s *State) indexAttempt(job Job, id model.AttemptID, task *model.Task) {
	a := task.Attempt(id.Number)
	s.hold(job.User, job.HoldingOf(id.Task, a.Need()))
	if a.Instruction != nil {
		s.trackerToInstructed.Add(a.Tracker, id)
	}
	s.trackerToAttempts.Add(a.Tracker, id)
	s.attemptToTracker.Set(id, a.Tracker)
	s.attemptToTask.Set(id, task)
}

func (s *State) unindexAttempt(job Job, id model.AttemptID, a *model.Attempt) {
	s.hold(job.User, job.HoldingOf(id.Task, model.Amount{}.Minus(a.Need())))
	if a.Instruction != nil {
		s.trackerToInstructed.Remove(a.Tracker, id)
	}
	s.trackerToAttempts.Remove(a.Tracker, id)
	s.attemptToTracker.Delete(id)
	s.attemptToTask.Delete(id)
	s.launching.Delete(id)
}

// A Holding is what a user's running attempts take.
type Holding struct{ Regular, Preemptible model.Amount }

// Plus returns the sum of two holdings.
func (h Holding) Plus(g Holding) Holding {
	return Holding{h.Regular.Plus(g.Regular), h.Preemptible.Plus(g.Preemptible)}
}

// HoldingOf returns the holding of an attempt at one of the job's tasks.
func (j Job) HoldingOf(id model.TaskID, need model.Amount) Holding {
	if j.IsPreemptible(id) {
		return Holding{Preemptible: need}
	}
	return Holding{Regular: need}
}

// IsPreemptible reports whether attempts at one of the job's tasks give way to other jobs.
func (j Job) IsPreemptible(id model.TaskID) bool {
	return j.Spec.GetPreemptible() && !j.isPublisher(id)
}

// Holding returns what a user's attempts take.
func (s *State) Holding(user string) Holding { return s.userToHolding.At(user) }

// Holdings yields the holding of each user who has a running attempt.
func (s *State) Holdings() iter.Seq2[string, Holding] { return s.userToHolding.All() }

// SlotsOf is how many slots a user's attempts hold.
func (s *State) SlotsOf(user string) int {
	h := s.Holding(user)
	return h.Regular.Slots + h.Preemptible.Slots
}

func (s *State) hold(user string, change Holding) {
	s.noteShareChange(user)
	if sum := s.Holding(user).Plus(change); sum != (Holding{}) {
		s.userToHolding.Set(user, sum)
	} else {
		s.userToHolding.Delete(user)
	}
}
