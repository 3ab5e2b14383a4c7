package schedule

import (
	"slices"
	"sync"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxPassedOver bounds the work of a round. It tries so many of a user's first jobs without placing a task,
// and then as many more, from where the last round left off. So every job is tried sooner or later.
const maxPassedOver = 1000

// maxTurnedAway bounds the work of a round with many users. Once no slot is free and so many jobs wait for one, later
// turns could at best queue a task ahead of those. So only the users who may need a reservation still get theirs.
const maxTurnedAway = 8

// A pass is one use of fair share, which calls place for one task at a time.
type pass struct {
	name  string
	place func(*candidate) outcome
	// blocked is told of each job that has a task for which there is no place.
	blocked func(*candidate, *user)
	// largestRoom returns an amount that anything which can be placed fits in.
	largestRoom func() model.Amount
	// onlyWide reports whether only the users with wide jobs are still to get a turn.
	onlyWide, done func() bool
}

// A passOf is one user's part of a pass.
type passOf struct{ pass, user string }

// assignFairShares launches the tasks of regular jobs, and then those of preemptible ones in what is left.
func (r *round) assignFairShares() {
	turnedAway := 0
	p := pass{name: "regular", place: r.place, largestRoom: r.placer.largestRoom, done: r.budgetSpent}
	p.onlyWide = func() bool { return turnedAway >= maxTurnedAway }
	p.blocked = func(c *candidate, u *user) {
		r.keepHeadroom(c)
		r.reserve(c, u.share == 0)
		r.block(c)
		if !u.wide && r.placer.isFull() && slices.ContainsFunc(r.placer.targets, func(s *target) bool { return c.suits(s.Tracker) }) {
			turnedAway++
		}
	}
	r.shareOut(r.waiting.regular, p)
	p.name, p.blocked, p.done = "preemptible", func(*candidate, *user) {}, func() bool { return r.budgetSpent() || r.placer.isFull() }
	r.shareOut(r.waiting.preemptible, p)
}

// shareOut places one task at a time, always for the user with the lowest share, until nothing more fits.
func (r *round) shareOut(users userIndex, p pass) {
	if len(users.byName) == 0 {
		return
	}
	p.largestRoom = sync.OnceValue(p.largestRoom)
	turns := r.turnsFrom(users)
	for u := turns.pop(); u != nil && !p.done(); u = turns.pop() {
		u = u.own()
		if r.takeTurn(u, p); len(u.heads) > 0 {
			r.enqueue(turns, u, r.holding(u.name))
		}
		if p.onlyWide() {
			turns.narrow.Clear()
		}
	}
}

// discountEnded takes the attempts that have in fact ended out of their users' holdings. It saves itself the
// work if nothing depends on those.
func (r *round) discountEnded() {
	users, settings := len(r.waiting.regular.byName)+len(r.waiting.preemptible.byName), r.state.Settings()
	if users == 0 || users == 1 && len(settings.UserMaxSlots)+len(settings.UserMaxGPUs) == 0 {
		return
	}
	for tracker, attempts := range r.Ended {
		for _, ref := range attempts {
			if id := ref.ID(); r.state.RunsOn(id, tracker) {
				job, _ := r.state.Job(id.Task.Job)
				r.assigned[job.User] = r.assigned[job.User].Plus(job.HoldingOf(id.Task, model.Amount{}.Minus(r.state.Running(id).Need())))
			}
		}
	}
}

// takeTurn places one task of the user's next job. If it cannot, the job is passed over for this round.
// If that was for lack of room or for a cap, so are the user's other jobs with the same needs.
func (r *round) takeTurn(u *user, p pass) {
	head := u.heads[0]
	c := r.candidate(head.Job)
	outcome := p.place(c)
	if outcome == placed {
		u.placedLate = u.placedLate || u.passedOver >= maxPassedOver
		return
	}
	if outcome == noRoom || outcome == refused {
		p.blocked(c, u)
	}
	u.heads = u.heads[1:]
	if next, ok := r.state.NextInQueue(head); ok && outcome != noRoom && outcome != capped {
		at, _ := slices.BinarySearchFunc(u.heads, next, state.QueueEntry.CompareOrder)
		u.heads = slices.Insert(u.heads, at, next)
	}
	if outcome != exhausted {
		r.passOver(u, head, p)
	}
	if len(u.heads) == 0 && u.passedOver < 2*maxPassedOver && !u.placedLate {
		delete(r.leftOff, passOf{p.name, u.name})
	}
}

// passOver counts a job against maxPassedOver.
func (r *round) passOver(u *user, job state.QueueEntry, p pass) {
	switch u.passedOver++; u.passedOver {
	case maxPassedOver:
		leftOff, resumes := r.leftOff[passOf{p.name, u.name}]
		var heads []state.QueueEntry
		for _, head := range u.heads {
			ok := head.Need.FitsIn(p.largestRoom())
			if ok && resumes && head.CompareOrder(leftOff) <= 0 {
				head, ok = r.state.QueuedAfter(head.Queue, leftOff)
			}
			if ok {
				heads = append(heads, head)
			}
		}
		slices.SortFunc(heads, state.QueueEntry.CompareOrder)
		u.heads = heads
	case 2 * maxPassedOver:
		if u.heads = nil; !u.placedLate {
			r.leftOff[passOf{p.name, u.name}] = job
		}
	}
}

func (r *round) block(c *candidate) {
	if !c.blocked {
		c.blocked, r.blocked = true, append(r.blocked, c)
	}
}
