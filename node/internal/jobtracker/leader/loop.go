// Package leader is all that only the leading jobtracker does: it takes heartbeats and users' commands,
// runs the scheduler and the sweepers, and proposes log entries.
//
// [Loop] is the logic, as a step function. Requests, heartbeats and the time go in; entries and answers
// come out. [Leader] drives a Loop with goroutines, a clock and Raft, for as long as a leadership lasts.
// The simulation drives one without those.
//
// One entry is in flight at a time. Whatever arrives meanwhile goes into the next, so batches grow with
// the load and need no timer.
//
// A heartbeat is a long poll. If there is nothing to tell the tracker, the leader holds the call, so that
// it can hand out new work the moment there is some.
package leader

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const (
	maxTick = 250 * time.Millisecond
	// maxHold is the longest that a heartbeat is held, however long tracker.grace is. It keeps the
	// leader's picture of each tracker fresh.
	maxHold = 10 * time.Second
	// jitterPerTracker is about the CPU time that a new leader spends on a tracker's first call, mostly
	// for the TLS handshake.
	jitterPerTracker = 2 * time.Millisecond
)

// A Request is a user's command, and where its outcome goes.
type Request struct {
	Command *model.Command
	// Done is called once the command is committed, with its entry's log index, or
	// once it is refused without one.
	Done func(result fsm.Result, index uint64)
}

// A Call is a tracker's heartbeat, and where its answer goes.
type Call struct {
	Heartbeat *model.Heartbeat
	Answer    func(*model.Orders)
	// Abandoned reports whether the tracker has hung up.
	Abandoned func() bool
}

// A Loop is one leadership's logic, with the state that is not replicated. It is not safe for concurrent
// use. Its callbacks run inside its methods, and must not block.
//
// When the leadership ends the Loop is dropped, and its callers must try again at the next leader.
type Loop struct {
	term    uint64
	view    *fsm.View
	began   time.Time
	beganAt atomic.Int64 // began, in cluster time

	arrivals []arrival
	latest   map[process]*call // each tracker's unanswered heartbeat, unless it waits for a commit
	held     *heldCalls
	refresh  refresh
	inFlight *batch

	contacts      *contacts
	holdings      *holdings
	notes         jobNotes
	taskDurations taskDurations
	scheduler     fsm.Scheduler
	sweepTimes    sweepTimes
	// upgrade is the format that the next plan is to make the active one.
	upgrade struct {
		format        uint32
		historyWriter string
	}
}

// An arrival is a request or a call that no plan has taken yet.
type arrival struct {
	request *Request
	call    *call
	cost    int
}

// A batch holds the callers that are waiting for the entry in flight to commit.
type batch struct {
	requests map[int]*Request // by the position of their commands
	refusals []func()
	calls    []*call
}

// NewLoop starts a term, from a view that holds the entries of every earlier term. It counts each
// tracker's silence from now, so an election expires nobody.
func NewLoop(term uint64, view *fsm.View, now time.Time, inGossip func(*model.Tracker) bool) *Loop {
	l := &Loop{
		term: term, view: view, began: now,
		latest: map[process]*call{}, held: newHeldCalls(), holdings: newHoldings(), notes: newJobNotes(view, now),
		contacts: newContacts(now, inGossip), taskDurations: taskDurations{}, sweepTimes: sweepTimes{expired: now, retired: now},
	}
	l.beganAt.Store(int64(view.Now()))
	return l
}

// ClusterTime converts a time of this leadership to cluster time, which advances only while the cluster
// has a leader. This method alone is safe for concurrent use.
func (l *Loop) ClusterTime(now time.Time) time.Duration {
	return time.Duration(l.beganAt.Load()) + now.Sub(l.began)
}

// Request takes a command that costs at most fsm.MaxCost.
func (l *Loop) Request(r Request) {
	l.arrivals = append(l.arrivals, arrival{request: &r, cost: fsm.CostOf(r.Command)})
}

// RaiseFormat has the next plan make a format the active one: see fsm.Plan.RaiseFormat.
func (l *Loop) RaiseFormat(format uint32, historyWriter string) {
	l.upgrade.format, l.upgrade.historyWriter = format, historyWriter
}

