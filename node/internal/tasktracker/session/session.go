// Package session is a tracker's side of the heartbeat protocol.
//
// Session is the logic, as a step function: orders, results and the time go in,
// heartbeats and commands to a Machine come out. Tracker drives one with
// goroutines, a clock and the network, and a simulation can drive one without.
//
// Each heartbeat tells all that the tracker holds, and each reply is acted on
// once, so any message may be lost or repeated and any leader may answer.
package session

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// ErrNameTaken means that a newer process has registered under this tracker's name.
var ErrNameTaken = errors.New("another tracker has taken this one's name")

// maxQueueWait is how long an assignment waits for a slot before it is handed back.
const maxQueueWait = 400 * time.Millisecond

// excludedPause is how often a tracker whose host is not admitted asks again.
const excludedPause = 2 * time.Second

// outOfStep is an ack that no reply has. A leader gives up the tracker that sends it.
const outOfStep = math.MaxUint64

// A Machine runs attempts. Its methods must not block.
type Machine interface {
	AddJob(model.JobID, *model.JobSpec)
	// RemoveJob is also for a job that has not ended, and goes on without this tracker.
	RemoveJob(id model.JobID, ended bool)
	// Start must lead to one call of Session.Finished, after it has returned.
	Start(*model.Assignment)
	Kill(model.AttemptID)
	// Progress returns nil for an attempt that does not tell.
	Progress(model.AttemptID) *model.Progress
}

// A Session is one tracker process's dealings with its cluster. It is not safe for
// concurrent use.
type Session struct {
	self    *model.Tracker
	machine Machine

	ack      uint64 // the last reply acted on; 0 while not registered
	replaces uint64
	joined   bool // it has been registered at some time

	jobs    map[model.JobID]bool
	queue   []queued
	running map[model.AttemptID]fate
	stock   stock
	// streaks counts each job's failures here since its last success.
	streaks map[model.JobID]int
	reports []*model.Report // not settled yet, oldest first

	fault    string
	stopping bool
	stopBy   time.Time
	left     bool

	outbox outbox
}

type queued struct {
	*model.Assignment
	since time.Time
}

// A fate is what is meant to become of a running attempt.
type fate int

const (
	wanted   fate = iota
	stopped       // killed because the tracker is stopping; still to be reported
	disowned      // killed because the cluster has ended it; nothing to report
)

// New returns a session that has yet to register.
func New(self *model.Tracker, machine Machine) *Session {
	return &Session{
		self: self, machine: machine, jobs: map[model.JobID]bool{}, running: map[model.AttemptID]fate{},
		stock: newStock(self), streaks: map[model.JobID]int{},
	}
}

// Registered reports whether the cluster has admitted the tracker.
func (s *Session) Registered() bool { return s.ack != 0 && s.ack != outOfStep }

// Idle reports whether no attempt has a process.
func (s *Session) Idle() bool { return len(s.running) == 0 }

// Left reports whether a stopping tracker has nothing more to do or to tell.
func (s *Session) Left() bool { return s.Idle() && (s.left || s.stopping && !s.joined) }

// Obey takes the answer to the last heartbeat. After an error the tracker must exit.
func (s *Session) Obey(now time.Time, orders *model.Orders) error {
	s.outbox.answered(now)
	switch orders.Verdict {
	case model.Orders_PROCEED:
		if reply := orders.Reply; reply != nil && reply.Previous == s.ack {
			s.follow(now, orders)
		}
	case model.Orders_REINIT:
		s.dropEverything()
		s.left = s.stopping
	case model.Orders_EXCLUDED:
		s.dropEverything()
		s.left, s.outbox.notBefore = s.stopping, now.Add(excludedPause)
	case model.Orders_OUTDATED:
		s.dropEverything()
		s.ack = outOfStep
	case model.Orders_NAME_TAKEN:
		if s.joined {
			s.dropEverything()
			return fmt.Errorf("%w: %s is now the process at %s; give each tracker its own --name",
				ErrNameTaken, s.self.Name, orders.Holder.GetAddress())
		}
		// Most likely the holder is our own last run. If it lives, it will exit.
		s.replaces = orders.Holder.GetIncarnation()
	}
	return nil
}

// follow acts on a reply. Launches come last, since one may bear the id of an
// attempt that we handed back and that this reply settles.
func (s *Session) follow(now time.Time, orders *model.Orders) {
	reply := orders.Reply
	s.ack, s.replaces, s.joined = reply.Id, 0, true

	settled, killed := idSet(reply.Settled), idSet(reply.Kill)
	s.reports = slices.DeleteFunc(s.reports, func(r *model.Report) bool { return settled[r.Attempt.ID()] })
	s.queue = slices.DeleteFunc(s.queue, func(q queued) bool { return killed[q.Attempt.ID()] })
	for _, ref := range reply.Kill {
		s.kill(ref.ID(), disowned)
	}
	for _, id := range reply.EndedJobs {
		s.removeJob(model.JobID(id), true)
	}
	for _, id := range reply.NewJobs {
		if spec := orders.Specs[id]; spec != nil {
			s.jobs[model.JobID(id)] = true
			s.machine.AddJob(model.JobID(id), spec)
		}
	}
	for _, a := range orders.Assignments {
		s.queue = append(s.queue, queued{a, now})
	}
	s.dispatch(now)
	s.outbox.refilled = len(s.queue)
}

