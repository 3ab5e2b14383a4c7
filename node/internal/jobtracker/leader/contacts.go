package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// reconnectWindow is how long after an election trackers are expected to be still finding the new leader.
const reconnectWindow = 2 * time.Minute

// contacts holds each registered tracker's last heartbeat, and when it came. None of this enters the log,
// so each leader starts with none.
type contacts struct {
	inGossip func(*model.Tracker) bool
	byName   map[string]contact
	// ended has the attempts that each tracker has said have ended, for those that named any.
	ended map[string][]*model.AttemptRef
	began time.Time
	now   time.Time
	// listeningSince is when this leader began to accept heartbeats. A tracker's silence counts from then
	// at the earliest, so an election expires nobody.
	listeningSince time.Time
}

type contact struct {
	heard time.Time
	// gossiped is when it last sent a heartbeat while it was in gossip, or else when it sent its first.
	gossiped      time.Time
	fault         string
	stopping      bool
	idle          bool              // it last reported no attempt and no process, and has been given no work since
	progress      []*model.Progress // by attempt
	accountFaults []*model.AccountFault
	// suspendedUntil is when a tracker that failed to accept a launch may be given work again.
	suspendedUntil time.Time
}

func newContacts(now time.Time, inGossip func(*model.Tracker) bool) *contacts {
	return &contacts{inGossip: inGossip, byName: map[string]contact{}, ended: map[string][]*model.AttemptRef{}, began: now, now: now, listeningSince: now}
}

// advance moves the time on. A long gap since the last call means that the leader itself was frozen. The
// trackers are not to blame for that, so their silence counts from now.
func (c *contacts) advance(now time.Time, minExpiry time.Duration) {
	if now.Sub(c.now) > min(minExpiry/3, maxHold) {
		c.listeningSince = now
	}
	c.now = now
}

// heard records a heartbeat's time and contents. If it is a tracker's first to this leader, within
// reconnectWindow of the election, then every tracker's silence counts afresh from now.
func (c *contacts) heard(now time.Time, hb *model.Heartbeat) {
	t := c.byName[hb.Tracker.Name]
	if t.heard.IsZero() && now.Sub(c.began) < reconnectWindow {
		// Trackers are still reconnecting, and others may be stuck behind this one. Give them all more time.
		c.listeningSince = now
	}
	if t.heard.IsZero() || c.inGossip(hb.Tracker) {
		t.gossiped = now
	}
	t.heard, t.fault, t.stopping = now, hb.Fault, hb.Stopping
	t.idle, t.accountFaults = len(hb.Held)+len(hb.Ending) == 0, hb.AccountFaults
	t.progress = slices.SortedFunc(slices.Values(hb.Progress), func(a, b *model.Progress) int { return a.Attempt.ID().Compare(b.Attempt.ID()) })
	c.byName[hb.Tracker.Name] = t
}

// noteEnded records the attempts that a heartbeat says have ended. It keeps those of earlier heartbeats for as
// long as they run in the state, since a heartbeat may arrive after the one that has replaced it.
func (c *contacts) noteEnded(view *fsm.View, hb *model.Heartbeat) {
	name, ended := hb.Tracker.Name, slices.Clone(hb.Copying)
	for _, report := range hb.Reports { // which are recorded only if the heartbeat acknowledges the last reply
		if report.Result.GetOutcome() != model.Result_RETURNED { // whose id is given out again
			ended = append(ended, report.Attempt)
		}
	}
	for _, ref := range c.ended[name] {
		if view.RunsOn(ref.ID(), name) {
			ended = append(ended, ref)
		}
	}
	slices.SortFunc(ended, func(a, b *model.AttemptRef) int { return a.ID().Compare(b.ID()) })
	if delete(c.ended, name); len(ended) > 0 {
		c.ended[name] = slices.CompactFunc(ended, func(a, b *model.AttemptRef) bool { return a.ID() == b.ID() })
	}
}

// assigned notes that a tracker is being sent attempts, so that it does not count as idle until it says so
// again.
func (c *contacts) assigned(tracker string) {
	t := c.byName[tracker]
	t.idle = false
	c.byName[tracker] = t
}

// suspend gives a tracker no work for a time, so that the task which it failed to accept runs elsewhere.
func (c *contacts) suspend(tracker string, until time.Time) {
	t := c.byName[tracker]
	t.suspendedUntil = until
	c.byName[tracker] = t
}

