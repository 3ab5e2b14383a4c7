package sim

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/session"
)

// crash ends a tracker's process and not its runners. A successor starts from its journal after a while.
func (p *process) crash(downFor time.Duration) {
	if p.down.covers(p.now) {
		return
	}
	p.calls++
	p.down = span{p.now, p.now.Add(downFor)}
	// The successor is booked first, so it starts before all that the crash puts off.
	p.after(downFor, func() {
		if p.alive() {
			p.self = proto.CloneOf(p.self)
			p.self.Restarts, p.self.Rack = p.self.Restarts+1, pick(p.world, "", "r")
			p.resume()
			p.advance()
		}
	})
	p.frozenUntil = p.down.until
	for _, id := range slices.SortedFunc(maps.Keys(p.running), model.AttemptID.Compare) {
		r := p.running[id]
		wait := p.patience.WithoutTracker(p.now.Sub(r.began))
		if !r.killed && wait < downFor && (r.endsAt.IsZero() || r.endsAt.After(p.now.Add(wait))) {
			p.count(attemptOrphaned)
			r.killed, r.endsAt = true, p.now.Add(wait)
			p.finish(id, r, &model.Result{Outcome: model.Result_LOST, Cause: "tracker " + p.name + " died"})
		}
	}
}

// resume starts a session from the journal, and ends all that the journal does not list.
func (p *process) resume() {
	maps.DeleteFunc(p.running, func(id model.AttemptID, _ *run) bool { return p.journal.Attempts[id].Started == nil })
	maps.DeleteFunc(p.mapOutputs, func(id model.JobID, _ []model.AttemptID) bool { return p.journal.Jobs[id] == nil })
	clear(p.jobs)
	p.session, p.copier = session.New(p.self, p), p.newCopier()
	p.session.UseCopier(p.copier)
	p.session.Resume(p.journal, p.journal.Clone(), func(started *journal.Started) {
		id := started.Assignment.Attempt.ID()
		p.count(attemptAdopted)
		p.require(p.running[id] != nil && p.jobs[id.Task.Job] != nil, "%s adopted %s, which has no runner or no spec", p.name, id)
	})
}

// auditSilence holds the loss of an attempt on a silent tracker against the patience that it was due, and
// against the runner's promise to have ended it by then.
func (w *world) auditSilence(e model.Event, before *fsm.View) {
	attempt, t := before.Running(e.Attempt), before.Tracker(e.Tracker)
	if attempt == nil || before.Format() < 2 {
		return
	}
	l, p := w.leader, w.processOf(t)
	heard := l.heardByPlan[t.Incarnation]
	if heard.Before(l.began) {
		heard = l.began
	}
	ran := heard.Sub(time.UnixMilli(attempt.AssignedMs)) - 10*time.Millisecond
	w.require(l.planned.Sub(heard) >= before.Settings().Patience().For(ran), "%s was given up too soon, after running for %s", e.Attempt, ran)
	if before.Settings().Patience().For(ran) > before.Settings().MinExpiry() {
		w.count(attemptAwaited)
	}
	wasInTouch := p.down.from.Sub(heard) <= before.Settings().MinExpiry()/3 && !heard.After(p.down.from)
	if r := p.running[e.Attempt]; r != nil && p.down.covers(l.planned) && wasInTouch && !r.killed {
		w.require(!r.endsAt.IsZero() && r.endsAt.Before(l.planned), "%s was given up while its runner, which has no tracker, still runs it", e.Attempt)
	}
}

// auditReclaim requires that an attempt is taken back only if nothing has made its loss final.
func (w *world) auditReclaim(e model.Event) {
	w.count(attemptReclaimed)
	w.require(w.reclaimable[e.Attempt] == e.Tracker, "%s was reclaimed, though its loss was final", e.Attempt)
	delete(w.reclaimable, e.Attempt)
	w.excuses[e.Attempt.Task]--
}

// denyReclaims notes the losses that an event makes final.
func (w *world) denyReclaims(e model.Event, c *model.Command) {
	wholeTracker := e.Kind == model.Notice_TRACKER_FORGOTTEN || c.GetDrainTrackers().GetNow() || c.GetLoseTracker().GetBlameless()
	maps.DeleteFunc(w.reclaimable, func(id model.AttemptID, tracker string) bool {
		return wholeTracker && tracker == e.Tracker || e.Kind == model.Notice_ATTEMPT_LAUNCHED && id.Task == e.Attempt.Task
	})
}
