package sim

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/session"
)

// gossipDelay is how long gossip takes to lose a member.
const gossipDelay = time.Second

// A host is where the processes of one tracker run, as a rule one at a time.
type host struct {
	*world
	name string
	kit  *model.Tracker // all but its name and incarnation
	// broken means that most tasks fail here.
	broken    bool
	disk      disk
	process   *process // the newest, or nil between two
	processes []*process

	isolated, outOfGossip span
	sickUntil             time.Time
}

// A process drives a real session, and is its Machine. It stands for its successors too, as long as
// they carry on its work.
type process struct {
	*host
	self       *model.Tracker
	session    *session.Session
	journal    *journal.State
	copier     *copier
	patience   model.Patience // as its runners know it
	jobs       map[model.JobID]*model.JobSpec
	running    map[model.AttemptID]*run
	mapOutputs map[model.JobID][]model.AttemptID

	calls       int // only the last one's answer counts
	acks        [2]uint64
	alarm       time.Time
	frozenUntil time.Time
	down        span // between a crash and its successor's start
	exited      time.Time
}

type run struct {
	*model.Assignment
	killed  bool
	signals map[string]bool
	began   time.Time
	// endsAt is when its processes are gone, if nobody kills them. Zero is never.
	endsAt time.Time
}

func (w *world) addHost(i int) {
	h := &host{world: w, disk: disk{}, name: fmt.Sprint("t", i), broken: i > 0 && w.chance(0.3), kit: &model.Tracker{
		Format: model.Format, Slots: pick[uint32](w, 1, 2, 4), MemoryBytes: pick[uint64](w, 0, 100), Gpus: []string{"0", "1"}[:w.random.IntN(3)], Labels: []string{pick(w, "os=a", "os=b")},
	}}
	w.hosts = append(w.hosts, h)
	h.boot()
}

func (h *host) boot() {
	p := &process{host: h, jobs: map[model.JobID]*model.JobSpec{}, running: map[model.AttemptID]*run{}}
	p.mapOutputs = map[model.JobID][]model.AttemptID{}
	p.self = proto.CloneOf(h.kit)
	p.self.Name, p.self.Incarnation, p.self.Host, p.self.Rack = h.name, h.random.Uint64()|1, pick(h.world, "a", "b", h.name), pick(h.world, "", "r")
	p.journal = journal.NewState()
	p.resume()
	h.process, h.processes = p, append(h.processes, p)
	p.advance()
}

func (h *host) cutOff(until time.Time) {
	h.isolated, h.outOfGossip = span{h.now, until}, span{h.now.Add(gossipDelay), until.Add(gossipDelay)}
}

// inGossip keeps a frozen tracker in, as one whose heartbeats alone are wedged.
func (w *world) inGossip(t *model.Tracker) bool {
	p := w.processOf(t)
	return !p.outOfGossip.covers(w.now) && !(span{p.down.from.Add(gossipDelay), p.down.until}).covers(w.now) && (p.alive() || w.now.Sub(p.exited) < gossipDelay)
}

func (w *world) processOf(t *model.Tracker) *process {
	for _, h := range w.hosts {
		for _, p := range h.processes {
			if p.self.Incarnation == t.Incarnation {
				return p
			}
		}
	}
	panic(violation("a tracker is registered that never ran"))
}

func (p *process) alive() bool { return p.exited.IsZero() }

// exit ends the process and its tasks. Its host starts another if it has none.
func (p *process) exit(restartAfter time.Duration) {
	p.say("%s exits", p.name)
	p.exited, p.process = p.now, nil
	clear(p.running)
	for _, other := range p.processes {
		if other.alive() {
			p.process = other
		}
	}
	p.after(restartAfter, func() {
		if p.process == nil {
			p.boot()
		}
	})
}

func (p *process) stop(timeout time.Duration) {
	p.act(func() { p.session.Stop(p.now, p.now.Add(timeout)) })
}

// act has the process do something, as soon as it can.
func (p *process) act(do func()) {
	switch {
	case !p.alive():
	case p.now.Before(p.frozenUntil):
		p.after(p.frozenUntil.Sub(p.now), func() { p.act(do) })
	default:
		do()
		if p.alive() {
			p.advance()
		}
	}
}

func (p *process) advance() {
	if p.session.Left() {
		p.exit(p.upTo(3 * time.Second))
		return
	}
	var fault string
	if p.now.Before(p.sickUntil) {
		fault = "disk full"
	}
	p.session.SetFault(p.now, fault)

	hb, wake := p.session.Step(p.now)
	if hb != nil {
		p.heartbeat(proto.CloneOf(hb))
	}
	if !wake.IsZero() && !wake.Equal(p.alarm) {
		p.alarm = wake
		p.after(wake.Sub(p.now), func() { p.act(func() {}) })
	}
}

