package leader

import (
	"iter"
	"time"

	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A process is one run of a tracker, together with those that carry on its work after a restart.
type process struct {
	name        string
	incarnation uint64
}

func processOf(t *model.Tracker) process { return process{t.GetName(), t.GetIncarnation()} }

// A call is a heartbeat that has yet to be answered.
type call struct {
	Call
	from     process
	arrived  time.Time
	free     model.Amount // set when a plan has taken it
	answered bool
}

func (c *call) wantsWork() bool {
	return !c.Heartbeat.Stopping && c.Heartbeat.Fault == "" && !c.Abandoned()
}

// heldCalls holds the heartbeats of trackers that are up to date, until there is something to tell them.
// No operation visits them all, so a few thousand idle trackers do not slow the rest.
type heldCalls struct {
	byName       map[string]*call
	withFreeSlot *btree.BTreeG[*call] // those with a free slot, the most free slots first
	byAge        []*call              // oldest first; answered ones are dropped lazily
}

func newHeldCalls() *heldCalls {
	freer := func(a, b *call) bool {
		return a.free.Slots > b.free.Slots || a.free.Slots == b.free.Slots && a.from.name < b.from.name
	}
	return &heldCalls{byName: map[string]*call{}, withFreeSlot: btree.NewBTreeGOptions(freer, btree.Options{NoLocks: true})}
}

func (w *heldCalls) get(tracker string) *call { return w.byName[tracker] }
func (w *heldCalls) has(tracker string) bool  { return w.byName[tracker] != nil }
func (w *heldCalls) holds(c *call) bool       { return w.byName[c.from.name] == c }

func (w *heldCalls) add(c *call, free model.Amount) {
	c.free = free
	w.byName[c.from.name] = c
	w.byAge = append(w.byAge, c)
	if free.Slots > 0 && c.wantsWork() {
		w.withFreeSlot.Set(c)
	}
}

func (w *heldCalls) remove(c *call) {
	if w.holds(c) {
		delete(w.byName, c.from.name)
		w.withFreeSlot.Delete(c)
	}
}

// arrivedBefore returns the calls that have been held since before t. The caller must remove them.
func (w *heldCalls) arrivedBefore(t time.Time) (calls []*call) {
	for len(w.byAge) > 0 && (!w.holds(w.byAge[0]) || w.byAge[0].arrived.Before(t)) {
		if w.holds(w.byAge[0]) {
			calls = append(calls, w.byAge[0])
		}
		w.byAge[0], w.byAge = nil, w.byAge[1:]
	}
	return calls
}

// offers yields the trackers that have a free slot. Then it yields the full ones among heard, the
// heartbeats of this plan, since they may be able to queue short tasks.
func (w *heldCalls) offers(heard []*call, suspended func(tracker string) bool) iter.Seq[fsm.Offer] {
	return func(yield func(fsm.Offer) bool) {
		more := true
		offer := func(c *call) bool {
			if c.wantsWork() && !suspended(c.from.name) {
				more = yield(fsm.Offer{Tracker: c.from.name, Free: c.free})
			}
			return more
		}
		w.withFreeSlot.Scan(offer)
		for _, c := range heard {
			if more && c.free.Slots <= 0 && w.holds(c) {
				offer(c)
			}
		}
	}
}