// dropEverything abandons all work, which the cluster has given to others.
func (s *Session) dropEverything() {
	s.ack, s.queue, s.reports = 0, nil, nil
	for _, id := range s.runningIDs() {
		s.kill(id, disowned)
	}
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		s.removeJob(id, false)
	}
}

func (s *Session) removeJob(id model.JobID, ended bool) {
	if s.jobs[id] {
		delete(s.jobs, id)
		delete(s.streaks, id)
		s.machine.RemoveJob(id, ended)
	}
}

func (s *Session) kill(id model.AttemptID, why fate) {
	if before, ok := s.running[id]; ok {
		s.running[id] = max(before, why)
		if before == wanted {
			s.machine.Kill(id)
		}
	}
}

// Finished takes the result of an attempt whose processes are all gone.
func (s *Session) Finished(now time.Time, id model.AttemptID, result *model.Result) {
	fate := s.running[id]
	delete(s.running, id)
	s.stock.release(id)
	s.distrustQueue(id.Task.Job, result.Outcome)
	if fate == stopped && result.Outcome == model.Result_KILLED {
		result.Outcome, result.Cause = model.Result_STOPPED, fmt.Sprintf("tracker %s was stopped", s.self.Name)
	}
	if fate != disowned {
		s.reports = append(s.reports, &model.Report{Attempt: id.Ref(), Result: result})
	}
	s.outbox.note(now)
	s.dispatch(now)
}

// distrustQueue hands back a job's queued attempts once enough of its others have failed
// here that this machine may be the cause.
func (s *Session) distrustQueue(job model.JobID, outcome model.Result_Outcome) {
	switch {
	case outcome == model.Result_SUCCEEDED:
		delete(s.streaks, job)
	case outcome == model.Result_FAILED && s.jobs[job]:
		s.streaks[job]++
	}
	if s.streaks[job] >= model.MaxStreak {
		s.queue = slices.DeleteFunc(s.queue, func(q queued) bool {
			if q.Attempt.ID().Task.Job == job {
				s.handBack(q)
			}
			return q.Attempt.ID().Task.Job == job
		})
	}
}

func (s *Session) handBack(q queued) {
	s.reports = append(s.reports, &model.Report{Attempt: q.Attempt, Result: &model.Result{Outcome: model.Result_RETURNED}})
}

// SetFault says why the machine cannot run tasks, or with "" that it can.
func (s *Session) SetFault(now time.Time, fault string) {
	if fault != s.fault {
		s.fault = fault
		s.outbox.note(now)
	}
}

// Stop takes no more work, and ends what still runs at the deadline.
func (s *Session) Stop(now, deadline time.Time) {
	s.stopping, s.stopBy = true, deadline
	s.outbox.note(now)
}

// dispatch starts queued attempts for which there is room, and hands back those that cannot
// start soon.
func (s *Session) dispatch(now time.Time) {
	for len(s.queue) > 0 {
		switch next := s.queue[0]; {
		case s.stopping || s.fault != "" || now.Sub(next.since) >= maxQueueWait:
			s.handBack(next)
			s.outbox.note(now)
		case s.stock.take(next.Assignment):
			s.running[next.Attempt.ID()] = wanted
			s.machine.Start(next.Assignment)
		default:
			return
		}
		s.queue = s.queue[1:]
	}
}

// Step does all that is due. It returns a heartbeat to send in place of any that
// is out, or nil; and when to step again if nothing happens, or the zero time.
func (s *Session) Step(now time.Time) (hb *model.Heartbeat, wake time.Time) {
	s.dispatch(now)
	if len(s.queue) > 0 {
		wake = s.queue[0].since.Add(maxQueueWait)
	}
	if s.stopping && now.Before(s.stopBy) {
		wake = earlier(wake, s.stopBy)
	} else if s.stopping {
		for _, id := range s.runningIDs() {
			s.kill(id, stopped)
		}
	}

	if due, ok := s.heartbeatDue(); ok && now.Before(due) {
		wake = earlier(wake, due)
	} else if ok {
		hb = s.heartbeat()
		s.outbox.sent(hb)
	}
	return hb, wake
}

func (s *Session) runningIDs() []model.AttemptID {
	return slices.SortedFunc(maps.Keys(s.running), model.AttemptID.Compare)
}

func idSet(refs []*model.AttemptRef) map[model.AttemptID]bool {
	set := make(map[model.AttemptID]bool, len(refs))
	for _, ref := range refs {
		set[ref.ID()] = true
	}
	return set
}

// earlier returns the earlier time, where the zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
