package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// giveUpOnCopies is how long a result waits for a tracker that takes no copy.
const giveUpOnCopies = 30 * time.Second

// A disk holds results, by the tracker on which their attempts ran.
type disk map[string]map[model.AttemptID]bool

func (d disk) add(origin string, id model.AttemptID) (isNew bool) {
	if d[origin] == nil {
		d[origin] = map[model.AttemptID]bool{}
	}
	isNew, d[origin][id] = !d[origin][id], true
	return isNew
}

// A copier follows the leader's placements for one process. It copies a whole volume in one step.
type copier struct {
	*process
	generation uint64
	off        bool
	placements []*model.Placement
	copiedTo   map[string][]uint64 // by origin
	waiting    map[model.AttemptID]time.Time
}

func (p *process) newCopier() *copier {
	return &copier{process: p, generation: p.random.Uint64() | 1, copiedTo: map[string][]uint64{}, waiting: map[model.AttemptID]time.Time{}}
}

func (c *copier) Obey(orders *model.Orders) {
	if c.off = orders.MinPatienceMs == 0; len(orders.Placements) > 0 {
		c.placements = orders.Placements
	}
	c.workSoon()
}

func (c *copier) Copy(id model.AttemptID, result *model.Result) bool {
	if result.FilesSize == 0 {
		return false
	}
	c.store(c.name, id)
	c.waiting[id] = c.now
	c.workSoon()
	return true
}

func (c *copier) store(origin string, id model.AttemptID) {
	if c.disk.add(origin, id) {
		delete(c.copiedTo, origin)
	}
}

func (c *copier) workSoon() {
	behind := func(p *model.Placement) bool {
		return c.disk[p.Origin] != nil && (p.Surplus || slices.ContainsFunc(p.Peers, func(peer *model.Peer) bool { return !slices.Contains(c.copiedTo[p.Origin], peer.Generation) }))
	}
	if len(c.waiting) > 0 || slices.ContainsFunc(c.placements, behind) {
		c.after(c.upTo(pick(c.world, 2*time.Millisecond, 200*time.Millisecond)), func() {
			c.act(func() {
				if c.copier == c {
					c.work()
				}
			})
		})
	}
}

func (c *copier) work() {
	var copied bool
	for _, p := range c.placements {
		complete := 0
		for _, peer := range p.Peers {
			if slices.Contains(c.copiedTo[p.Origin], peer.Generation) || c.send(p.Origin, peer) {
				complete, copied = complete+1, copied || p.Origin == c.name
			}
		}
		if p.Surplus && complete == len(p.Peers) && c.disk[p.Origin] != nil {
			c.count(surplusDropped)
			delete(c.disk, p.Origin)
			c.generation = c.random.Uint64() | 1
			c.requireResults()
		}
	}

	alone := c.off || len(c.placements) > 0 && len(c.placements[0].Peers) == 0
	for _, id := range slices.SortedFunc(maps.Keys(c.waiting), model.AttemptID.Compare) {
		if copied || alone || c.now.Sub(c.waiting[id]) >= giveUpOnCopies {
			delete(c.waiting, id)
			c.settled[id] = true
			c.session.Copied(c.now, id, "")
		}
	}
}

func (c *copier) send(origin string, peer *model.Peer) bool {
	c.require(peer.Name != c.name, "%s is to copy to itself", c.name)
	to := c.hosts[slices.IndexFunc(c.hosts, func(h *host) bool { return h.name == peer.Name })].process
	if to == nil || c.isolated.covers(c.now) || to.isolated.covers(c.now) || c.now.Before(to.frozenUntil) || c.now.Before(to.sickUntil) {
		return false
	}
	for id := range c.disk[origin] { // the order makes no difference
		to.copier.store(origin, id)
	}
	if origin != c.name && len(c.disk[origin]) > 0 {
		c.count(copyRemade)
	}
	c.copiedTo[origin] = append(c.copiedTo[origin], peer.Generation)
	return true
}

func (c *copier) Holdings() *model.Holdings {
	h := &model.Holdings{Generation: c.generation}
	for _, origin := range slices.Sorted(maps.Keys(c.disk)) {
		h.Volumes = append(h.Volumes, &model.Volume{Origin: origin, CopiedTo: slices.Clone(c.copiedTo[origin])})
	}
	return h
}

func (*copier) Backlogged() bool            { return false }
func (*copier) WaitsFor(model.JobID) string { return "a copy" }

// holdersOf returns the hosts whose disks have a result.
func (w *world) holdersOf(id model.AttemptID) []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return !h.disk[w.results[id]][id] })
}

// auditResult takes the news that an attempt which has left files counts.
func (w *world) auditResult(e model.Event) {
	w.require(w.settled[e.Attempt], "%s counts, though it was still waiting for its copy", e.Attempt)
	w.results[e.Attempt] = e.Tracker
	if len(w.holdersOf(e.Attempt)) > 1 {
		w.count(resultCopied)
	}
}

func (w *world) requireResults() {
	for id := range w.results { // the order makes no difference
		w.require(len(w.holdersOf(id)) > 0, "a result of %s is on no disk", w.results[id])
	}
}

// wipe ends a host's processes and empties its disk, unless that would be the second loss of some result.
func (h *host) wipe(downFor time.Duration) bool {
	for origin, volume := range h.disk { // the order makes no difference
		for id := range volume {
			if h.settled[id] && !slices.ContainsFunc(h.hosts, func(other *host) bool { return other != h && other.disk[origin][id] }) {
				return false
			}
		}
	}
	for _, p := range h.processes {
		if p.alive() {
			p.exit(downFor)
		}
	}
	clear(h.disk)
	h.requireResults()
	return true
}

// uncopied says why the results of a healed cluster would not survive the loss of any one machine, if so.
func (w *world) uncopied() string {
	view := w.truth.View()
	if view.Format() < 2 {
		return ""
	}
	for _, id := range slices.SortedFunc(maps.Keys(w.results), model.AttemptID.Compare) {
		holders, places := w.holdersOf(id), map[string]bool{}
		known := w.leader.Holders(w.results[id]).Trackers
		for _, h := range holders {
			if places[h.process.self.Host] = true; !slices.ContainsFunc(known, func(t *model.Tracker) bool { return t.Name == h.name }) {
				return fmt.Sprintf("the leader does not know that %s has the result of %s", h.name, id)
			}
		}
		if len(holders) < min(len(w.hosts), 2) || len(holders) > 3 || len(places) < min(view.Totals().Hosts, 2) {
			return fmt.Sprintf("the result of %s is on %d trackers of %d hosts", id, len(holders), len(places))
		}
	}
	for _, t := range w.leader.Trackers() {
		if t.SoleHolder && len(w.hosts) > 1 {
			return t.Name + " still counts as the only holder of some results"
		}
	}
	return ""
}
