package fsm

import (
	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A standing is where a heartbeat's sender is in its chain of replies.
type standing int

const (
	unregistered standing = iota
	outranked             // another incarnation has the name
	current               // it has acted on the last reply
	behind                // it has missed the last reply
	late                  // it has moved on since it sent this
	astray                // it has acted on a reply that we know nothing of
)

func standingOf(s *state.State, hb *model.Heartbeat) standing {
	holder, reply := s.Tracker(hb.Tracker.Name), s.Reply(hb.Tracker.Name)
	switch {
	case holder == nil:
		return unregistered
	case holder.Incarnation != hb.Tracker.Incarnation:
		return outranked
	case hb.Ack == reply.Id:
		return current
	case hb.Ack == reply.Previous:
		return behind
	case hb.Ack < reply.Id: // also from before it last registered
		return late
	default:
		return astray
	}
}

// Orders returns the answer to a heartbeat that a plan has heard, or nil if the
// tracker is up to date and the heartbeat may be held.
//
// A verdict other than PROCEED makes a tracker drop its work. Send one only from
// a view committed after the heartbeat came, since a deposed leader's may be old.
func (v *View) Orders(hb *model.Heartbeat) *model.Orders {
	if reason := v.Settings().Bars(hb.Tracker); reason != "" && v.Tracker(hb.Tracker.Name).GetIncarnation() != hb.Tracker.Incarnation {
		return &model.Orders{Verdict: model.Orders_EXCLUDED, Reason: reason}
	}
	switch name := hb.Tracker.Name; standingOf(v.state, hb) {
	case current:
		return nil
	case behind:
		return v.dress(name, v.state.Reply(name))
	case late:
		return &model.Orders{Verdict: model.Orders_OUTDATED}
	case outranked:
		return &model.Orders{Verdict: model.Orders_NAME_TAKEN, Holder: v.state.Tracker(name)}
	default:
		return &model.Orders{Verdict: model.Orders_REINIT}
	}
}

// dress adds to a reply what it takes to act on it. That is in the state already,
// and so need not pass through the log again.
func (v *View) dress(tracker string, reply *model.Reply) *model.Orders {
	orders := &model.Orders{Reply: reply}
	for _, ref := range reply.Launch {
		attempt := ref.ID()
		if !v.state.RunsOn(attempt, tracker) {
			continue
		}
		job, _ := v.state.Job(attempt.Task.Job)
		assignment := &model.Assignment{
			Attempt:    ref,
			TaskNumber: job.Spec.TaskNumber(ref.Task),
			Item:       v.Item(job, ref.Task),
			Inline:     job.InlineBytes < model.MaxInlineBytes && !v.state.Full(),
			Claim:      v.state.Running(attempt).Claim,
		}
		if ref.Task < job.Counts.Total() {
			assignment.TimeLimitMs = job.Spec.Controls.GetTimeLimitMs()
		}
		orders.Assignments = append(orders.Assignments, assignment)
	}
	if len(reply.NewJobs) > 0 {
		orders.Specs = map[uint64]*model.JobSpec{}
	}
	for _, id := range reply.NewJobs {
		if job, ok := v.state.Job(model.JobID(id)); ok && !job.State.Finished() {
			orders.Specs[id] = job.Spec
		}
	}
	return orders
}

// A Hearing is what a plan made of a heartbeat.
type Hearing struct {
	// Current means that the tracker has acted on its last reply, and can take another.
	Current bool
	// Free is then what it has less what its attempts take: see Offer.
	Free model.Amount
}

// Hear adds whatever commands a heartbeat calls for. The plan must have room for
// CostOf it, and must not have heard from this tracker's process before.
func (p *Plan) Hear(hb *model.Heartbeat) Hearing {
	name := hb.Tracker.Name
	p.reserved += answerBytes
	if hb.Ack == 0 && p.draft.Settings().Bars(hb.Tracker) != "" {
		return Hearing{} // it has no work to drop, so its verdict needs no commit
	}
	switch standingOf(p.draft, hb) {
	case current:
		return p.reconcile(hb)
	case behind:
		return Hearing{}
	case astray:
		p.lose(name, hb.Tracker.Incarnation, "it follows orders that this cluster has no record of")
	case outranked:
		if hb.Ack == 0 && hb.Replaces == p.draft.Tracker(name).Incarnation {
			p.lose(name, hb.Replaces, "a new process has taken its name")
		}
	case unregistered, late:
	}
	if hb.Ack == 0 && !hb.Goodbye && p.draft.Tracker(name) == nil {
		p.Add(&model.Command{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: hb.Tracker}}})
	}
	// Even an entry with no command proves that we still lead: see View.Orders.
	p.wanted = true
	return Hearing{}
}

// reconcile records where a current heartbeat differs from the state.
func (p *Plan) reconcile(hb *model.Heartbeat) Hearing {
	name := hb.Tracker.Name
	update := &model.UpdateTracker{Turn: p.turn(name)}
	hearing := Hearing{Current: true, Free: p.draft.Tracker(name).Capacity().Minus(hb.Used.Amount())}

	listed := make(map[model.AttemptID]bool, len(hb.Held)+len(hb.Reports))
	for _, ref := range hb.Held {
		listed[ref.ID()] = true
		if !p.draft.RunsOn(ref.ID(), name) {
			update.Strays = append(update.Strays, ref)
		} else if p.draft.IsLaunching(ref.ID()) {
			update.Accepted = append(update.Accepted, ref)
		}
	}
	for _, report := range hb.Reports {
		listed[report.Attempt.ID()] = true
		update.Reports = append(update.Reports, report)
	}
	var missing int
	for attempt := range p.draft.Attempts(name) {
		switch {
		case listed[attempt]:
		case p.draft.IsLaunching(attempt), missing == maxMissing:
			hearing.Free = hearing.Free.Minus(p.draft.Running(attempt).Need())
		default:
			missing++
			update.Reports = append(update.Reports, &model.Report{Attempt: attempt.Ref(), Result: vanished})
		}
	}

	if len(update.Accepted)+len(update.Reports)+len(update.Strays) > 0 || p.draft.ReplyNamesRetiredJob(name) {
		p.Add(&model.Command{Kind: &model.Command_UpdateTracker{UpdateTracker: update}})
	}
	if hb.Goodbye {
		p.lose(name, hb.Tracker.Incarnation, "it was stopped")
		return Hearing{}
	}
	return hearing
}

// vanished is the result of an attempt that its tracker accepted and now knows
// nothing of.
var vanished = &model.Result{Outcome: model.Result_LOST, Cause: "its tracker no longer has it"}

func (p *Plan) turn(tracker string) *model.Turn {
	return &model.Turn{Tracker: tracker, Incarnation: p.draft.Tracker(tracker).GetIncarnation(), Ack: p.draft.Reply(tracker).GetId()}
}

func (p *Plan) lose(tracker string, incarnation uint64, reason string) {
	p.Add(&model.Command{Kind: &model.Command_LoseTracker{LoseTracker: &model.LoseTracker{
		Tracker: tracker, Incarnation: incarnation, Reason: reason,
	}}})
}
