// Package schedule decides which tasks go to which trackers, and explains why a job waits. It only reads
// the state. Its decisions enter the log, so they may change between releases.
//
// The leader calls [Scheduler.Assign] once for each log entry. That is one round, in three steps:
//
//  1. Jobs with a reservation get the first turn (reserve.go).
//  2. Fair share hands out the free slots one task at a time. Each goes to the user who holds the
//     fewest for their weight, and to that user's oldest job of the highest priority (share.go), as far as
//     their caps allow (caps.go). Preemptible jobs share what is left.
//  3. Slots that are still free go to second attempts of slow tasks (speculate.go).
//
// A job that fits nowhere holds up no other. Only the attempts of preemptible jobs are ever ended to make
// room, by [Scheduler.Preempt].
package schedule

import (
	"iter"
	"slices"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// An Offer is a tracker whose heartbeat is waiting for a reply, and which can therefore be given work.
type Offer struct {
	Tracker string
	// Free is its capacity less what its attempts use. Its slots are negative while attempts are queued
	// there.
	Free model.Amount
}

// Conditions are the inputs of a round that are not in the replicated state. Only the leader knows them.
type Conditions struct {
	// Offers yields the trackers that can take work now, those with the most free slots first.
	Offers iter.Seq[Offer]
	// FreeTrackers is about how many of those have a free slot.
	FreeTrackers int
	// Healthy reports whether a tracker's heartbeats are on time and it would take work, even if it is
	// full now.
	Healthy func(tracker string) bool
	// AccountFault returns why a tracker has reported that it cannot run tasks as the account with
	// the given key, or "".
	AccountFault func(tracker, key string) string
	// QueueDepth is how many of a job's tasks may be queued behind each slot of a tracker. It is zero
	// unless the job's tasks have proved to be short.
	QueueDepth func(model.JobID) int
	// AwaitsReader reports whether a job must wait for its submitter to read its stdout, and which task's
	// the submitter needs next. It may be nil.
	AwaitsReader func(state.Job) (next uint32, waits bool)
	// Ended holds each tracker's attempts that have ended and take no slot. They may still run in the state, as while
	// their output is being copied.
	Ended map[string][]*model.AttemptRef
	// Wall is the wall-clock time.
	Wall time.Time
}

// A Scheduler holds what one leader remembers from one round to the next. None of it is replicated: after
// a failover, reservations and waits for a host simply start again. The zero value is ready. It is not
// safe for concurrent use.
type Scheduler struct {
	reservations              []*reservation // oldest first
	localities                map[model.JobID]*locality
	speculatedAt, preemptedAt time.Duration
	// leftOff holds the last job that was tried, for each user with more than a round can try.
	leftOff map[passOf]state.QueueEntry
	// lastLaunch holds the value of launchCount at each user's last launch. It breaks ties between users.
	lastLaunch  map[string]uint64
	launchCount uint64
	waiting     waitingUsers
}

// Forget drops what is remembered of a job that has ended.
func (sc *Scheduler) Forget(job model.JobID) { delete(sc.localities, job) }

// A Budget limits one round, so that its launches fit in a log entry.
type Budget struct {
	// Total is the bytes that are left in the entry. A tracker that gets work costs PerTracker
	// of them, and each launch costs PerLaunch.
	Total, PerTracker, PerLaunch int
	// MaxTrackers is how many trackers get work, if more than that have a free slot.
	MaxTrackers int
}

// Assign runs one round, and returns the attempts to launch on each tracker. It reads no more offers than
// it needs.
func (sc *Scheduler) Assign(s *state.State, c Conditions, budget Budget) map[string][]*model.AttemptRef {
	r := sc.newRound(s, c)
	r.budget, r.manyTrackers = budget, c.FreeTrackers > budget.MaxTrackers
	defer r.placer.close()
	if r.placer.open() {
		r.updateUsers()
		r.discountEnded()
		r.honourReservations()
		r.assignFairShares()
		r.speculate()
	}
	return r.launches
}

// A round is the working state of one call of Assign. Its launches are not applied to the state until it
// is over, so it tracks their effect itself.
type round struct {
	*Scheduler
	Conditions
	state  *state.State
	placer *placer
	budget Budget
	// manyTrackers means that more trackers have a free slot than the budget can give work to.
	manyTrackers bool

	candidates map[model.JobID]*candidate
	// blocked are the jobs that have had their turn in this round, and could not start a task.
	blocked  []*candidate
	launches map[string][]*model.AttemptRef
	// unqueueable are first jobs of queues whose tasks need a free slot; nil until they are needed.
	unqueueable []*candidate
	// By user: what this round has given out, and what it keeps of their caps for jobs that wait.
	assigned map[string]state.Holding
	kept     map[string]model.Amount
}

func (sc *Scheduler) newRound(s *state.State, c Conditions) *round {
	if sc.lastLaunch == nil {
		sc.lastLaunch, sc.localities, sc.leftOff = map[string]uint64{}, map[model.JobID]*locality{}, map[passOf]state.QueueEntry{}
	}
	r := &round{
		Scheduler: sc, Conditions: c, state: s,
		candidates: map[model.JobID]*candidate{}, launches: map[string][]*model.AttemptRef{},
		assigned: map[string]state.Holding{}, kept: map[string]model.Amount{},
	}
	r.placer = newPlacer(s, c.Offers, r.headroom)
	return r
}

// budgetSpent reports whether the round may launch no more.
func (r *round) budgetSpent() bool {
	return r.budget.Total < r.budget.PerTracker+r.budget.PerLaunch || r.manyTrackers && len(r.launches) >= r.budget.MaxTrackers
}

// launch assigns a task's next attempt to a tracker, and charges the budget, the user and the tracker for
// it.
func (r *round) launch(c *candidate, id model.TaskID, task *model.Task, to *target) {
	if r.budget.Total -= r.budget.PerLaunch; r.launches[to.Name] == nil {
		r.budget.Total -= r.budget.PerTracker
	}
	r.launches[to.Name] = append(r.launches[to.Name], model.AttemptID{Task: id, Number: c.NextAttempt(task)}.Ref())
	r.charge(c, c.needOn(to.Tracker))
	r.launchCount++
	r.lastLaunch[c.User] = r.launchCount
	to.free = to.free.Minus(c.needOn(to.Tracker))
	to.assigned++
	if r.queueDepth(c) > 0 {
		to.shortAssigned++
	}
}

// charge counts one more attempt against its job's allowance, and its user's share and cap.
func (r *round) charge(c *candidate, need model.Amount) {
	held := state.Holding{Regular: need}
	if c.preemptible {
		held = state.Holding{Preemptible: need}
	}
	r.assigned[c.User] = r.assigned[c.User].Plus(held)
	c.allowance--
}

// holding is what a user's attempts take, with those of this round.
func (r *round) holding(user string) state.Holding {
	return r.state.Holding(user).Plus(r.assigned[user])
}

// usable reports whether a job's next attempt could run on a tracker, once that has free capacity.
func (r *round) usable(c *candidate, t *model.Tracker) bool {
	return t != nil && c.suits(t) && r.Healthy(t.Name) && r.state.Drain(t.Name) == nil
}

// anyUsable reports whether any tracker of the cluster is usable for a job, and passes a test.
func (r *round) anyUsable(c *candidate, test func(*model.Tracker) bool) bool {
	for _, t := range r.state.Trackers() {
		if test(t) && r.usable(c, t) {
			return true
		}
	}
	return false
}

// wantedByBlockedJob reports whether a tracker could run a job that was blocked earlier in this round.
// Such a job is first in line for what comes free there. Only jobs that pass the filter count, and none
// that has a reservation, since capacity is being kept for that elsewhere.
func (r *round) wantedByBlockedJob(t *model.Tracker, filter func(*candidate) bool) bool {
	return slices.ContainsFunc(r.blocked, func(c *candidate) bool {
		return filter(c) && c.suits(t) && !r.avoidsHost(c, t) && r.reservationOf(c.ID()) == nil
	})
}