func (c *contacts) isSuspended(tracker string) bool {
	return c.now.Before(c.byName[tracker].suspendedUntil)
}

// accountFault returns why a tracker cannot run tasks as the account with the given key, or "".
func (c *contacts) accountFault(tracker, key string) string {
	for _, fault := range c.byName[tracker].accountFaults {
		if fault.Key == key {
			return fault.Reason
		}
	}
	return ""
}

// progressOf implements fsm.Heard.
func (c *contacts) progressOf(tracker string, id model.AttemptID) *model.Progress {
	all := c.byName[tracker].progress
	if i, ok := slices.BinarySearchFunc(all, id, func(p *model.Progress, id model.AttemptID) int { return p.Attempt.ID().Compare(id) }); ok {
		return all[i]
	}
	return nil
}

// isHealthy reports whether a tracker would take work if it had room.
func (c *contacts) isHealthy(t *model.Tracker, settings *model.Settings) bool {
	last := c.byName[t.GetName()]
	return t != nil && last.fault == "" && !last.stopping && !c.isSuspended(t.Name) && !c.liveness(t).Overdue(settings)
}

func (c *contacts) observe(now time.Time, e model.Event) {
	switch e.Kind {
	case model.Notice_TRACKER_JOINED:
		c.byName[e.Tracker] = contact{heard: now, gossiped: now, idle: true}
	case model.Notice_TRACKER_LOST:
		delete(c.byName, e.Tracker)
		delete(c.ended, e.Tracker)
	default:
	}
}

func (c *contacts) liveness(t *model.Tracker) fsm.Liveness {
	return fsm.Liveness{Silent: c.silence(t.Name), InGossip: c.inGossip(t)}
}

func (c *contacts) silence(tracker string) time.Duration {
	since := c.listeningSince
	if heard := c.byName[tracker].heard; heard.After(since) {
		since = heard
	}
	return max(c.now.Sub(since), 0)
}

// A TrackerStatus is a registered tracker, with what the leader has heard of it.
type TrackerStatus struct {
	*model.Tracker
	Liveness fsm.Liveness
	// OutOfGossip is for how long it has gone on sending heartbeats without being in gossip.
	OutOfGossip time.Duration
	// Overdue means that a heartbeat is clearly late.
	Overdue  bool
	Fault    string
	Stopping bool
	// Idle means that its last heartbeat reported no process, and that it has been given no work since.
	Idle bool
	// Ended are those of its attempts that take no slot any more, although they still run in the state.
	Ended []*model.AttemptRef
	// Faults is how many recent jobs have found its host broken.
	Faults     int
	Graylisted bool
	// TakesCopies means that it can be given other trackers' output, and SoleHolder that it may have some
	// that no other has. StaysSoleHolder says that waiting will not change that. CopyFault is why it cannot make copies.
	TakesCopies, SoleHolder, StaysSoleHolder bool
	CopyFault                                string
}

// Trackers returns the registered trackers, by name.
func (l *Loop) Trackers() []TrackerStatus {
	var all []TrackerStatus
	faults, gray := l.view.Faults(l.ClusterTime(l.contacts.now))
	for name, t := range l.view.Trackers() {
		c, liveness := l.contacts.byName[name], l.contacts.liveness(t)
		if c.fault == "" && l.contacts.isSuspended(name) {
			c.fault = "it did not accept an attempt within launch.timeout, so it gets no work for the same length of time"
		}
		sole, forGood := l.isSoleHolder(t)
		all = append(all, TrackerStatus{
			Tracker: t, Liveness: liveness, OutOfGossip: c.heard.Sub(c.gossiped), Overdue: liveness.Overdue(l.view.Settings()),
			Fault: c.fault, Stopping: c.stopping, Idle: c.idle, Ended: l.contacts.ended[name], Faults: faults[t.Host], Graylisted: gray[t.Host] > 0,
			TakesCopies: l.stays(name) && c.fault == "", SoleHolder: sole, StaysSoleHolder: forGood, CopyFault: l.holdings.byTracker[name].GetFault(),
		})
	}
	return all
}

// Progress returns the latest progress that each running attempt of a job has reported, in no order.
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

// heardSoFar returns the latest progress of all attempts, for use on another goroutine.
func (l *Loop) heardSoFar() fsm.Heard {
	return (&contacts{byName: maps.Clone(l.contacts.byName)}).progressOf
}
