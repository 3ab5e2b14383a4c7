package schedule

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm/internal/state"
)

// maxPassedOver is how many of one user's jobs a round tries without placing a task, before it gives up on
// that user.
const maxPassedOver = 1000

// A user is one with jobs that are ready to run. The state keeps those in one queue for each kind of need:
// see state.QueueEntry.
type user struct {
	name  string
	heads []state.QueueEntry // the next job of each queue, in the order in which to try them
	// share is the slots that they hold, divided by their weight.
	share      float64
	passedOver int
}

// assignFairShares launches one task at a time, always for the user with the lowest share, until nothing
// more fits.
func (r *round) assignFairShares() {
	// Between equal shares, the job that needs fewer slots goes first, so that a wide job does not take
	// more than its share. Then goes the user whose last launch is the oldest, so that users take turns
	// when there are more of them than slots.
	turns := btree.NewBTreeGOptions(func(a, b *user) bool {
		if a.share != b.share {
			return a.share < b.share
		}
		first, second := r.candidate(a.heads[0].Job), r.candidate(b.heads[0].Job)
		return cmp.Or(cmp.Compare(first.need.Slots, second.need.Slots), cmp.Compare(r.lastLaunch[a.name], r.lastLaunch[b.name]), cmp.Compare(first.Id, second.Id)) < 0
	}, btree.Options{NoLocks: true})
	enqueue := func(u *user) {
		if len(u.heads) > 0 && u.passedOver < maxPassedOver {
			u.share = float64(r.state.SlotsOf(u.name)+r.assigned[u.name]) / r.state.Settings().UserWeights.Of(u.name)
			turns.Set(u)
		}
	}
	users := r.users()
	if len(users) > 1 {
		r.discountCopying()
	}
	for _, u := range users {
		enqueue(u)
	}
	for u, ok := turns.PopMin(); ok && !r.budgetSpent(); u, ok = turns.PopMin() {
		r.takeTurn(u)
		enqueue(u)
	}
}

// discountCopying takes the attempts that only wait for a copy out of their users' shares.
func (r *round) discountCopying() {
	for tracker, attempts := range r.Copying {
		for _, ref := range attempts {
			if id := ref.ID(); r.state.RunsOn(id, tracker) {
				job, _ := r.state.Job(id.Task.Job)
				r.assigned[job.User] -= r.state.Running(id).Need().Slots
			}
		}
	}
}

func (r *round) users() (users []*user) {
	for head := range r.state.QueueHeads() {
		if len(users) == 0 || users[len(users)-1].name != head.User {
			users = append(users, &user{name: head.User})
		}
		users[len(users)-1].add(head)
	}
	return users
}

func (u *user) add(head state.QueueEntry) {
	at, _ := slices.BinarySearchFunc(u.heads, head, state.QueueEntry.CompareOrder)
	u.heads = slices.Insert(u.heads, at, head)
}

// takeTurn launches one task of the user's next job. If it cannot, the job is passed over for this round.
// If that was for lack of room, so are the user's other jobs with the same needs.
func (r *round) takeTurn(u *user) {
	head := u.heads[0]
	c := r.candidate(head.Job)
	outcome := r.place(c)
	if outcome == placed {
		return
	}
	if outcome != exhausted {
		u.passedOver++
		r.reserve(c, u.share == 0)
		r.block(c)
	}
	u.heads = u.heads[1:]
	if next, ok := r.state.NextInQueue(head); ok && outcome != noRoom {
		u.add(next)
	}
}

func (r *round) block(c *candidate) {
	if !c.blocked {
		c.blocked, r.blocked = true, append(r.blocked, c)
	}
}