// Call takes a heartbeat that costs at most fsm.MaxCost. It replaces any that the
// same process sent before.
func (l *Loop) Call(now time.Time, c Call) {
	next := &call{Call: c, from: processOf(c.Heartbeat.Tracker), arrived: now}
	if previous := l.latest[next.from]; previous != nil {
		l.answer(previous, nil)
	}
	l.latest[next.from] = next
	l.arrivals = append(l.arrivals, arrival{call: next, cost: fsm.CostOf(c.Heartbeat)})
	if processOf(l.view.Tracker(next.from.name)) == next.from {
		l.contacts.heard(now, c.Heartbeat)
		l.contacts.noteEnded(l.view, c.Heartbeat)
		if c.Heartbeat.Holdings != nil {
			l.holdings.set(next.from.name, c.Heartbeat.Holdings)
		}
	}
}

// Step does all that is due at the given time. If it returns a plan, the caller must propose its entry,
// and then call Committed or drop the Loop.
func (l *Loop) Step(now time.Time) *fsm.Plan {
	l.contacts.advance(now, l.view.Settings().MinExpiry())
	l.release(now)
	for l.inFlight == nil {
		plan := l.view.Plan(l.term, l.ClusterTime(now), now)
		b := l.fill(plan, now)
		if plan.Entry() != nil {
			l.inFlight = b
			return plan
		}
		l.answerCalls(b)
		if len(l.arrivals) == 0 {
			break
		}
	}
	return nil
}

// Committed takes the results of the entry in flight and the view that it left, and answers those who
// waited for it.
func (l *Loop) Committed(now time.Time, results []fsm.Result, view *fsm.View) {
	b, before, heldBefore := l.inFlight, l.view.Settings(), l.holdTime()
	l.view, l.inFlight = view, nil
	// A restore can move cluster time forward, to that of the backup.
	l.beganAt.Add(int64(max(0, view.Now()-l.ClusterTime(now))))
	for i, result := range results {
		for _, event := range result.Events {
			l.observe(now, event)
		}
		if r := b.requests[i]; r != nil {
			r.Done(result, view.Index())
		}
	}
	for _, refuse := range b.refusals {
		refuse()
	}
	l.answerCalls(b)

	if after := view.Settings(); after != before {
		l.sweepTimes.expired = time.Time{} // sweep now, since a host may have been excluded
		l.refresh.start(now, heldBefore, l.holdTime(), l.view.TrackerCount())
		l.release(now)
		if after.MinExpiry() < before.MinExpiry() {
			l.contacts.listeningSince = now // do not hold the trackers' silence so far against the shorter limit
		}
	}
}

// observe brings what the Loop remembers up to date with a committed event.
func (l *Loop) observe(now time.Time, e model.Event) {
	l.contacts.observe(now, e)
	switch e.Kind {
	case model.Notice_TRACKER_LOST:
		l.holdings.set(e.Tracker, nil)
	case model.Notice_TRACKER_DRAINED:
		if c := l.held.get(e.Tracker); c != nil && l.view.Orders(c.Heartbeat) == nil {
			l.answer(c, nil) // so that it learns now that it is leaving
		}
	case model.Notice_JOB_SUBMITTED:
		l.notes.submitted(l.view, e.Job)
	default:
	}
}

// release answers the heartbeats that have been held for long enough.
func (l *Loop) release(now time.Time) {
	for _, idle := range l.held.arrivedBefore(l.refresh.cutoff(now, l.holdTime())) {
		l.answer(idle, nil)
	}
}

// fill drafts the next entry. The sweepers go first, then as many requests and heartbeats as fit, and last
// the scheduler and the replies to trackers.
func (l *Loop) fill(plan *fsm.Plan, now time.Time) *batch {
	plan.RaiseFormat(l.upgrade.format, l.upgrade.historyWriter)
	l.sweep(plan, now)

	b := &batch{requests: map[int]*Request{}}
	var heard []*call
	for len(l.arrivals) > 0 && l.arrivals[0].cost <= plan.Room() && len(heard)+len(b.calls) < fsm.TrackersPerPlan {
		next := l.arrivals[0]
		l.arrivals[0], l.arrivals = arrival{}, l.arrivals[1:]
		if next.request != nil {
			b.admit(plan, next.request)
		} else if next.call.answered {
			continue
		} else if result := plan.AddHeartbeat(next.call.Heartbeat); result.InSync {
			l.held.add(next.call, result.Free)
			heard = append(heard, next.call)
		} else {
			l.answerAfterCommit(b, next.call)
		}
	}
	plan.AssignUIDs()
	plan.MeasureAttempts(l.contacts.progressOf)

	for event := range plan.Events() {
		l.taskDurations.observe(event)
		if event.Kind == model.Notice_JOB_ENDED {
			l.scheduler.Forget(event.Job)
		}
		if event.Kind == model.Notice_LAUNCHES_EXPIRED {
			l.contacts.suspend(event.Tracker, now.Add(l.view.Settings().LaunchTimeout))
		}
		if event.Kind == model.Notice_TRACKER_LOST && l.held.has(event.Tracker) {
			l.answerAfterCommit(b, l.held.get(event.Tracker))
		}
	}
	conditions := l.conditions(now, heard)
	plan.Preempt(&l.scheduler, conditions)
	for _, tracker := range plan.Answer(&l.scheduler, conditions, l.held.has) {
		l.answerAfterCommit(b, l.held.get(tracker))
	}
	return b
}

