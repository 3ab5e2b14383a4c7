package leader

import (
	"cmp"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// contacts holds what each registered tracker last said, and when. It never
// enters the log, so each leader starts afresh.
type contacts struct {
	inGossip func(*model.Tracker) bool
	byName   map[string]contact
	now      time.Time
	// listening is since when we could have heard a heartbeat. No silence is longer.
	listening time.Time
}

type contact struct {
	first    time.Time // when this leader first heard it
	heard    time.Time
	fault    string
	stopping bool
}

func newContacts(now time.Time, inGossip func(*model.Tracker) bool) *contacts {
	return &contacts{inGossip: inGossip, byName: map[string]contact{}, now: now, listening: now}
}

// advance moves the time on. After a long gap it was we who were frozen, and the
// trackers get fresh deadlines.
func (c *contacts) advance(now time.Time, grace time.Duration) {
	if now.Sub(c.now) > grace/3 {
		c.listening = now
	}
	c.now = now
}

func (c *contacts) heard(now time.Time, hb *model.Heartbeat) {
	first := cmp.Or(c.byName[hb.Tracker.Name].first, now)
	c.byName[hb.Tracker.Name] = contact{first: first, heard: now, fault: hb.Fault, stopping: hb.Stopping}
}

func (c *contacts) observe(now time.Time, e model.Event) {
	switch e.Kind {
	case model.TrackerJoined:
		c.byName[e.Tracker] = contact{first: now, heard: now}
	case model.TrackerLost:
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
	fsm.Liveness
	// Known is for how long this leader has been hearing from it.
	Known    time.Duration
	Fault    string
	Stopping bool
}

// Trackers returns the registered trackers, by name.
func (l *Loop) Trackers() []TrackerStatus {
	var all []TrackerStatus
	for name, t := range l.view.Trackers() {
		c := l.contacts.byName[name]
		all = append(all, TrackerStatus{
			Tracker: t, Liveness: l.contacts.liveness(t), Known: c.heard.Sub(c.first), Fault: c.fault, Stopping: c.stopping,
		})
	}
	return all
}
