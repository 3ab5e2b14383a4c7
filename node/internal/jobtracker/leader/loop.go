// Package leader is all that only the leading jobtracker does: it hears
// heartbeats, schedules, sweeps and proposes.
//
// Loop is the logic, as a step function: calls and the time go in, entries and
// answers come out. Leader drives one with goroutines, a clock and Raft for as
// long as a leadership lasts, and a simulation can drive one without.
//
// One entry is in flight at a time. Whatever arrives meanwhile goes into the next,
// so batches grow with the load and need no timer.
package leader

import (
	"sync/atomic"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const (
	maxTick = 250 * time.Millisecond
	// maxHold keeps the news of a tracker's own state fresh under a long grace.
	maxHold = 10 * time.Second
	// spreadPerTracker is about what it costs a new leader to meet one.
	spreadPerTracker = 2 * time.Millisecond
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

// A Loop is one leadership's logic and soft state. It is not safe for concurrent
// use. Its callbacks run inside its methods, and must not block.
//
// When the leadership ends the Loop is dropped, and its callers must try again.
type Loop struct {
	term    uint64
	view    *fsm.View
	began   time.Time
	beganAt atomic.Int64 // in cluster time

	arrivals []arrival
	latest   map[process]*call // each tracker's unanswered heartbeat, unless in flight
	waiting  *waitingRoom
	inFlight *batch

	contacts  *contacts
	paces     paces
	scheduler fsm.Scheduler
	timetable timetable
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

// A batch is what waits for one entry's commit.
type batch struct {
	requests map[int]*Request // by the position of their commands
	refusals []func()
	calls    []*call
}

// NewLoop starts a term from a view that holds every earlier term's entries. Each
// tracker gets a full fresh deadline.
func NewLoop(term uint64, view *fsm.View, now time.Time, inGossip func(*model.Tracker) bool) *Loop {
	l := &Loop{
		term: term, view: view, began: now,
		latest: map[process]*call{}, waiting: newWaitingRoom(),
		contacts: newContacts(now, inGossip), paces: paces{}, timetable: timetable{expired: now, retired: now},
	}
	l.beganAt.Store(int64(view.Now()))
	return l
}

// ClusterTime converts a time of this leadership. It alone is safe for concurrent use.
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
	}
}

// Step does all that is due. If it returns a plan, the caller must propose its entry,
// and then call Committed or drop the Loop.
func (l *Loop) Step(now time.Time) *fsm.Plan {
	l.contacts.advance(now, l.view.Settings().Patience())
	l.release(now.Add(-l.hold()))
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

// Committed takes what came of the entry in flight, and the view that it left.
func (l *Loop) Committed(now time.Time, results []fsm.Result, view *fsm.View) {
	b, before := l.inFlight, l.view.Settings()
	l.view, l.inFlight = view, nil
	// A restore brings the backup's time.
	l.beganAt.Add(int64(max(0, view.Now()-l.ClusterTime(now))))
	for i, result := range results {
		for _, event := range result.Events {
			l.contacts.observe(now, event)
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
		l.timetable.expired = time.Time{}   // for the hosts that are no longer admitted
		l.release(now.Add(time.Nanosecond)) // so that the trackers hear of it
		if after.Patience() < before.Patience() {
			l.contacts.listening = now // their silence so far was within the old rules
		}
	}
}

// release answers the held heartbeats that arrived before a time.
func (l *Loop) release(before time.Time) {
	for _, idle := range l.waiting.arrivedBefore(before) {
		l.answer(idle, nil)
	}
}

// fill drafts the next entry: the sweep, then the arrivals that fit, then the answers.
func (l *Loop) fill(plan *fsm.Plan, now time.Time) *batch {
	plan.RaiseFormat(l.upgrade.format, l.upgrade.historyWriter)
	l.sweep(plan, now)

	b := &batch{requests: map[int]*Request{}}
	var heard []*call
	for len(l.arrivals) > 0 && l.arrivals[0].cost <= plan.Room() && len(heard)+len(b.calls) < fsm.Wave {
		next := l.arrivals[0]
		l.arrivals[0], l.arrivals = arrival{}, l.arrivals[1:]
		if next.request != nil {
			b.admit(plan, next.request)
		} else if next.call.answered {
			continue
		} else if hearing := plan.Hear(next.call.Heartbeat); hearing.Current {
			l.waiting.add(next.call, hearing.Free)
			heard = append(heard, next.call)
		} else {
			l.board(b, next.call)
		}
	}

	for event := range plan.Events() {
		l.paces.observe(event)
		if event.Kind == model.Notice_JOB_ENDED {
			l.scheduler.Forget(event.Job)
		}
		if event.Kind == model.Notice_LAUNCHES_EXPIRED {
			l.contacts.bench(event.Tracker, now.Add(l.view.Settings().LaunchTimeout))
		}
		if event.Kind == model.Notice_TRACKER_LOST && l.waiting.has(event.Tracker) {
			l.board(b, l.waiting.get(event.Tracker))
		}
	}
	for _, tracker := range plan.Answer(&l.scheduler, l.conditions(now, heard), l.waiting.has) {
		l.board(b, l.waiting.get(tracker))
	}
	return b
}

func (l *Loop) conditions(now time.Time, heard []*call) fsm.Conditions {
	return fsm.Conditions{
		Offers: l.waiting.offers(heard, l.contacts.isBenched), Hungry: l.waiting.hungry.Len(), Depth: l.paces.depth, Wall: now,
		Healthy: func(tracker string) bool { return l.contacts.isHealthy(l.view.Tracker(tracker), l.view.Settings()) },
	}
}

// Why says what a job's pending tasks wait for, a sentence each.
func (l *Loop) Why(now time.Time, job model.JobID) []string {
	return l.view.Plan(l.term, l.ClusterTime(now), now).Why(&l.scheduler, l.conditions(now, nil), job)
}

func (b *batch) admit(plan *fsm.Plan, r *Request) {
	position := plan.Len()
	if err := plan.Admit(r.Command); err != nil {
		b.refusals = append(b.refusals, func() { r.Done(fsm.Result{Err: err}, 0) })
	} else {
		b.requests[position] = r
	}
}

// board has a call answered from the view that the batch's entry leaves.
func (l *Loop) board(b *batch, c *call) {
	l.forget(c)
	b.calls = append(b.calls, c)
}

func (l *Loop) answerCalls(b *batch) {
	for _, c := range b.calls {
		l.answer(c, l.view.Orders(c.Heartbeat))
	}
}

// answer ends a call. With no orders, the tracker just calls again.
func (l *Loop) answer(c *call, orders *model.Orders) {
	if orders == nil {
		orders = new(model.Orders)
	}
	if len(orders.Assignments) > 0 {
		l.contacts.assigned(c.from.name)
	}
	settings := l.view.Settings()
	orders.HoldUs, orders.SpreadUs = l.hold().Microseconds(), l.spread().Microseconds()
	orders.RetainOutputMs, orders.MaxOutputBytes = settings.OutputRetain.Milliseconds(), settings.OutputMaxBytes
	l.forget(c)
	c.Answer(orders)
	c.Call, c.answered = Call{}, true // the waiting room may keep it for a while
}

func (l *Loop) forget(c *call) {
	l.waiting.remove(c)
	if l.latest[c.from] == c {
		delete(l.latest, c.from)
	}
}

// Tick is how soon the Loop must be stepped again if nothing happens.
func (l *Loop) Tick() time.Duration { return min(l.view.Settings().Patience()/10, maxTick) }

// hold is how long an idle heartbeat waits for work.
func (l *Loop) hold() time.Duration { return min(l.view.Settings().Patience()/3-l.Tick(), maxHold) }

// spread is over how long the trackers return after a failure.
func (l *Loop) spread() time.Duration {
	return min(time.Duration(l.view.TrackerCount())*spreadPerTracker, l.view.Settings().Patience()/2)
}
