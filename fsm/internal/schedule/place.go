package schedule

import (
	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// lookAhead is how many tasks of a job may be passed over in a round, each for a reason of its own.
const lookAhead = 200

// A candidate is a job as the deal goes on.
type candidate struct {
	state.Job
	need      model.Amount
	allowance int
	// helping is how many tasks a tracker is dealt at once, if they are too many to go round one by one.
	helping int
	// next is the index from which its tasks are yet to be tried, but for those taken out of turn.
	next    uint32
	taken   map[uint32]bool
	skipped int
	blocked bool
	// bestRank is the best that a usable host has, once it is known.
	bestRank *rank
}

func (r *round) candidate(id model.JobID) *candidate {
	if r.candidates[id] == nil {
		job, _ := r.state.Job(id)
		r.candidates[id] = &candidate{Job: job, need: job.Need(), allowance: job.Allowance()}
		if r.state.Overruns(job) {
			r.candidates[id].allowance = 0
		}
		if r.crowded {
			r.candidates[id].helping = job.Startable() / r.Hungry
		}
	}
	return r.candidates[id]
}

func (c *candidate) suits(t *model.Tracker) bool {
	return t.NewestFormat() >= c.Format() && t.Suits(c.need, c.Spec.Require)
}

// An outcome is what came of a job's turn.
type outcome int

const (
	placed    outcome = iota
	exhausted         // it has no more tasks that may start
	refused           // the room that there is will not do for its tasks
	noRoom            // nor is there any for another job of its shape
)

// place launches one of a job's tasks.
func (r *round) place(c *candidate) outcome {
	if c.allowance > 0 && r.placeNearby(c) {
		return placed
	}
	for c.allowance > 0 && c.skipped < lookAhead {
		id, ok := r.state.NextPending(c.Job, c.next)
		if !ok {
			break
		} else if c.taken[id.Index] {
			c.next = id.Index + 1
			continue
		}
		task := r.state.Task(id)
		if to := r.seatFor(c, id, task); to != nil {
			c.next = id.Index + 1
			r.launch(c, id, task, to)
			return placed
		}

		if r.table.find(c, anySeat) == nil && r.queueDepth(c) == 0 {
			return noRoom
		} else if len(task.Attempts) == 0 && len(c.Spec.Near) == 0 {
			return r.whyNot(c) // the tasks behind it are no less choosy
		}
		c.next, c.skipped = id.Index+1, c.skipped+1
		r.block(c)
	}
	if c.skipped > 0 {
		return refused
	}
	return exhausted
}

func (r *round) whyNot(c *candidate) outcome {
	if r.table.find(c, anySeat) == nil {
		return noRoom
	}
	return refused
}

// seatFor returns where a task is to run or wait in a queue, or nil.
func (r *round) seatFor(c *candidate, id model.TaskID, task *model.Task) *seat {
	welcome := r.welcome(c, task)
	for _, nearEnough := range r.circles(c, id) {
		if s := r.table.find(c, func(s *seat) bool { return nearEnough(s.Tracker) && welcome(s.Tracker) }); s != nil {
			return s
		}
	}
	// A queued task is lost with its tracker, and must not be blamed for that twice.
	if depth := r.queueDepth(c); depth > 0 && task.Losses == 0 {
		return r.table.findAny(func(s *seat) bool { return r.mayQueue(c, s, depth) && welcome(s.Tracker) })
	}
	return nil
}
