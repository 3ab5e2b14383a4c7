package schedule

import (
	"math"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// lookAhead is how many of a job's pending tasks a round may skip. A task is skipped if it cannot use the
// free trackers but a later one might, as when it has failed on their hosts.
const lookAhead = 200

// A candidate is a job, with what this round has learned about it.
type candidate struct {
	state.Job
	need        model.Amount // of each task, at the least
	preemptible bool         // its next attempt is
	// cap is the most that its user may hold for it to start an attempt, and kept is its part of round.kept.
	cap, kept model.Amount
	allowance int // how many more attempts it may start
	// batchSize is how many of its tasks one tracker gets before the next gets any. It is above 0 only if
	// the round cannot reach every free tracker, and is then the job's even share for each.
	batchSize int
	// next is the index of the first task that this round has not tried. taken holds later ones that
	// placeOnOwnHost has launched out of order.
	next    uint32
	taken   map[uint32]bool
	skipped int  // see lookAhead
	blocked bool // it is in round.blocked
	// refusal says why a tracker may not run its user's tasks, or "" if it may.
	refusal func(*model.Tracker) string
	// bestRank is the best rank among the hosts that could run it. It is nil until it is needed, as is failsEverywhere.
	bestRank        *hostRank
	failsEverywhere *bool
}

func (r *round) candidate(id model.JobID) *candidate {
	if r.candidates[id] == nil {
		job, _ := r.state.Job(id)
		r.candidates[id] = &candidate{Job: job, need: job.Need(), allowance: job.Allowance(), refusal: r.refusals(job.User)}
		r.candidates[id].preemptible, r.candidates[id].cap = job.Spec.Preemptible && !job.Publishing(), r.capOf(job)
		r.candidates[id].allowance = min(r.candidates[id].allowance, r.readerAllows(job))
		if r.state.Overruns(job) {
			r.candidates[id].allowance = 0
		}
		if r.manyTrackers {
			r.candidates[id].batchSize = job.Startable() / r.FreeTrackers
		}
	}
	return r.candidates[id]
}

// readerAllows is how many attempts a job may start, given how far its submitter has read its stdout. The
// task that the submitter is waiting for may always start.
func (r *round) readerAllows(job state.Job) int {
	if r.AwaitsReader == nil || job.Counts.Pending == 0 {
		return math.MaxInt
	}
	needed, waits := r.AwaitsReader(job)
	if !waits {
		return math.MaxInt
	}
	if first, ok := r.state.NextPending(job, 0); !ok || first.Index <= needed || len(r.state.Task(first).Attempts) > 0 {
		return 1
	}
	return 0
}

// needOn is what one of the job's tasks would take on a tracker.
func (c *candidate) needOn(t *model.Tracker) model.Amount {
	if c.Spec.Exclusive {
		return c.NeedOn(t)
	}
	return c.need
}

// suits reports whether a tracker, if it were idle, would have the capacity, the labels, the release and
// the account that the job needs, and would not by itself take its user past their cap.
func (c *candidate) suits(t *model.Tracker) bool {
	return t.NewestFormat() >= c.Format() && t.SuitsJob(c.need, c.Spec) && c.refusal(t) == "" && c.needOn(t).FitsIn(c.cap)
}

// An outcome is the result of trying to place one task of a job.
type outcome int

const (
	placed    outcome = iota
	exhausted         // it has no more tasks that may start
	refused           // some trackers have room, but its tasks may not go there
	noRoom            // no tracker has room for it, nor for any other job with the same needs
	capped            // its user's cap allows neither it nor any other job with the same needs
)

// place launches the first of a job's pending tasks that some tracker can take.
func (r *round) place(c *candidate) outcome {
	if r.isCapped(c) {
		return capped
	} else if c.allowance > 0 && r.placeOnOwnHost(c) {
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
		if to := r.targetFor(c, id, task); to != nil {
			c.next = id.Index + 1
			r.launch(c, id, task, to)
			return placed
		}

		if r.placer.find(c, anyTarget) == nil && r.queueDepth(c) == 0 {
			return noRoom
		} else if len(task.Attempts) == 0 && len(c.Spec.Near) == 0 {
			return r.whyBlocked(c) // it has no preference of its own, so the later tasks would not fit either
		}
		c.next, c.skipped = id.Index+1, c.skipped+1
		r.block(c)
	}
	if c.skipped > 0 {
		return refused
	}
	return exhausted
}

func (r *round) whyBlocked(c *candidate) outcome {
	if r.placer.find(c, anyTarget) == nil {
		return noRoom
	}
	return refused
}

// targetFor returns the tracker for a task: one with a free slot if possible, and else one that may queue
// it. It returns nil if there is neither.
func (r *round) targetFor(c *candidate, id model.TaskID, task *model.Task) *target {
	mayUse := r.hostFilter(c, task)
	for _, nearEnough := range r.localityLevels(c, id) {
		if s := r.placer.find(c, func(s *target) bool { return nearEnough(s.Tracker) && mayUse(s.Tracker) }); s != nil {
			return s
		}
	}
	// A task that has been lost before is not queued. If that tracker died too, the loss would count
	// against the task although it never ran.
	if depth := r.queueDepth(c); depth > 0 && task.Losses == 0 {
		return r.placer.findAny(func(s *target) bool { return r.mayQueue(c, s, depth) && mayUse(s.Tracker) })
	}
	return nil
}