func (l *Loop) conditions(now time.Time, heard []*call) fsm.Conditions {
	return fsm.Conditions{
		Offers: l.held.offers(heard, l.contacts.isSuspended), FreeTrackers: l.held.withFreeSlot.Len(), QueueDepth: l.taskDurations.queueDepth, Wall: now,
		AccountFault: l.contacts.accountFault, AwaitsReader: l.awaitsReader, Ended: l.contacts.ended,
		Healthy: func(tracker string) bool { return l.contacts.isHealthy(l.view.Tracker(tracker), l.view.Settings()) },
	}
}

// Why explains what a job's tasks are waiting for, with one sentence for each reason.
func (l *Loop) Why(now time.Time, job model.JobID) []string {
	scheduling := l.view.Plan(l.term, l.ClusterTime(now), now).Why(&l.scheduler, l.conditions(now, nil), job)
	return slices.Concat(scheduling, l.whyBacklogged(job), l.whySilent(now, job), l.whyWaiting(job), l.whyEnding(job))
}

// admit adds a user's command to the plan. If the plan refuses it, the user is told only after the commit,
// which proves that we still led.
func (b *batch) admit(plan *fsm.Plan, r *Request) {
	position := plan.Len()
	if err := plan.Admit(r.Command); err != nil {
		b.refusals = append(b.refusals, func() { r.Done(fsm.Result{Err: err}, 0) })
	} else {
		b.requests[position] = r
	}
}

// answerAfterCommit holds a heartbeat's reply until the batch commits, so that the reply shows the new
// state.
func (l *Loop) answerAfterCommit(b *batch, c *call) {
	l.forget(c)
	b.calls = append(b.calls, c)
}

func (l *Loop) answerCalls(b *batch) {
	for _, c := range b.calls {
		l.answer(c, l.view.Orders(c.Heartbeat))
	}
}

// answer replies to a heartbeat. With no orders, the tracker just sends the next one.
func (l *Loop) answer(c *call, orders *model.Orders) {
	if orders == nil {
		orders = new(model.Orders)
	}
	if len(orders.Assignments) > 0 {
		l.contacts.assigned(c.from.name)
	}
	settings := l.view.Settings()
	orders.HoldUs, orders.SpreadUs = l.holdTime().Microseconds(), l.reconnectJitter().Microseconds()
	if !l.view.MayAwaitRestore() { // or trackers would delete output that the backup's settings keep
		orders.RetainOutputMs, orders.MaxOutputBytes = settings.OutputRetain.Milliseconds(), settings.OutputMaxBytes
	}
	if p := settings.Patience(); l.view.Format() >= 2 {
		orders.MinPatienceMs, orders.MaxPatienceMs = p.Min.Milliseconds(), p.Max.Milliseconds()
		orders.Placements, orders.Notes = l.placements(c.from.name), l.notesFor(c.Heartbeat, orders.Assignments)
	}
	l.forget(c)
	c.Answer(orders)
	c.Call, c.answered = Call{}, true // free the heartbeat, since heldCalls.byAge may keep c for a while
}

func (l *Loop) forget(c *call) {
	l.held.remove(c)
	if l.latest[c.from] == c {
		delete(l.latest, c.from)
	}
}

// Tick is how soon the Loop must be stepped again if nothing happens.
func (l *Loop) Tick() time.Duration { return min(l.view.Settings().MinExpiry()/10, maxTick) }

// holdTime is how long a heartbeat is held when there is nothing to tell its tracker.
func (l *Loop) holdTime() time.Duration {
	return min(l.view.Settings().MinExpiry()/3-l.Tick(), maxHold)
}

// reconnectJitter is the window over which trackers spread their reconnects after a failover, so that they
// do not all hit the new leader at once. It is 2 s for a thousand trackers, and at most half of
// tracker.grace.
func (l *Loop) reconnectJitter() time.Duration {
	return min(time.Duration(l.view.TrackerCount())*jitterPerTracker, l.view.Settings().MinExpiry()/2)
}
