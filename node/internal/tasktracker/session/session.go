// Package session is a tracker's side of the heartbeat protocol.
//
// Session is the logic, as a step function: orders, results and the time go in,
// heartbeats and commands to a Machine come out. Tracker drives one with
// goroutines, a clock and the network, and a simulation can drive one without.
//
// Each heartbeat lists every attempt that the tracker has, and each reply is acted on only
// once. So any message may be lost or repeated, and any leader may answer.
//
// A session can outlive its process. It writes each reply to a journal before it acts on it, and the next
// process resumes from there. To the cluster, a restart is then only a pause.
package session

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/journal"
)

// ErrNameTaken means that a newer process has registered under this tracker's name.
var ErrNameTaken = errors.New("another tracker has taken this one's name")

// maxQueueWait is how long an assignment waits for a slot before it is handed back.
const maxQueueWait = 400 * time.Millisecond

// excludedPause is how often a tracker whose host is not admitted asks again.
const excludedPause = 2 * time.Second

// outOfStep is an ack that matches no reply. A tracker sends it after an OUTDATED verdict, so
// that the leader declares it lost and it can register again.
const outOfStep = math.MaxUint64

// A Machine runs attempts. Its methods must not block.
type Machine interface {
	AddJob(model.JobID, *model.JobSpec)
	// RemoveJob forgets a job. ended is false if the job goes on without this tracker.
	RemoveJob(id model.JobID, ended bool)
	// Start begins an attempt. It must lead to exactly one call of Session.Finished, after Start
	// has returned.
	Start(*model.Assignment)
	Kill(model.AttemptID)
	// Instruct passes on the timing and the signals of an instruction for an attempt that has started.
	Instruct(*model.Instruction)
	// Progress returns nil for an attempt that reports none.
	Progress(model.AttemptID) *model.Progress
}

// A Session is the protocol state of one tracker process. It is not safe for concurrent use.
type Session struct {
	self    *model.Tracker
	machine Machine

	journal Journal // nil if the session ends with its process
	copier  Copier  // nil if output has no second copy

	ack      uint64 // the last reply acted on; 0 while not registered
	replaces uint64 // the incarnation of an earlier process with our name, to take over from
	joined   bool   // it has been registered at some time
	resumed  bool   // it has been resumed, and has had no answer since

	jobs      map[model.JobID]bool
	queue     []queued
	running   map[model.AttemptID]attemptState
	uncopied  map[model.AttemptID]uncopied
	resources resources
	// timings has those of the running attempts that have been given a new one.
	timings map[model.AttemptID]*model.Timing
	// failureStreaks counts each job's failures on this tracker since its last success here.
	failureStreaks map[model.JobID]int
	reports        []*model.Report // that the leader has not acknowledged, oldest first

	fault         string
	accountFaults []*model.AccountFault
	stopping      bool
	stopBy        time.Time
	left          bool

	outbox outbox
}

type queued struct {
	*model.Assignment
	since time.Time
}

// An attemptState says whether we have killed a running attempt, and why. A greater value
// overrides a lesser one.
type attemptState int

const (
	active    attemptState = iota
	stopped                // killed because the tracker is stopping, or was told to end it; still to be reported
	abandoned              // killed because the cluster has ended it; nothing to report
)

// New returns a session that has yet to register.
func New(self *model.Tracker, machine Machine) *Session {
	return &Session{
		self: self, machine: machine, jobs: map[model.JobID]bool{}, running: map[model.AttemptID]attemptState{}, uncopied: map[model.AttemptID]uncopied{},
		resources: newResources(self), failureStreaks: map[model.JobID]int{}, timings: map[model.AttemptID]*model.Timing{},
	}
}

// Registered reports whether the cluster has admitted the tracker.
func (s *Session) Registered() bool { return s.ack != 0 && s.ack != outOfStep && !s.resumed }

