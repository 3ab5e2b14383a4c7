package fsm

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A syncState says how a heartbeat relates to the replies that the state has recorded for its tracker.
// Each reply has an id, and a heartbeat acknowledges the last one that its tracker acted on.
type syncState int

const (
	unregistered syncState = iota
	nameTaken              // another process is registered under its name
	inSync                 // it acknowledges the last reply
	missedReply            // it acknowledges the one before, so the last must be sent again
	stale                  // it is an old heartbeat that was delayed
	unknownReply           // it acknowledges a reply that this cluster never made, as after a restore
)

func syncStateOf(s *state.State, hb *model.Heartbeat) syncState {
	holder, reply := s.Tracker(hb.Tracker.Name), s.Reply(hb.Tracker.Name)
	switch {
	case holder == nil:
		return unregistered
	case holder.Incarnation != hb.Tracker.Incarnation:
		return nameTaken
	case hb.Tracker.Restarts < holder.Restarts && hb.Ack <= reply.Id:
		return stale
	case hb.Ack == reply.Id:
		return inSync
	case hb.Ack == reply.Previous:
		return missedReply
	case hb.Ack < reply.Id: // also from before it last registered
		return stale
	default:
		return unknownReply
	}
}

// Orders returns the answer to a heartbeat that has been added to a plan. It returns nil if the tracker
// has nothing to be told, so that the heartbeat can be held.
//
// A verdict such as EXCLUDED makes a tracker drop all its work, and a deposed leader with an old state could
// give one wrongly. So call this only on a view that was committed after the heartbeat arrived.
func (v *View) Orders(hb *model.Heartbeat) *model.Orders {
	if reason := v.Settings().Bars(hb.Tracker); reason != "" && v.Tracker(hb.Tracker.Name).GetIncarnation() != hb.Tracker.Incarnation {
		return &model.Orders{Verdict: model.Orders_EXCLUDED, Reason: reason}
	}
	switch name := hb.Tracker.Name; syncStateOf(v.state, hb) {
	case inSync:
		return nil
	case missedReply:
		return v.ordersFor(name, v.state.Reply(name))
	case stale:
		return &model.Orders{Verdict: model.Orders_OUTDATED}
	case nameTaken:
		return &model.Orders{Verdict: model.Orders_NAME_TAKEN, Holder: v.state.Tracker(name)}
	default:
		return &model.Orders{Verdict: model.Orders_REINIT}
	}
}

// ordersFor expands a recorded reply into what the tracker needs in order to act on it: the item and the
// limits of each launch, and the specs of jobs that are new to it. Those are in the state already, so the
// log does not repeat them.
func (v *View) ordersFor(tracker string, reply *model.Reply) *model.Orders {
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
			Umask:      job.Umask,
		}
		assignment.DespiteFailures = v.state.HostRecord(job.ID(), v.Tracker(tracker).Host).Blacklisted()
		if len(job.Spec.Attachments) > 0 {
			assignment.CopyAttachments = slices.ContainsFunc(v.Task(job, ref.Task).Attempts, func(a *model.Attempt) bool { return a.Result.GetSharedFileChanged() })
		}
		if v.Tracker(tracker).Isolation == model.Tracker_PER_USER {
			assignment.Account = v.Account(job.User)
		}
		if ref.Task < job.Counts.Total() {
			if assignment.TimeLimitMs = job.Spec.Controls.GetTimeLimitMs(); job.Format() >= 2 {
				assignment.Timing = job.Spec.Controls.Timing()
			}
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

// A HeartbeatResult is what a plan has learned from a heartbeat.
type HeartbeatResult struct {
	// InSync means that the tracker has acted on its last reply, and can take another.
	InSync bool
	// Free is its capacity less what its attempts use. It is set only if InSync.
	Free model.Amount
}

// AddHeartbeat adds the commands that a heartbeat calls for: to register its tracker, to record its
// reports, or to give the tracker up. The plan must have room for CostOf(hb), and must have no other
// heartbeat from the same process.
func (p *Plan) AddHeartbeat(hb *model.Heartbeat) HeartbeatResult {
	name := hb.Tracker.Name
	p.reserved += answerBytes
	if hb.Ack == 0 && p.draft.Settings().Bars(hb.Tracker) != "" {
		return HeartbeatResult{} // it has no work to drop, so its verdict needs no commit
	}
	if holder := p.draft.Tracker(name); holder.GetIncarnation() == hb.Tracker.Incarnation && holder.GetRestarts() < hb.Tracker.Restarts {
		p.restart(hb.Tracker)
		return HeartbeatResult{}
	}
	switch syncStateOf(p.draft, hb) {
	case inSync:
		return p.reconcile(hb)
	case missedReply:
		return HeartbeatResult{}
	case unknownReply:
		p.lose(name, hb.Tracker.Incarnation, "it follows orders that this cluster has no record of")
	case nameTaken:
		if hb.Ack == 0 && hb.Replaces == p.draft.Tracker(name).Incarnation {
			p.lose(name, hb.Replaces, model.TrackerRestarted)
		}
	case unregistered, stale:
	}
	if hb.Ack == 0 && !hb.Goodbye && p.draft.Tracker(name) == nil {
		p.Add(&model.Command{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: hb.Tracker}}})
	}
	// The answer may be a verdict, so an entry must commit first, even an empty one. That proves that we
	// still lead: see View.Orders.
	p.wanted = true
	return HeartbeatResult{}
}

