package schedule

import (
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// indexStep is how many more of a job's tasks one round adds to locality.byHost. The limit keeps a huge
// job from stalling the leader.
const indexStep = 20_000

// A locality is what the scheduler remembers of a job whose tasks prefer hosts (--near).
type locality struct {
	// waitingSince is when the job first passed up a free slot because it was on the wrong host. It is in
	// cluster time.
	waitingSince *time.Duration
	// byHost lists the tasks that prefer each host and have not been tried yet. It covers the indexes
	// below indexed, and is used only if the host differs from task to task.
	byHost  map[string][]uint32
	indexed uint32
}

func (r *round) locality(c *candidate) *locality {
	if r.localities[c.ID()] == nil {
		r.localities[c.ID()] = &locality{byHost: map[string][]uint32{}}
	}
	return r.localities[c.ID()]
}

func (r *round) nearHost(c *candidate, index uint32) string {
	if index >= c.Counts.Total() {
		return ""
	}
	return c.Spec.NearHost(index, r.state.Item(c.Spec, index))
}

// localityLevels returns tests of where a task may run by now, the nearest first. This is delay
// scheduling: a task waits near.wait for its host, then as long again for any host in the same rack, and
// then runs anywhere. The wait is timed once for the whole job. A task does not wait for a host or a rack
// that could not run it.
func (r *round) localityLevels(c *candidate, id model.TaskID) []func(*model.Tracker) bool {
	anywhere := func(*model.Tracker) bool { return true }
	if len(c.Spec.Near) == 0 {
		return []func(*model.Tracker) bool{anywhere}
	}
	host := r.nearHost(c, id.Index)
	rack := r.state.Node(host).Rack
	if rack == "" {
		return []func(*model.Tracker) bool{anywhere}
	}
	onHost := func(t *model.Tracker) bool { return model.CanonicalHost(t.Host) == host }
	onRack := func(t *model.Tracker) bool { return r.state.Node(t.Host).Rack == rack }

	l := r.locality(c)
	if l.waitingSince == nil && r.placer.find(c, anyTarget) != nil && r.placer.find(c, func(s *target) bool { return onHost(s.Tracker) }) == nil {
		l.waitingSince = new(r.state.Now())
	}
	left := r.state.Settings().NearWait
	if l.waitingSince != nil {
		left -= r.state.Now() - *l.waitingSince
	}
	couldRun := func(t *model.Tracker) bool { return r.usable(c, t) && !r.avoidsHost(c, t) }
	if slices.ContainsFunc(slices.Collect(r.state.TrackersOn(host)), func(name string) bool { return couldRun(r.state.Tracker(name)) }) {
		if left > 0 {
			return []func(*model.Tracker) bool{onHost}
		}
		left += r.state.Settings().NearWait
	}
	if left > 0 && r.anyUsable(c, func(t *model.Tracker) bool { return onRack(t) && !r.avoidsHost(c, t) }) {
		return []func(*model.Tracker) bool{onHost, onRack}
	}
	return []func(*model.Tracker) bool{onHost, onRack, anywhere}
}

// placeOnOwnHost looks among the free trackers for one that some pending task prefers, and launches that
// task there, ahead of those before it. It reports whether it did.
func (r *round) placeOnOwnHost(c *candidate) bool {
	if !slices.ContainsFunc(c.Spec.Near, func(p *model.Piece) bool { return p.GetText() == nil }) {
		return false
	}
	l := r.locality(c)
	if c.taken == nil {
		c.taken = map[uint32]bool{}
		for end := min(l.indexed+indexStep, c.Counts.Total()); l.indexed < end; l.indexed++ {
			if host := r.nearHost(c, l.indexed); r.state.Node(host).Rack != "" {
				l.byHost[host] = append(l.byHost[host], l.indexed)
			}
		}
	}

	var id model.TaskID
	var task *model.Task
	to := r.placer.find(c, func(s *target) bool {
		// A task that has run before is left to place, since it may have failed on this very host.
		for host := model.CanonicalHost(s.Host); len(l.byHost[host]) > 0 && !r.avoidsHost(c, s.Tracker); {
			id, l.byHost[host] = model.TaskID{Job: c.ID(), Index: l.byHost[host][0]}, l.byHost[host][1:]
			if task = r.state.Task(id); id.Index >= c.next && task.State == model.State_PENDING && len(task.Attempts) == 0 && !r.state.Waits(id) {
				return true
			}
		}
		return false
	})
	if to != nil {
		c.taken[id.Index] = true
		r.launch(c, id, task, to)
	}
	return to != nil
}
