package state

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/drover/drover/fsm/model"
)

// A Ticket is the place of a job that waits for nothing but room. Each user has a line
// for each shape of task, so that a scheduler that finds no room for one job can pass
// over all that are like it, however many.
type Ticket struct {
	User     string
	shape    string
	priority model.Priority
	Job      model.JobID
}

func (a Ticket) compare(b Ticket) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.shape, b.shape), a.Urgency(b))
}

// Urgency is negative if a comes before b, of one user's jobs.
func (a Ticket) Urgency(b Ticket) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Job, b.Job))
}

// Lines yields the first ticket of each line, by user.
func (s *State) Lines() iter.Seq[Ticket] {
	return func(yield func(Ticket) bool) {
		for first, ok := s.ticketFrom(Ticket{priority: math.MaxInt32}); ok && yield(first); {
			first, ok = s.ticketFrom(Ticket{first.User, first.shape, math.MinInt32, math.MaxUint64})
		}
	}
}

// Behind returns the ticket after another in its line, if there is one.
func (s *State) Behind(t Ticket) (Ticket, bool) {
	t.Job++
	next, ok := s.ticketFrom(t)
	return next, ok && next.User == t.User && next.shape == t.shape
}

func (s *State) ticketFrom(from Ticket) (Ticket, bool) {
	for t := range s.ready.From(from) {
		return t, true
	}
	return Ticket{}, false
}

// SlotsOf is how many slots a user's attempts hold.
func (s *State) SlotsOf(user string) int { return s.userToSlots.At(user) }

// Allowance is how many more attempts of the job may start.
func (j Job) Allowance() int {
	switch c := j.Spec.GetControls(); {
	case j.State.Finished(), len(j.Awaits) > 0, c.GetHeld() && !j.Verdict.Finished():
		return 0
	case c.GetMaxRunning() == 0:
		return math.MaxInt
	default:
		return max(0, int(c.GetMaxRunning())-int(j.Counts.Running+j.Twins))
	}
}

// Ready reports whether one of the job's tasks waits for nothing but room.
func (j Job) Ready() bool { return j.Startable() > 0 }

// Startable is how many of them do.
func (j Job) Startable() int {
	pending := j.Counts.Pending
	if j.Maps.Finished() < j.Maps.Total() {
		pending = j.Maps.Pending
	} else if j.publishing() {
		if pending = 0; j.Publisher == model.State_PENDING {
			pending = 1
		}
	}
	return min(int(pending), j.Allowance())
}

// Need is what the job's next attempt will hold.
func (j Job) Need() model.Amount {
	if j.publishing() {
		return model.OneSlot
	}
	return j.Spec.Controls.Need()
}

// Ticket is the job's, while it is Ready.
func (j Job) Ticket() Ticket {
	t := Ticket{User: j.User, priority: j.Spec.Controls.GetPriority(), Job: j.ID()}
	if j.Need() != model.OneSlot || len(j.Spec.Require) > 0 || j.format > model.FirstFormat {
		t.shape = fmt.Sprintf("%v%q%d", j.Need(), j.Spec.Require, j.format)
	}
	return t
}

// reissueTicket brings the lines up to date with a job that a command has edited.
func (s *State) reissueTicket(before, after Job) {
	if before.Ready() == after.Ready() && before.Spec == after.Spec && before.publishing() == after.publishing() {
		return
	}
	if before.Ready() {
		s.ready.Delete(before.Ticket())
	}
	if after.Ready() {
		s.ready.Set(after.Ticket(), struct{}{})
	}
}
