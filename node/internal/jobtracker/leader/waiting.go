package leader

import (
	"iter"
	"time"

	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A process is one run of a tracker.
type process struct {
	name        string
	incarnation uint64
}

func processOf(t *model.Tracker) process { return process{t.GetName(), t.GetIncarnation()} }

type call struct {
	Call
	from     process
	arrived  time.Time
	free     model.Amount // once heard
	answered bool
}

func (c *call) wantsWork() bool {
	return !c.Heartbeat.Stopping && c.Heartbeat.Fault == "" && !c.Abandoned()
}

// A waitingRoom holds the heartbeats of trackers that are up to date, until there
// is something to tell them. No operation visits them all, so a few thousand idle
// trackers do not slow the rest.
type waitingRoom struct {
	byName map[string]*call
	hungry *btree.BTreeG[*call] // those with a free slot, the most first
	byAge  []*call              // also some that have left
}

func newWaitingRoom() *waitingRoom {
	hungrier := func(a, b *call) bool {
		return a.free.Slots > b.free.Slots || a.free.Slots == b.free.Slots && a.from.name < b.from.name
	}
	return &waitingRoom{byName: map[string]*call{}, hungry: btree.NewBTreeGOptions(hungrier, btree.Options{NoLocks: true})}
}

func (w *waitingRoom) get(tracker string) *call { return w.byName[tracker] }
func (w *waitingRoom) has(tracker string) bool  { return w.byName[tracker] != nil }
func (w *waitingRoom) holds(c *call) bool       { return w.byName[c.from.name] == c }

func (w *waitingRoom) add(c *call, free model.Amount) {
	c.free = free
	w.byName[c.from.name] = c
	w.byAge = append(w.byAge, c)
	if free.Slots > 0 && c.wantsWork() {
		w.hungry.Set(c)
	}
}

func (w *waitingRoom) remove(c *call) {
	if w.holds(c) {
		delete(w.byName, c.from.name)
		w.hungry.Delete(c)
	}
}

// arrivedBefore returns the calls that have waited too long. The caller must
// remove them.
func (w *waitingRoom) arrivedBefore(t time.Time) (calls []*call) {
	for len(w.byAge) > 0 && (!w.holds(w.byAge[0]) || w.byAge[0].arrived.Before(t)) {
		if w.holds(w.byAge[0]) {
			calls = append(calls, w.byAge[0])
		}
		w.byAge[0], w.byAge = nil, w.byAge[1:]
	}
	return calls
}

// offers yields the trackers with a free slot, and then the full ones among those
// just heard, which may have room in their queues.
func (w *waitingRoom) offers(heard []*call, benched func(tracker string) bool) iter.Seq[fsm.Offer] {
	return func(yield func(fsm.Offer) bool) {
		more := true
		offer := func(c *call) bool {
			if c.wantsWork() && !benched(c.from.name) {
				more = yield(fsm.Offer{Tracker: c.from.name, Free: c.free})
			}
			return more
		}
		w.hungry.Scan(offer)
		for _, c := range heard {
			if more && c.free.Slots <= 0 && w.holds(c) {
				offer(c)
			}
		}
	}
}
