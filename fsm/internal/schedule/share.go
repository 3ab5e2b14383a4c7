package schedule

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxPassedOver bounds the work of a round. It tries so many of a user's first jobs without placing a task,
// and then as many more, from where the last round left off. So every job is tried sooner or later.
const maxPassedOver = 1000

// A user is one with jobs that are ready to run. The state keeps those in one queue for each kind of need:
// see state.QueueEntry.
type user struct {
	name  string
	heads []state.QueueEntry // the next job of each queue, in the order in which to try them
	// share is the slots that they hold, divided by their weight.
	share      float64
	passedOver int
	// placedLate means that a job beyond the first maxPassedOver has had a task placed.
	placedLate bool
}

// A pass is one use of fair share, which calls place for one task at a time.
type pass struct {
	name  string
	place func(*candidate) outcome
	// blocked is told of each job that has a task for which there is no place.
	blocked func(*candidate, *user)
	// largestRoom returns an amount that anything which can be placed fits in.
	largestRoom func() model.Amount
	done        func() bool
}

// A passOf is one user's part of a pass.
type passOf struct{ pass, user string }

// assignFairShares launches the tasks of regular jobs, and then those of preemptible ones in what is left.
func (r *round) assignFairShares() {
	p := pass{name: "regular", place: r.place, largestRoom: r.placer.largestRoom, done: r.budgetSpent, blocked: func(c *candidate, u *user) {
		r.keepHeadroom(c)
		r.reserve(c, u.share == 0)
		r.block(c)
	}}
	r.shareOut(r.users(false), p)
	p.name, p.blocked = "preemptible", func(*candidate, *user) {}
	r.shareOut(r.users(true), p)
}

// shareOut places one task at a time, always for the user with the lowest share, until nothing more fits.
func (r *round) shareOut(users []*user, p pass) {
	if len(users) == 0 {
		return
	}
	p.largestRoom = sync.OnceValue(p.largestRoom)
	// Between equal shares, the job that needs fewer slots goes first, so that a wide job does not take
	// more than its share. Then goes the user whose last launch is the oldest, so that users take turns
	// when there are more of them than slots.
	turns := btree.NewBTreeGOptions(func(a, b *user) bool {
		if a.share != b.share {
			return a.share < b.share
		}
		first, second := a.heads[0], b.heads[0]
		return cmp.Or(cmp.Compare(first.Need.Slots, second.Need.Slots), cmp.Compare(r.lastLaunch[a.name], r.lastLaunch[b.name]), cmp.Compare(first.Job, second.Job)) < 0
	}, btree.Options{NoLocks: true})
	enqueue := func(u *user) {
		if len(u.heads) == 0 {
			return
		}
		held := r.holding(u.name).Regular
		if u.heads[0].Preemptible {
			held = r.holding(u.name).Preemptible
		}
		u.share = float64(held.Slots) / r.state.Settings().UserWeights.Of(u.name)
		turns.Set(u)
	}
	for _, u := range users {
		enqueue(u)
	}
	for u, ok := turns.PopMin(); ok && !p.done(); u, ok = turns.PopMin() {
		r.takeTurn(u, p)
		enqueue(u)
	}
}

// discountEnded takes the attempts that have in fact ended out of their users' holdings. It saves itself the
// work if nothing depends on those.
func (r *round) discountEnded() {
	heads, settings := r.queueHeads(), r.state.Settings()
	if len(heads) == 0 || heads[0].User == heads[len(heads)-1].User && len(settings.UserMaxSlots)+len(settings.UserMaxGPUs) == 0 {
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

func (r *round) queueHeads() []state.QueueEntry {
	if r.heads == nil {
		r.heads = slices.Collect(r.state.QueueHeads())
	}
	return r.heads
}

// users returns those who have preemptible jobs ready, or regular ones.
func (r *round) users(preemptible bool) (users []*user) {
	for _, head := range r.queueHeads() {
		if head.Preemptible != preemptible {
			continue
		} else if len(users) == 0 || users[len(users)-1].name != head.User {
			users = append(users, &user{name: head.User})
		}
		u := users[len(users)-1]
		u.heads = append(u.heads, head)
	}
	for _, u := range users {
		slices.SortFunc(u.heads, state.QueueEntry.CompareOrder)
	}
	return users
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
