package state

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/drover/drover/fsm/model"
)

// A QueueEntry stands for a job that is ready to start a task, and waits only for free capacity.
//
// Each user has one queue for each combination of needs: CPUs, memory, GPUs, labels and format. If the
// first job of a queue fits on no tracker, none of the others does, so the scheduler can skip them all at
// once.
type QueueEntry struct {
	User     string
	needs    string
	priority model.Priority
	Job      model.JobID
}

func (a QueueEntry) compare(b QueueEntry) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.needs, b.needs), a.CompareOrder(b))
}

// CompareOrder is negative if a runs before b, of one user's jobs: by priority, and then by age.
func (a QueueEntry) CompareOrder(b QueueEntry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Job, b.Job))
}

// QueueHeads yields the first entry of each queue, ordered by user.
func (s *State) QueueHeads() iter.Seq[QueueEntry] {
	return func(yield func(QueueEntry) bool) {
		for first, ok := s.queuedFrom(QueueEntry{priority: math.MaxInt32}); ok && yield(first); {
			first, ok = s.queuedFrom(QueueEntry{first.User, first.needs, math.MinInt32, math.MaxUint64})
		}
	}
}

// NextInQueue returns the entry after t in its queue, if there is one.
func (s *State) NextInQueue(t QueueEntry) (QueueEntry, bool) {
	t.Job++
	next, ok := s.queuedFrom(t)
	return next, ok && next.User == t.User && next.needs == t.needs
}

func (s *State) queuedFrom(from QueueEntry) (QueueEntry, bool) {
	for t := range s.ready.From(from) {
		return t, true
	}
	return QueueEntry{}, false
}

// SlotsOf is how many slots a user's attempts hold.
func (s *State) SlotsOf(user string) int { return s.userToSlots.At(user) }

// Allowance is how many more attempts of the job may start, given --max-running. It is 0 while the job is
// held or waits for another.
func (j Job) Allowance() int {
	switch c := j.Spec.GetControls(); {
	case j.State.Finished(), len(j.Awaits) > 0, c.GetHeld() && !j.Verdict.Finished():
		return 0
	case c.GetMaxRunning() == 0:
		return math.MaxInt
	default:
		return max(0, int(c.GetMaxRunning())-int(j.Counts.Running+j.SpeculativeAttempts))
	}
}

// Ready reports whether one of the job's tasks waits only for free capacity.
func (j Job) Ready() bool { return j.Startable() > 0 }

// Startable is how many of the job's tasks could start now, if there were capacity.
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

// Need is the capacity that the job's next attempt will take.
func (j Job) Need() model.Amount {
	if j.publishing() {
		return model.OneSlot
	}
	return j.Spec.Controls.Need()
}

// QueueEntry returns the entry that the job has while it is Ready.
func (j Job) QueueEntry() QueueEntry {
	t := QueueEntry{User: j.User, priority: j.Spec.Controls.GetPriority(), Job: j.ID()}
	if j.Need() != model.OneSlot || len(j.Spec.Require) > 0 || j.format > model.FirstFormat {
		t.needs = fmt.Sprintf("%v%q%d", j.Need(), j.Spec.Require, j.format)
	}
	return t
}

// requeue brings the queues up to date with a job that a command has edited.
func (s *State) requeue(before, after Job) {
	if before.Ready() == after.Ready() && before.Spec == after.Spec && before.publishing() == after.publishing() {
		return
	}
	if before.Ready() {
		s.ready.Delete(before.QueueEntry())
	}
	if after.Ready() {
		s.ready.Set(after.QueueEntry(), struct{}{})
	}
}
