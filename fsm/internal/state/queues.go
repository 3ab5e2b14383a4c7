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
// Each user has one queue for each kind of need. If the first job of a queue fits on no tracker, none of the
// others does, so the scheduler can skip them all at once.
type QueueEntry struct {
	Queue
	priority model.Priority
	Job      model.JobID
}

// A Queue is what the jobs in one have in common.
type Queue struct {
	User        string
	Preemptible bool
	Need        model.Amount
	exclusive   bool
	others      string // all else that decides where and whether a task may start
}

// Wide reports whether a task of the queue needs more than one plain slot.
func (q Queue) Wide() bool { return q.Need != model.OneSlot || q.exclusive }

func (a QueueEntry) compare(b QueueEntry) int {
	if a.Queue == b.Queue {
		return a.CompareOrder(b)
	} else if a.User == b.User && a.Preemptible != b.Preemptible {
		if a.Preemptible {
			return +1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Need.Slots, b.Need.Slots), cmp.Compare(a.Need.GPUs, b.Need.GPUs),
		cmp.Compare(a.Need.Memory, b.Need.Memory), cmp.Compare(a.others, b.others))
}

// CompareOrder is negative if a runs before b, of one user's jobs: by priority, and then by age.
func (a QueueEntry) CompareOrder(b QueueEntry) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.Job, b.Job))
}

// QueueHeads yields the first entry of each queue, ordered by user.
func (s *State) QueueHeads() iter.Seq[QueueEntry] {
	return func(yield func(QueueEntry) bool) {
		for head, ok := s.HeadAfter(Queue{}); ok && yield(head); {
			head, ok = s.HeadAfter(head.Queue)
		}
	}
}

// HeadAfter returns the first entry of the queue that follows q. A Queue with only a User precedes all of theirs.
func (s *State) HeadAfter(q Queue) (QueueEntry, bool) {
	return s.queuedFrom(QueueEntry{q, math.MinInt32, math.MaxUint64})
}

// NextInQueue returns the entry after t in its queue, if there is one.
func (s *State) NextInQueue(t QueueEntry) (QueueEntry, bool) { return s.QueuedAfter(t.Queue, t) }

// QueuedAfter returns the first entry of a queue that runs after t, which may be in another of the user's.
func (s *State) QueuedAfter(q Queue, t QueueEntry) (QueueEntry, bool) {
	next, ok := s.queuedFrom(QueueEntry{q, t.priority, t.Job + 1})
	return next, ok && next.Queue == q
}

func (s *State) queuedFrom(from QueueEntry) (QueueEntry, bool) {
	for t := range s.ready.From(from) {
		return t, true
	}
	return QueueEntry{}, false
}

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
	pending := j.Counts.Pending - j.Waiting
	if j.Maps.Finished() < j.Maps.Total() {
		pending = j.Maps.Pending
	} else if j.Publishing() {
		if pending = 0; j.Publisher == model.State_PENDING {
			pending = 1
		}
	}
	return min(int(pending), j.Allowance())
}

// Need is the least capacity that the job's next attempt will take.
func (j Job) Need() model.Amount {
	if j.Publishing() {
		return model.OneSlot
	}
	return j.Spec.Controls.Need()
}

// Exclusive reports whether the job's next attempt will take a whole tracker.
func (j Job) Exclusive() bool { return j.Spec.Exclusive && !j.Publishing() }

// NeedOn is the capacity that the job's next attempt would take on a tracker.
func (j Job) NeedOn(t *model.Tracker) model.Amount {
	need := j.Need()
	if j.Exclusive() {
		need.Slots, need.GPUs = max(need.Slots, t.Capacity().Slots), max(need.GPUs, t.Capacity().GPUs)
	}
	return need
}

// QueueEntry returns the entry that the job has while it is Ready.
func (j Job) QueueEntry() QueueEntry {
	t := QueueEntry{Queue{j.User, j.Spec.Preemptible && !j.Publishing(), j.Need(), j.Exclusive(), ""}, j.Spec.Controls.GetPriority(), j.ID()}
	if len(j.Spec.Require) > 0 || j.format > model.FirstFormat || j.Publishing() {
		t.others = fmt.Sprintf("%q %q %d %t %t", j.Spec.Require, j.Spec.Avoid, j.format, j.Exclusive(), j.Publishing())
	}
	return t
}

// requeue brings the queues up to date with a job that a command has edited.
func (s *State) requeue(before, after Job) {
	if before.Ready() == after.Ready() && before.Spec == after.Spec && before.Publishing() == after.Publishing() {
		return
	}
	s.noteShareChange(after.User)
	if before.Ready() {
		s.ready.Delete(before.QueueEntry())
	}
	if after.Ready() {
		s.ready.Set(after.QueueEntry(), struct{}{})
	}
}
