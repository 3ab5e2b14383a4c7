package session

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// linger is how long a busy tracker waits for more to tell. A commit costs much
// the same for one report as for fifty.
const linger = 150 * time.Millisecond

// An outbox decides when the next heartbeat goes.
type outbox struct {
	out     bool // a heartbeat is out
	prompt  bool // and the leader will not hold it
	news    bool // something has happened since it left
	waiting time.Time
	// refilled is the length of the queue after the last reply.
	refilled  int
	notBefore time.Time
}

func (o *outbox) note(now time.Time) {
	if !o.news && o.out {
		o.waiting = now
	}
	o.news = true
}

func (o *outbox) answered(now time.Time) {
	if !o.news {
		o.waiting = now
	}
	o.out = false
}

func (o *outbox) sent(hb *model.Heartbeat) {
	o.out, o.prompt, o.news = true, len(hb.Reports) > 0, false
}

// Unanswered takes the news that the last heartbeat will get no answer.
func (s *Session) Unanswered(now time.Time) { s.outbox.answered(now) }

// heartbeatDue returns when the next heartbeat should go, if one should.
func (s *Session) heartbeatDue() (time.Time, bool) {
	o := &s.outbox
	if s.left || o.out && (o.prompt || !o.news) {
		return time.Time{}, false
	}
	if !s.Registered() && !s.stopping {
		return o.notBefore, true
	}
	runningLow := len(s.reports) > 0 && len(s.queue) <= o.refilled/4
	if runningLow || s.stock.free.Slots > 0 || s.stopping {
		return time.Time{}, true
	}
	return o.waiting.Add(linger), true
}

func (s *Session) heartbeat() *model.Heartbeat {
	hb := &model.Heartbeat{Tracker: s.self, Ack: s.ack, Replaces: s.replaces, Fault: s.fault, Stopping: s.stopping}
	room := model.MaxReportBytes
	for _, report := range s.reports {
		if room -= proto.Size(report); room >= 0 {
			hb.Reports = append(hb.Reports, report)
		} else {
			hb.Held = append(hb.Held, report.Attempt)
		}
	}
	for _, id := range s.runningIDs() {
		if s.running[id] == disowned {
			hb.Ending = append(hb.Ending, id.Ref())
		} else {
			hb.Held = append(hb.Held, id.Ref())
		}
	}
	used := s.self.Capacity().Minus(s.stock.free)
	for _, q := range s.queue {
		hb.Held, used = append(hb.Held, q.Attempt), used.Plus(q.Need())
	}
	hb.Used = used.Message()
	hb.Progress = s.progress()
	hb.Goodbye = s.stopping && len(hb.Held)+len(hb.Ending) == 0
	return hb
}

// progress returns what there is room for. An attempt's counters go before another's progress.
func (s *Session) progress() (all []*model.Progress) {
	room, share := model.MaxProgressBytes, model.MaxProgressBytes/max(len(s.running), 1)
	for _, id := range s.runningIDs() {
		p := s.machine.Progress(id)
		if p != nil && proto.Size(p) > share {
			p = &model.Progress{Attempt: p.Attempt, Done: p.Done, Status: p.Status}
		}
		if room -= proto.Size(p); p != nil && room >= 0 {
			all = append(all, p)
		}
	}
	return all
}
