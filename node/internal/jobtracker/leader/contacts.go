package leader

import (
	"cmp"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// returnWindow is for how long the return of a tracker to a new leader renews the deadlines of all.
const returnWindow = 2 * time.Minute

// contacts holds what each registered tracker last said, and when. It never
// enters the log, so each leader starts afresh.
type contacts struct {
	inGossip func(*model.Tracker) bool
	byName   map[string]contact
	began    time.Time
	now      time.Time
	// listening is since when we could have heard a heartbeat. No silence is longer.
	listening time.Time
}

type contact struct {
	first    time.Time // when this leader first heard it
	heard    time.Time
	fault    string
	stopping bool
	idle     bool // it said that it has no attempt and no process, and has been given none since
	progress []*model.Progress
	// benchedUntil is when a tracker that has ignored a launch may have work again.
	benchedUntil time.Time
}

func newContacts(now time.Time, inGossip func(*model.Tracker) bool) *contacts {
	return &contacts{inGossip: inGossip, byName: map[string]contact{}, began: now, now: now, listening: now}
}

// advance moves the time on. After a long gap it was we who were frozen, and the
// trackers get fresh deadlines.
func (c *contacts) advance(now time.Time, patience time.Duration) {
	if now.Sub(c.now) > min(patience/3, maxHold) {
		c.listening = now
	}
	c.now = now
}

func (c *contacts) heard(now time.Time, hb *model.Heartbeat) {
	t := c.byName[hb.Tracker.Name]
	if t.first.IsZero() && now.Sub(c.began) < returnWindow {
		c.listening = now // others may be in line behind it
	}
	t.first, t.heard, t.fault, t.stopping = cmp.Or(t.first, now), now, hb.Fault, hb.Stopping
	t.idle, t.progress = len(hb.Held)+len(hb.Ending) == 0, hb.Progress
	c.byName[hb.Tracker.Name] = t
}

// assigned notes that a tracker is being sent attempts, of which it may tell only later.
func (c *contacts) assigned(tracker string) {
	t := c.byName[tracker]
	t.idle = false
	c.byName[tracker] = t
}

// bench gives a tracker no work for a time, so that what it ignored runs elsewhere.
func (c *contacts) bench(tracker string, until time.Time) {
	t := c.byName[tracker]
	t.benchedUntil = until
	c.byName[tracker] = t
}

func (c *contacts) isBenched(tracker string) bool {
	return c.now.Before(c.byName[tracker].benchedUntil)
}

// isHealthy reports whether a tracker would take work if it had room.
func (c *contacts) isHealthy(t *model.Tracker, settings *model.Settings) bool {
	last := c.byName[t.GetName()]
	return t != nil && last.fault == "" && !last.stopping && !c.isBenched(t.Name) && !c.liveness(t).Overdue(settings)
}

func (c *contacts) observe(now time.Time, e model.Event) {
	switch e.Kind {
	case model.Notice_TRACKER_JOINED:
		c.byName[e.Tracker] = contact{first: now, heard: now, idle: true}
	case model.Notice_TRACKER_LOST:
		delete(c.byName, e.Tracker)
	default:
	}
}

func (c *contacts) liveness(t *model.Tracker) fsm.Liveness {
	since := c.listening
	if heard := c.byName[t.Name].heard; heard.After(since) {
		since = heard
	}
	return fsm.Liveness{Silent: max(c.now.Sub(since), 0), InGossip: c.inGossip(t)}
}

// A TrackerStatus is a registered tracker, with what the leader has heard of it.
type TrackerStatus struct {
	*model.Tracker
	Liveness fsm.Liveness
	// Known is for how long this leader has been hearing from it.
	Known time.Duration
	// Overdue means that a heartbeat is clearly late.
	Overdue  bool
	Fault    string
	Stopping bool
	// Idle means that its last heartbeat to this leader told of no process, and that it has had no work since.
	Idle bool
	// Faults is how many recent jobs have found its host broken.
	Faults     int
	Graylisted bool
}

// Trackers returns the registered trackers, by name.
func (l *Loop) Trackers() []TrackerStatus {
	var all []TrackerStatus
	faults, gray := l.view.Faults(l.ClusterTime(l.contacts.now))
	for name, t := range l.view.Trackers() {
		c, liveness := l.contacts.byName[name], l.contacts.liveness(t)
		if c.fault == "" && l.contacts.isBenched(name) {
			c.fault = "it did not accept an attempt within launch.timeout, and is left out for as long again"
		}
		all = append(all, TrackerStatus{
			Tracker: t, Liveness: liveness, Known: c.heard.Sub(c.first), Overdue: liveness.Overdue(l.view.Settings()),
			Fault: c.fault, Stopping: c.stopping, Idle: c.idle, Faults: faults[t.Host], Graylisted: gray[t.Host] > 0,
		})
	}
	return all
}

// Progress returns the last word of those running attempts of a job that tell of any, in
// no order.
func (l *Loop) Progress(job model.JobID) (all []*model.Progress) {
	for name, c := range l.contacts.byName {
		for _, p := range c.progress {
			if id := p.Attempt.ID(); id.Task.Job == job && l.view.RunsOn(id, name) {
				all = append(all, p)
			}
		}
	}
	return all
}
