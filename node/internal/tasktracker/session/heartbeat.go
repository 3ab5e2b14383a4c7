package session

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// linger is how long a busy tracker delays a heartbeat to batch more reports into it. A commit
// costs much the same for one report as for fifty.
const linger = 150 * time.Millisecond

// An outbox holds what decides when the next heartbeat is sent: see heartbeatDue.
type outbox struct {
	inFlight   bool // a heartbeat has been sent, and not yet answered
	hasReports bool // it carries reports, so the leader will answer it at once
	dirty      bool // there is something new to tell since it was sent
	// lingerFrom is when the wait of linger began.
	lingerFrom time.Time
	// refilled is the length of the queue just after the last reply.
	refilled int
	// notBefore delays the next try to register, after the cluster has refused this host.
	notBefore time.Time
}

func (o *outbox) markDirty(now time.Time) {
	if !o.dirty && o.inFlight {
		o.lingerFrom = now
	}
	o.dirty = true
}

func (o *outbox) answered(now time.Time) {
	if !o.dirty {
		o.lingerFrom = now
	}
	o.inFlight = false
}

func (o *outbox) sent(hb *model.Heartbeat) {
	o.inFlight, o.hasReports, o.dirty = true, len(hb.Reports) > 0, false
}

// Unanswered tells the session that its last heartbeat has failed, so that it sends another.
func (s *Session) Unanswered(now time.Time) { s.outbox.answered(now) }

// heartbeatDue returns when to send the next heartbeat, where the zero time means now. It
// returns false if none should be sent until something else happens.
//
// A heartbeat that the leader may be holding is replaced when there is something new to tell. A
// tracker that has a free slot, or has run through most of its queue, sends at once to get more
// work. A busy one lingers.
func (s *Session) heartbeatDue() (time.Time, bool) {
	o := &s.outbox
	if s.left || o.inFlight && (o.hasReports || !o.dirty) {
		return time.Time{}, false
	}
	if !s.Registered() && !s.stopping {
		return o.notBefore, true
	}
	runningLow := len(s.reports)+len(s.uncopied) > 0 && len(s.queue) <= o.refilled/4
	if runningLow || s.resources.free().Slots > 0 || s.stopping {
		return time.Time{}, true
	}
	return o.lingerFrom.Add(linger), true
}

func (s *Session) heartbeat(now time.Time) *model.Heartbeat {
	hb := &model.Heartbeat{Tracker: s.self, Ack: s.ack, Replaces: s.replaces, Fault: s.fault, AccountFaults: s.accountFaults, Stopping: s.stopping}
	room := model.MaxReportBytes
	for _, report := range s.reports {
		if room -= proto.Size(report); room >= 0 {
			hb.Reports = append(hb.Reports, report)
		} else {
			hb.Held = append(hb.Held, report.Attempt)
		}
	}
	for _, id := range s.runningIDs() {
		if s.running[id] == abandoned {
			hb.Ending = append(hb.Ending, id.Ref())
		} else {
			hb.Held = append(hb.Held, id.Ref())
		}
	}
	used := s.resources.used
	for _, q := range s.queue {
		hb.Held, used = append(hb.Held, q.Attempt), used.Plus(q.Need())
	}
	hb.Used = used.Message()
	hb.Progress = s.progress()
	s.addCopies(now, hb)
	hb.Goodbye = s.stopping && len(hb.Held)+len(hb.Ending) == 0
	return hb
}

// progress returns the progress of the running attempts, within model.MaxProgressBytes. An
// attempt that is past its equal share loses its counters, to leave room for the others.
func (s *Session) progress() (all []*model.Progress) {
	room, share := model.MaxProgressBytes, model.MaxProgressBytes/max(len(s.running), 1)
	for _, id := range s.runningIDs() {
		p := s.machine.Progress(id)
		if p != nil && proto.Size(p) > share {
			p = &model.Progress{Attempt: p.Attempt, Done: p.Done, Status: p.Status, CpuUs: p.CpuUs, MemoryBytes: p.MemoryBytes}
		}
		if room -= proto.Size(p); p != nil && room >= 0 {
			all = append(all, p)
		}
	}
	return all
}