// Idle reports whether no attempt has a process, or waits for its output to be copied.
func (s *Session) Idle() bool { return len(s.running)+len(s.uncopied) == 0 }

// Left reports whether a stopping tracker has nothing more to do or to tell.
func (s *Session) Left() bool { return s.Idle() && (s.left || s.stopping && !s.joined) }

// HandleOrders acts on the leader's answer to the last heartbeat. After an error the tracker must exit.
func (s *Session) HandleOrders(now time.Time, orders *model.Orders) error {
	s.outbox.answered(now)
	if s.copier != nil {
		s.copier.Obey(orders)
	}
	resumed := s.resumed
	s.resumed = false
	switch orders.Verdict {
	case model.Orders_PROCEED:
		if reply := orders.Reply; reply != nil && reply.Previous == s.ack {
			s.applyReply(now, orders)
		}
	case model.Orders_REINIT:
		if s.left = s.stopping; s.stopping || orders.MinPatienceMs == 0 {
			s.dropEverything()
		} else {
			s.unregister()
		}
	case model.Orders_EXCLUDED:
		s.dropEverything()
		s.left, s.outbox.notBefore = s.stopping, now.Add(excludedPause)
	case model.Orders_OUTDATED:
		s.dropEverything()
		s.ack = outOfStep
		s.record(&journal.Entry{Ack: new(s.ack)})
	case model.Orders_NAME_TAKEN:
		s.dropEverything()
		if s.joined && !resumed {
			return fmt.Errorf("%w: %s is now the process at %s; give each tracker its own --name",
				ErrNameTaken, s.self.Name, orders.Holder.GetAddress())
		}
		// The name is most likely held by our own previous process, so ask to replace it. If that
		// process is still alive, it gets NAME_TAKEN in turn, and exits.
		s.replaces, s.joined = orders.Holder.GetIncarnation(), false
	}
	return nil
}

