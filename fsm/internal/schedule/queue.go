package schedule

import (
	"slices"

	"github.com/drover/drover/fsm/model"
)

// maxQueuesScanned bounds the work of wantedByOtherUser. With more queues than this, one slot matters little to a share.
const maxQueuesScanned = 32

// queueDepth is how many of a job's tasks may be queued on a tracker behind each slot. Queueing keeps a
// slot busy with very short tasks, which would otherwise spend most of their time waiting for a commit.
func (r *round) queueDepth(c *candidate) int {
	// A queued task counts as started. So jobs are not queued if that would do harm: with --on-lost fail
	// the loss of the tracker would fail the task, and --max-fails would stop the job too late. A preemptible
	// task could take a slot that another job has come to wait for.
	if c.need != model.OneSlot || c.Spec.Exclusive || c.preemptible || c.Spec.OnLost == model.JobSpec_FAIL || len(c.Spec.Near) > 0 || c.Spec.Controls.GetMaxFails() > 0 {
		return 0
	}
	return r.QueueDepth(c.ID())
}

// mayQueue reports whether one more of a job's tasks may be queued on a full tracker. The queue may hold
// depth tasks for each slot that is running a short task. The job's last attempt on that host must have
// succeeded, unless the job fails on all hosts alike. No other job may be waiting for the tracker.
func (r *round) mayQueue(c *candidate, s *target, depth int) bool {
	if s.shortBefore == nil {
		s.shortBefore = new(int)
		for attempt := range r.state.Attempts(s.Name) {
			if r.queueDepth(r.candidate(attempt.Task.Job)) > 0 {
				*s.shortBefore++
			}
		}
	}
	queued := -s.free.Slots
	running := min(*s.shortBefore+s.shortAssigned-queued, int(s.Slots)) // any more have ended, and await their copies
	if queued < 0 || queued >= min(running*depth, model.MaxAttemptsHeld-model.MaxSlots) {
		return false
	}
	record := r.state.HostRecord(c.ID(), s.Host)
	hostAllows := record.Succeeded && record.Streak == 0 || record.Blacklisted() && r.failsEverywhere(c)
	return hostAllows && c.suits(s.Tracker) && r.placer.reserved[s.Name].Slots == 0 &&
		!r.wantedByBlockedJob(s.Tracker, func(*candidate) bool { return true }) && !r.wantedByOtherUser(c.User, s.Tracker)
}

// wantedByOtherUser reports whether another user's job could use a tracker's next free slot, and cannot be queued.
// Its turn may come later in this round. A task that is queued counts in its user's share although it has no slot,
// so queueing would let that job take a slot that is due to the user.
func (r *round) wantedByOtherUser(user string, t *model.Tracker) bool {
	if r.unqueueable == nil {
		r.unqueueable = []*candidate{}
		scanned := 0
		for head := range r.state.QueueHeads() {
			if c := r.candidate(head.Job); !c.preemptible && r.queueDepth(c) == 0 {
				r.unqueueable = append(r.unqueueable, c)
			}
			if scanned++; scanned == maxQueuesScanned {
				break
			}
		}
	}
	return slices.ContainsFunc(r.unqueueable, func(c *candidate) bool {
		return c.User != user && c.allowance > 0 && c.suits(t) && c.needOn(t).FitsIn(r.headroom(c)) && !r.avoidsHost(c, t) && r.reservationOf(c.ID()) == nil
	})
}

// failsEverywhere reports whether a job has blacklisted every host that could run it, even those that take no work now.
func (r *round) failsEverywhere(c *candidate) bool {
	if c.failsEverywhere == nil {
		c.failsEverywhere = new(true)
		for _, t := range r.state.Trackers() {
			if r.rank(c, t) == trusted && c.suits(t) {
				*c.failsEverywhere = false
				break
			}
		}
	}
	return *c.failsEverywhere
}