// restart records that a new process carries on a tracker's work, if the active format allows that.
func (p *Plan) restart(t *model.Tracker) {
	if p.draft.Format() < 2 {
		p.lose(t.Name, t.Incarnation, model.TrackerRestarted)
		return
	}
	p.Add(&model.Command{Kind: &model.Command_RestartTracker{RestartTracker: t}})
}

// reconcile compares what a tracker says it holds with what the state has assigned to it, and adds a
// command for the differences: launches that it has accepted, results, attempts that it may take back,
// attempts that it should not have, and attempts that it has lost.
func (p *Plan) reconcile(hb *model.Heartbeat) HeartbeatResult {
	name := hb.Tracker.Name
	update := &model.UpdateTracker{Turn: p.turn(name)}
	result := HeartbeatResult{InSync: true, Free: p.draft.Tracker(name).Capacity().Minus(hb.Used.Amount())}

	listed := make(map[model.AttemptID]bool, len(hb.Held)+len(hb.Reports))
	for _, ref := range hb.Held {
		listed[ref.ID()] = true
		switch id := ref.ID(); {
		case p.draft.RunsOn(id, name):
			if p.draft.IsLaunching(id) {
				update.Accepted = append(update.Accepted, ref)
			}
		case p.draft.CanReclaim(id, name):
			update.Reclaimed = append(update.Reclaimed, ref)
		default:
			update.Strays = append(update.Strays, ref)
		}
	}
	for _, report := range hb.Reports {
		listed[report.Attempt.ID()] = true
		if id := report.Attempt.ID(); !p.draft.RunsOn(id, name) && p.draft.CanReclaim(id, name) {
			update.Reclaimed = append(update.Reclaimed, report.Attempt)
		}
		update.Reports = append(update.Reports, p.inActiveFormat(report))
	}
	var missing int
	for attempt := range p.draft.Attempts(name) {
		switch {
		case listed[attempt]:
		case p.draft.IsLaunching(attempt), missing == maxMissing:
			result.Free = result.Free.Minus(p.draft.Running(attempt).Need())
		default:
			missing++
			update.Reports = append(update.Reports, &model.Report{Attempt: attempt.Ref(), Result: vanished})
		}
	}

	if len(update.Accepted)+len(update.Reclaimed)+len(update.Reports)+len(update.Strays) > 0 || p.draft.ReplyNamesRetiredJob(name) {
		p.Add(&model.Command{Kind: &model.Command_UpdateTracker{UpdateTracker: update}})
	}
	if hb.Goodbye {
		p.lose(name, hb.Tracker.Incarnation, "it was stopped")
		return HeartbeatResult{}
	}
	return result
}

// inActiveFormat leaves out of a report what the active format has no field for.
func (p *Plan) inActiveFormat(report *model.Report) *model.Report {
	if p.draft.Format() < 2 && report.Result != nil {
		report = proto.CloneOf(report)
		r := report.Result
		r.CpuUs, r.Leftovers, r.Fatal, r.OutputDigest, r.Exceeded, r.SharedFileChanged = 0, nil, false, 0, model.Result_NO_LIMIT, false
	}
	return report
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
