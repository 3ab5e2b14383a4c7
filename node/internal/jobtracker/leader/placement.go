package leader

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/btree"

	"github.com/drover/drover/fsm/model"
)

// The output of all attempts that ran on one tracker is a volume, and two trackers keep each volume. Who
// they are is not in the state, since it changes long after a job has left that. Trackers list what they
// hold in every heartbeat, and the leader answers with where each volume belongs.
//
// Its keepers are, if they can be: the tracker where it was made, the trackers that hold it already, and the
// next trackers on a ring in the order of their names' hashes. So a volume moves only when it must, and a
// new leader comes to the same answer.

// holdings is what each registered tracker has last said that it holds.
type holdings struct {
	byTracker map[string]*model.Holdings
	holders   map[string][]string // by origin, in the order of the ring from there
	ring      *btree.BTreeG[string]
}

func newHoldings() *holdings {
	less := func(a, b string) bool { return compareFrom("", a, b) < 0 }
	return &holdings{byTracker: map[string]*model.Holdings{}, holders: map[string][]string{}, ring: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// compareFrom orders two names by how far round the ring each is from a third.
func compareFrom(from, a, b string) int {
	start := xxhash.Sum64String(from)
	return cmp.Or(cmp.Compare(xxhash.Sum64String(a)-start, xxhash.Sum64String(b)-start), cmp.Compare(a, b))
}

// set records what a tracker holds, or with nil forgets the tracker.
func (h *holdings) set(tracker string, now *model.Holdings) {
	before := h.byTracker[tracker]
	if h.byTracker[tracker] = now; now == nil {
		delete(h.byTracker, tracker)
		h.ring.Delete(tracker)
	} else if before == nil {
		h.ring.Set(tracker)
	}
	if slices.EqualFunc(before.GetVolumes(), now.GetVolumes(), func(a, b *model.Volume) bool { return a.Origin == b.Origin }) {
		return
	}
	for _, v := range before.GetVolumes() {
		if h.holders[v.Origin] = slices.DeleteFunc(h.holders[v.Origin], func(name string) bool { return name == tracker }); len(h.holders[v.Origin]) == 0 {
			delete(h.holders, v.Origin)
		}
	}
	for _, v := range now.GetVolumes() {
		h.holders[v.Origin] = append(h.holders[v.Origin], tracker)
		slices.SortFunc(h.holders[v.Origin], func(a, b string) int { return compareFrom(v.Origin, a, b) })
	}
}

// candidates yields the trackers that might keep a volume, the best first. Some come twice.
func (h *holdings) candidates(origin string) iter.Seq[string] {
	return func(yield func(string) bool) {
		more := yield(origin)
		visit := func(name string) bool {
			more = more && yield(name)
			return more
		}
		for _, name := range h.holders[origin] {
			visit(name)
		}
		h.ring.Ascend(origin, visit)
		h.ring.Scan(visit)
	}
}

// stays reports whether a tracker takes copies, and can be expected to stay.
func (l *Loop) stays(name string) bool {
	t := l.view.Tracker(name)
	return t != nil && l.holdings.byTracker[name] != nil && l.view.Drain(name) == nil && !l.contacts.byName[name].stopping &&
		l.contacts.silence(name) <= l.view.Settings().MinExpiry()/2
}

// keepers returns the trackers that are to have a volume: two, if there are so many. apart says that they
// are on different hosts, or that the cluster has only one.
func (l *Loop) keepers(origin string) (names []string, apart bool) {
	const otherHost, reachable = 2, 1
	best := -1
	for name := range l.holdings.candidates(origin) {
		if !l.stays(name) || name != origin && l.contacts.byName[name].fault != "" {
			continue
		} else if names == nil {
			names = []string{name}
		}
		var merit int
		if l.view.Hosts() == 1 || model.CanonicalHost(l.view.Tracker(name).Host) != model.CanonicalHost(l.view.Tracker(names[0]).Host) {
			merit += otherHost
		}
		if !slices.Contains(l.holdings.byTracker[names[0]].Unreachable, l.holdings.byTracker[name].Generation) {
			merit += reachable
		} else {
			merit = 0
		}
		if name != names[0] && merit > best {
			if names, best = append(names[:1], name), merit; best == otherHost+reachable {
				break
			}
		}
	}
	return names, best == otherHost+reachable
}

// knowsHoldings reports whether every tracker has had the time to tell a new leader what it holds.
func (l *Loop) knowsHoldings() bool {
	return len(l.contacts.byName) >= l.view.TrackerCount() || l.contacts.now.Sub(l.began) > l.view.Settings().MinExpiry()/2
}

// placements says where a tracker's own volume belongs, and each other that it holds.
func (l *Loop) placements(tracker string) (all []*model.Placement) {
	held := l.holdings.byTracker[tracker]
	if held == nil || !l.knowsHoldings() {
		return nil
	}
	origins := []string{tracker}
	for _, v := range held.Volumes {
		if v.Origin != tracker {
			origins = append(origins, v.Origin)
		}
	}
	for _, origin := range origins {
		keepers, apart := l.keepers(origin)
		p := &model.Placement{Origin: origin, Surplus: apart && origin != tracker && !slices.Contains(keepers, tracker), Leaving: l.view.Drain(tracker) != nil}
		for _, name := range keepers {
			if name != tracker {
				p.Peers = append(p.Peers, &model.Peer{Name: name, Address: l.view.Tracker(name).Address, Generation: l.holdings.byTracker[name].Generation})
			}
		}
		all = append(all, p)
	}
	return all
}

// isSoleHolder reports whether a tracker may have output that no tracker which stays has too. forGood says that
// waiting will not change that: the others have no room, or there is no sign that the cluster has any other.
func (l *Loop) isSoleHolder(t *model.Tracker) (sole, forGood bool) {
	held, drained := l.holdings.byTracker[t.Name], l.view.Drain(t.Name) != nil
	switch {
	case held == nil:
		return t.NewestFormat() >= 2 && l.view.Format() >= 2 && drained, false
	case l.view.TrackerCount() == 1 && len(held.Volumes) == 1 && held.Volumes[0].Origin == t.Name:
		return true, true
	case drained && !held.Leaving && len(held.Volumes) > 0:
		return true, false
	}
	for _, v := range held.Volumes {
		keepers, _ := l.keepers(v.Origin)
		keepers = slices.DeleteFunc(keepers, func(name string) bool { return name == t.Name })
		among := func(generations []uint64) func(string) bool {
			return func(name string) bool { return slices.Contains(generations, l.holdings.byTracker[name].Generation) }
		}
		if slices.ContainsFunc(keepers, among(v.CopiedTo)) {
			continue
		} else if sole = true; len(keepers) == 0 || len(slices.DeleteFunc(keepers, among(v.DeclinedBy))) > 0 {
			return true, false
		}
	}
	return sole, sole
}

// whyBacklogged names the trackers that take no work until their output is copied.
func (l *Loop) whyBacklogged(id model.JobID) []string {
	var names []string
	for name, held := range l.holdings.byTracker {
		if held.Backlogged {
			names = append(names, name)
		}
	}
	if job, ok := l.view.Job(id); !ok || !job.Ready() || len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s no work until more output has been copied or stored, %s among them; see `drover cluster status`",
		english.Plural(len(names), "tracker takes", "trackers take"), slices.Min(names))}
}

// Holders are the trackers that may have some of a volume.
type Holders struct {
	// Trackers has those first whose heartbeats are on time, and among them the volume's origin.
	Trackers []*model.Tracker
	// Complete is false while a new leader has yet to hear from some trackers.
	Complete bool
}

// Holders returns who may have the output of the attempts that ran on a tracker.
func (l *Loop) Holders(origin string) Holders {
	var live, overdue []*model.Tracker
	for i, name := range append([]string{origin}, l.holdings.holders[origin]...) {
		switch t := l.view.Tracker(name); {
		case t == nil, i > 0 && name == origin:
		case l.contacts.liveness(t).Overdue(l.view.Settings()):
			overdue = append(overdue, t)
		default:
			live = append(live, t)
		}
	}
	return Holders{append(live, overdue...), l.knowsHoldings()}
}