func (p *process) heartbeat(hb *model.Heartbeat) {
	p.calls++
	call := p.calls
	if hb.Ack != p.acks[1] {
		p.acks = [2]uint64{p.acks[1], hb.Ack}
	}
	end := func(outcome func()) {
		p.act(func() {
			if p.calls == call {
				p.calls++
				outcome()
			}
		})
	}
	p.after(p.truth.View().Settings().MinExpiry()/2, func() { end(func() { p.session.Unanswered(p.now) }) })
	if p.isolated.covers(p.now) {
		return
	}

	p.call(func(l *leadership) {
		l.heard[p.self.Incarnation] = p.now
		l.Call(p.now, leader.Call{
			Heartbeat: hb,
			// The news of a hang-up is not always in time.
			Abandoned: func() bool { return (!p.alive() || p.calls != call) && call%2 == 0 },
			Answer: func(orders *model.Orders) {
				p.send(func() {
					if !p.isolated.covers(p.now) {
						end(func() { p.obey(proto.CloneOf(orders)) })
					}
				})
			},
		})
	})
}

func (p *process) obey(orders *model.Orders) {
	if len(orders.Assignments) > 0 && p.chance(0.01*p.roughness) {
		p.count(launchIgnored)
		orders.Assignments = orders.Assignments[1:]
	}
	p.patience = orders.Patience()
	if err := p.session.HandleOrders(p.now, orders); err != nil {
		p.require(len(p.processes) > 1, "%s was turned away: %v", p.name, err)
		p.exit(p.upTo(3 * time.Second))
	}
}

func (p *process) AddJob(id model.JobID, spec *model.JobSpec) { p.jobs[id] = spec }

func (p *process) Start(a *model.Assignment) {
	id, r := a.Attempt.ID(), &run{Assignment: a, began: p.now, signals: map[string]bool{}}
	p.require(p.jobs[id.Task.Job] != nil, "%s started %s without its spec", p.name, id)
	p.running[id] = r
	p.journal.Append(&journal.Entry{Started: []*journal.Started{{Assignment: a}}})
	p.auditBooking(a)
	work := p.started(id, a)
	if work.endless {
		return
	}

	duration := p.upTo(work.duration)
	if p.healed {
		duration = min(duration, 2*time.Second) // to wait out long tasks would only cost steps
	}
	// A random fault would seldom meet an attempt that has earned more patience than the grace.
	if age := 12 * p.truth.View().Settings().MinExpiry(); duration > age {
		p.after(age, func() {
			if !p.healed && p.running[id] == r {
				p.cutOff(p.now.Add(age / 3))
			}
		})
	}
	if work.spec.Speculate && p.chance(0.2) {
		duration += 4 * time.Second
	}
	result := &model.Result{Outcome: model.Result_SUCCEEDED, DurationUs: duration.Microseconds(), CpuUs: duration.Microseconds() / 2}
	if p.chance(work.failing) || p.broken && !p.healed && p.chance(0.9) {
		result.Outcome = model.Result_FAILED
	} else if p.chance(0.01 * p.roughness) {
		p.count(runnerKilled)
		result.Outcome, result.Cause = model.Result_LOST, runnerKilled
	}
	if work.leavesFiles {
		result.FilesSize = 1
	}
	if a.Inline {
		result.Stdout = fmt.Appendf(nil, "%-*s", work.prints, id)
	}
	r.endsAt = p.now.Add(duration)
	p.after(duration, func() {
		if !r.killed {
			p.finish(id, r, result)
		}
	})
}

func (p *process) Kill(id model.AttemptID) {
	r := p.running[id]
	r.killed = true
	p.after(p.upTo(pick(p.world, 5*time.Millisecond, time.Second)), func() { p.finish(id, r, &model.Result{Outcome: model.Result_KILLED}) })
}

func (p *process) finish(id model.AttemptID, r *run, result *model.Result) {
	p.act(func() {
		if p.running[id] == r {
			delete(p.running, id)
			if result.Outcome == model.Result_SUCCEEDED {
				p.perform(p.byJob[id.Task.Job], id, result)
			}
			p.outcomes[id] = result.Outcome
			p.journal.Append(&journal.Entry{Ended: []*model.Report{{Attempt: id.Ref(), Result: result}}})
			p.session.Finished(p.now, id, result)
		}
	})
}
