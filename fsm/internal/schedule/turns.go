package schedule

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A user is one with jobs that are ready to run, either regular or preemptible ones. The state keeps those in
// one queue for each kind of need: see state.QueueEntry.
type user struct {
	name  string
	heads []state.QueueEntry // the next job of each queue, in the order in which to try them
	// share is the slots that they hold, divided by their weight.
	share      float64
	lastLaunch uint64
	// wide means that one of their jobs needs more than a plain slot, and so may need a reservation.
	wide bool

	// The rest is set only in a round's own copy.
	copied     bool
	passedOver int
	// placedLate means that a job beyond the first maxPassedOver has had a task placed.
	placedLate bool
}

// goesBefore puts the user with the lowest share first. Between equal shares, the job that needs fewer slots
// goes first, so that a wide job does not take more than its share. Then goes the user whose last launch is
// the oldest, so that users take turns when there are more of them than slots.
func (u *user) goesBefore(v *user) bool {
	a, b := u.heads[0], v.heads[0]
	return cmp.Or(cmp.Compare(u.share, v.share), cmp.Compare(a.Need.Slots, b.Need.Slots), cmp.Compare(u.lastLaunch, v.lastLaunch), cmp.Compare(a.Job, b.Job)) < 0
}

// own returns a copy that a round may change.
func (u *user) own() *user {
	if u.copied {
		return u
	}
	own := *u
	own.heads, own.copied = slices.Clone(u.heads), true
	return &own
}

// turns holds users in order. The wide ones are apart, so that a round can reach them without visiting the others.
type turns struct{ narrow, wide *btree.BTreeG[*user] }

func (t turns) of(u *user) *btree.BTreeG[*user] {
	if u.wide {
		return t.wide
	}
	return t.narrow
}

// pop removes and returns the first user, or nil.
func (t turns) pop() *user {
	first, _ := t.narrow.Min()
	if wide, ok := t.wide.Min(); ok && (first == nil || wide.goesBefore(first)) {
		first = wide
	}
	if first != nil {
		t.of(first).PopMin()
	}
	return first
}

// A userIndex holds the users as the state has them. It lasts from round to round.
type userIndex struct {
	byName map[string]*user
	turns  turns
}

func newUserIndex() userIndex {
	newTree := func() *btree.BTreeG[*user] {
		return btree.NewBTreeGOptions((*user).goesBefore, btree.Options{NoLocks: true})
	}
	return userIndex{map[string]*user{}, turns{newTree(), newTree()}}
}

// waitingUsers are the indexes of those with regular and with preemptible jobs, and what they were made from.
type waitingUsers struct {
	regular, preemptible userIndex
	through              *state.ShareChange
	settings             *model.Settings
}

// updateUsers brings the indexes up to date with the round's state.
func (r *round) updateUsers() {
	w := &r.waiting
	changed, through, ok := r.state.SharesChanged(w.through)
	if !ok || w.settings != r.state.Settings() {
		changed, w.regular, w.preemptible = map[string]bool{}, newUserIndex(), newUserIndex()
		for head := range r.state.QueueHeads() {
			changed[head.User] = true
		}
	}
	w.through, w.settings = through, r.state.Settings()
	for name := range changed {
		var regular, preemptible []state.QueueEntry
		for head, ok := r.state.HeadAfter(state.Queue{User: name}); ok && head.User == name; head, ok = r.state.HeadAfter(head.Queue) {
			if head.Preemptible {
				preemptible = append(preemptible, head)
			} else {
				regular = append(regular, head)
			}
		}
		r.index(w.regular, name, regular)
		r.index(w.preemptible, name, preemptible)
	}
}

func (r *round) index(in userIndex, name string, heads []state.QueueEntry) {
	if old := in.byName[name]; old != nil {
		in.turns.of(old).Delete(old)
		delete(in.byName, name)
	}
	if len(heads) > 0 {
		slices.SortFunc(heads, state.QueueEntry.CompareOrder)
		in.byName[name] = &user{name: name, heads: heads, wide: slices.ContainsFunc(heads, state.QueueEntry.Wide)}
		r.enqueue(in.turns, in.byName[name], r.state.Holding(name))
	}
}

// enqueue gives a user the place that is due for what they hold.
func (r *round) enqueue(t turns, u *user, held state.Holding) {
	slots := held.Regular.Slots
	if u.heads[0].Preemptible {
		slots = held.Preemptible.Slots
	}
	u.share, u.lastLaunch = float64(slots)/r.state.Settings().UserWeights.Of(u.name), r.lastLaunch[u.name]
	t.of(u).Set(u)
}

// turnsFrom returns a copy of an index's order, in which what this round has changed counts too.
func (r *round) turnsFrom(index userIndex) turns {
	t := turns{index.turns.narrow.Copy(), index.turns.wide.Copy()}
	for name := range r.assigned {
		if u := index.byName[name]; u != nil {
			t.of(u).Delete(u)
			r.enqueue(t, u.own(), r.holding(name))
		}
	}
	return t
}