// applyReply acts on a reply. It queues new assignments last, since one may reuse the id of an
// attempt that we handed back and that this same reply acknowledges.
func (s *Session) applyReply(now time.Time, orders *model.Orders) {
	reply := orders.Reply
	s.recordReply(orders)
	s.ack, s.replaces, s.joined = reply.Id, 0, true

	settled, killed := idSet(reply.Settled), idSet(reply.Kill)
	s.reports = slices.DeleteFunc(s.reports, func(r *model.Report) bool { return settled[r.Attempt.ID()] })
	s.queue = slices.DeleteFunc(s.queue, func(q queued) bool { return killed[q.Attempt.ID()] })
	for _, ref := range reply.Kill {
		s.kill(ref.ID(), abandoned)
		delete(s.uncopied, ref.ID())
	}
	for _, i := range reply.Instructions {
		s.instruct(i)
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

// instruct acts on an instruction. An attempt that is still queued is handed back, to be assigned afresh.
func (s *Session) instruct(i *model.Instruction) {
	id := i.Attempt.ID()
	if _, running := s.running[id]; running {
		if i.Timing != nil {
			s.timings[id] = i.Timing
		}
		if s.machine.Instruct(i); i.End {
			s.kill(id, stopped)
		}
	} else if at := slices.IndexFunc(s.queue, func(q queued) bool { return q.Attempt.ID() == id }); at >= 0 {
		s.queue = slices.Delete(s.queue, at, at+1)
		s.handBack(i.Attempt)
	}
}

// dropEverything abandons all work, which the cluster has given to others.
func (s *Session) dropEverything() {
	dropped := make([]*model.AttemptRef, 0, len(s.reports)+len(s.running))
	for _, report := range s.reports {
		dropped = append(dropped, report.Attempt)
	}
	for _, id := range s.runningIDs() {
		dropped = append(dropped, id.Ref())
		s.kill(id, abandoned)
	}
	for _, id := range s.uncopiedIDs() {
		dropped = append(dropped, id.Ref())
	}
	s.reports = nil
	clear(s.uncopied)
	s.unregister(dropped...)
}

// unregister readies the tracker to register again. It keeps the attempts that run or have results, and
// their jobs. The cluster has given them up, but takes back those whose tasks have not started elsewhere.
// dropped lists any other attempts that the journal has.
func (s *Session) unregister(dropped ...*model.AttemptRef) {
	entry, needed := &journal.Entry{Ack: new(uint64), Dropped: dropped}, map[model.JobID]bool{}
	for _, q := range s.queue {
		entry.Dropped = append(entry.Dropped, q.Attempt)
	}
	for _, report := range s.reports {
		needed[report.Attempt.ID().Task.Job] = true
	}
	for id := range s.uncopied {
		needed[id.Task.Job] = true
	}
	for id, state := range s.running {
		needed[id.Task.Job] = needed[id.Task.Job] || state != abandoned
	}
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		if !needed[id] {
			entry.RemovedJobs = append(entry.RemovedJobs, uint64(id))
		}
	}
	s.record(entry)
	s.ack, s.queue = 0, nil
	for _, id := range entry.RemovedJobs {
		s.removeJob(model.JobID(id), false)
	}
}

func (s *Session) removeJob(id model.JobID, ended bool) {
	if s.jobs[id] {
		delete(s.jobs, id)
		delete(s.failureStreaks, id)
		s.machine.RemoveJob(id, ended)
	}
}

func (s *Session) kill(id model.AttemptID, why attemptState) {
	if before, ok := s.running[id]; ok {
		if s.running[id] = max(before, why); why == abandoned {
			s.limitGrace(id, model.DefaultKillGrace) // the cluster takes its slot to be free
		}
		if before == active {
			s.machine.Kill(id)
		}
	}
}

func (s *Session) graceOf(id model.AttemptID) time.Duration {
	return time.Duration(s.timingOf(id).KillGraceMs) * time.Millisecond
}

func (s *Session) timingOf(id model.AttemptID) *model.Timing {
	if t := s.timings[id]; t != nil {
		return t
	}
	return s.resources.allocated[id].EffectiveTiming()
}

// limitGrace shortens a running attempt's grace, if that is longer than most.
func (s *Session) limitGrace(id model.AttemptID, most time.Duration) {
	if s.graceOf(id) > most {
		timing := proto.CloneOf(s.timingOf(id))
		timing.KillGraceMs = most.Milliseconds()
		s.instruct(&model.Instruction{Attempt: id.Ref(), Timing: timing})
	}
}

// endForStop ends the attempts that are due to, for a tracker that is stopping, and returns when the next is. All
// must have gone by the default grace after its deadline. So one with a longer grace is ended that much sooner.
func (s *Session) endForStop(now time.Time) (next time.Time) {
	goneBy := s.stopBy.Add(model.DefaultKillGrace)
	for _, id := range s.runningIDs() {
		if due := goneBy.Add(-max(s.graceOf(id), model.DefaultKillGrace)); now.Before(due) {
			next = earlier(next, due)
		} else {
			s.kill(id, stopped)
		}
	}
	return next
}

// Finished takes the result of an attempt whose processes are all gone.
func (s *Session) Finished(now time.Time, id model.AttemptID, result *model.Result) {
	state := s.running[id]
	delete(s.running, id)
	delete(s.timings, id)
	s.resources.release(id)
	s.trackFailures(id.Task.Job, result.Outcome)
	if state != abandoned {
		s.report(now, id, result)
	} else if s.copier != nil {
		s.copier.Copy(id, result)
	}
	s.outbox.markDirty(now)
	s.dispatch(now)
}

// report queues the result of an attempt that the cluster has not ended. So if it was killed, that was
// because this process, or the one before it, was stopping, or on an instruction. For that the cluster knows the cause.
func (s *Session) report(now time.Time, id model.AttemptID, result *model.Result) {
	if result.Outcome == model.Result_KILLED {
		result = proto.CloneOf(result) // the journal shares it
		result.Outcome, result.Cause = model.Result_STOPPED, fmt.Sprintf("tracker %s was stopped", s.self.Name)
	}
	if s.copier != nil && s.copier.Copy(id, result) {
		s.uncopied[id] = uncopied{result, now}
	} else {
		s.reports = append(s.reports, &model.Report{Attempt: id.Ref(), Result: result})
	}
}

// trackFailures counts a job's consecutive failures. At model.MaxStreak this machine may be the
// cause, so the job's queued attempts are handed back to run elsewhere, unless the leader already knew.
func (s *Session) trackFailures(job model.JobID, outcome model.Result_Outcome) {
	switch {
	case outcome == model.Result_SUCCEEDED:
		delete(s.failureStreaks, job)
	case outcome == model.Result_FAILED && s.jobs[job]:
		s.failureStreaks[job]++
	}
	if s.failureStreaks[job] >= model.MaxStreak {
		s.queue = slices.DeleteFunc(s.queue, func(q queued) bool {
			suspect := q.Attempt.ID().Task.Job == job && !q.DespiteFailures
			if suspect {
				s.handBack(q.Attempt)
			}
			return suspect
		})
	}
}

func (s *Session) handBack(attempt *model.AttemptRef) {
	s.reports = append(s.reports, &model.Report{Attempt: attempt, Result: &model.Result{Outcome: model.Result_RETURNED}})
}

// SetFault says why the machine cannot run tasks, or with "" that it can.
func (s *Session) SetFault(now time.Time, fault string) {
	if fault != s.fault {
		s.fault = fault
		s.outbox.markDirty(now)
	}
}

// SetAccountFaults says which accounts the machine cannot run tasks as.
func (s *Session) SetAccountFaults(now time.Time, faults []*model.AccountFault) {
	if !slices.Equal(faults, s.accountFaults) {
		s.accountFaults = faults
		s.outbox.markDirty(now)
	}
}

// Stop takes no more work, and ends what still runs at the deadline.
func (s *Session) Stop(now, deadline time.Time) {
	s.stopping, s.stopBy = true, deadline
	for _, id := range s.runningIDs() {
		s.limitGrace(id, deadline.Sub(now)+model.DefaultKillGrace)
	}
	s.outbox.markDirty(now)
}

// dispatch starts queued attempts for which there is room, and hands back those that cannot
// start soon.
func (s *Session) dispatch(now time.Time) {
	for len(s.queue) > 0 {
		switch next := s.queue[0]; {
		case s.stopping || s.fault != "" || now.Sub(next.since) >= maxQueueWait:
			s.handBack(next.Attempt)
			s.outbox.markDirty(now)
		case s.resources.take(next.Assignment):
			s.running[next.Attempt.ID()] = active
			s.machine.Start(next.Assignment)
		default:
			return
		}
		s.queue = s.queue[1:]
	}
}

// Step does the work that is due. It returns a heartbeat to send, which replaces any that is in
// flight, or nil. wake is when to call Step again if nothing else happens; zero means never.
func (s *Session) Step(now time.Time) (hb *model.Heartbeat, wake time.Time) {
	s.dispatch(now)
	if len(s.queue) > 0 {
		wake = s.queue[0].since.Add(maxQueueWait)
	}
	if s.stopping {
		wake = earlier(wake, s.endForStop(now))
	}
	if s.stopping && now.Before(s.stopBy) {
		wake = earlier(wake, s.stopBy)
	} else if s.stopping {
		if giveUp := s.stopBy.Add(copyGrace); !now.Before(giveUp) {
			s.stopWaitingForCopies(now)
		} else if len(s.uncopied) > 0 {
			wake = earlier(wake, giveUp)
		}
	}

	if due, ok := s.heartbeatDue(); ok && now.Before(due) {
		wake = earlier(wake, due)
	} else if ok {
		hb = s.heartbeat(now)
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
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
