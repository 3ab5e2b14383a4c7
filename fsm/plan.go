package fsm

import (
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/schedule"
	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// Upper bounds on encoded sizes, by which a plan keeps within model.MaxEntryBytes.
const (
	headerBytes  = 64
	framingBytes = 8 // around a command
	launchBytes  = 24
	// timeLimitBytes is what Admit may add to a new job.
	timeLimitBytes = 24
	// answerBytes is an AnswerTracker that launches nothing.
	answerBytes = model.MaxTrackerNameBytes + 48
	// maxLaunchBytes limits the launches of one plan to about 24 for each tracker that it answers. Without
	// a limit, a thousand trackers could queue a million tasks.
	maxLaunchBytes = TrackersPerPlan * (answerBytes + 24*launchBytes)
	// maxMissing is the most attempts that one heartbeat can show to be lost. Any others wait for the
	// next.
	maxMissing = 16
	// heartbeatOverhead is how much more than its own size a heartbeat can add to an entry.
	heartbeatOverhead = 4*answerBytes + maxMissing*64
)

// TrackersPerPlan is how many heartbeats one plan should take, and about the most trackers that it gives
// work. If thousands were answered at once, their next heartbeats would keep the leader's cores from Raft
// for long enough to depose it.
const TrackersPerPlan = 128

type (
	// A Scheduler is what one leader remembers from one plan to the next.
	Scheduler = schedule.Scheduler
	// Conditions are the scheduler's inputs that are not in the state. Only the leader knows them.
	Conditions = schedule.Conditions
	// An Offer is a tracker that is waiting for work.
	Offer = schedule.Offer
	// A Stuck job is ready to start a task that no tracker could run.
	Stuck = schedule.Stuck
)

// A Plan is the draft of one entry. Each command is applied to a copy of the
// state as it is added, so later decisions build on earlier ones.
type Plan struct {
	base     *View
	draft    *state.State
	entry    *model.Entry
	results  []Result
	idle     time.Duration // since the last entry
	size     int
	reserved int  // bytes, for the replies to the heartbeats that it has taken
	wanted   bool // the entry must be proposed even if it has no command
}

// Plan starts the entry that is to follow the view. now is cluster time.
func (v *View) Plan(term uint64, now time.Duration, wall time.Time) *Plan {
	v.cloning.Lock()
	defer v.cloning.Unlock()
	p := &Plan{
		base: v, draft: v.state.Clone(),
		entry: &model.Entry{Format: v.Format(), Term: term, Now: int64(now), WallMs: wall.UnixMilli()},
		idle:  now - v.Now(),
		size:  headerBytes,
	}
	p.draft.Begin(v.Index()+1, p.entry)
	return p
}

// CostOf returns the most room that a command or a heartbeat takes in a plan.
func CostOf(m proto.Message) int {
	if hb, ok := m.(*model.Heartbeat); ok {
		// To reclaim an attempt that has ended takes one more reference to it, and a longer tag.
		return proto.Size(m) + heartbeatOverhead + len(hb.Reports)*launchBytes + len(hb.Held)
	}
	if c, ok := m.(*model.Command); ok && (c.GetSubmitJob() != nil || c.GetRunSchedule() != nil) {
		return proto.Size(m) + framingBytes + timeLimitBytes
	}
	return proto.Size(m) + framingBytes
}

// MaxCost is the room in an empty plan.
const MaxCost = model.MaxEntryBytes - headerBytes

// Room is how much more the plan can take.
func (p *Plan) Room() int { return model.MaxEntryBytes - p.size - p.reserved }

// Len is the number of commands so far.
func (p *Plan) Len() int { return len(p.entry.Commands) }

// Events yields what the commands so far bring about, if the entry commits.
func (p *Plan) Events() iter.Seq[model.Event] {
	return func(yield func(model.Event) bool) {
		for _, result := range p.results {
			for _, event := range result.Events {
				if !yield(event) {
					return
				}
			}
		}
	}
}

// Add appends a command.
func (p *Plan) Add(command *model.Command) {
	p.entry.Commands = append(p.entry.Commands, command)
	p.size += CostOf(command)
	p.results = append(p.results, p.draft.Apply(command))
}

// Preempt adds commands that end the attempts of preemptible jobs for which other jobs wait, as far as the
// plan has room.
func (p *Plan) Preempt(scheduler *Scheduler, c Conditions) {
	for _, preempt := range scheduler.Preempt(p.draft, c) {
		if command := (&model.Command{Kind: &model.Command_Preempt{Preempt: preempt}}); CostOf(command) <= p.Room()/2 {
			p.Add(command)
		}
	}
}

// Answer runs the scheduler, and adds a reply for each tracker that gets work. It also adds one for each
// that has other orders, if waiting says that its heartbeat is being held. It returns all those trackers,
// and must be the plan's last step.
func (p *Plan) Answer(scheduler *Scheduler, c Conditions, waiting func(tracker string) bool) (answered []string) {
	p.reserved = 0
	for _, tracker := range p.draft.TrackersToAnswer() {
		// This plan may have taken TrackersPerPlan heartbeats, and as many again may be left from the
		// last.
		if waiting(tracker) && p.Room() >= answerBytes && len(answered) < 2*TrackersPerPlan {
			answered = append(answered, tracker)
			p.reserved += answerBytes
		}
	}

	c.Offers = p.usable(c.Offers)
	launches := scheduler.Assign(p.draft, c, schedule.Budget{Total: min(p.Room(), maxLaunchBytes), PerTracker: answerBytes, PerLaunch: launchBytes, MaxTrackers: TrackersPerPlan})
	answered = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(answered, maps.Keys(launches)))))
	for _, tracker := range answered {
		p.Add(&model.Command{Kind: &model.Command_AnswerTracker{AnswerTracker: &model.AnswerTracker{
			Turn: p.turn(tracker), Launch: launches[tracker],
		}}})
	}
	p.reserved = 0
	return answered
}

// Why explains what a job's pending tasks are waiting for, with one sentence for each reason.
func (p *Plan) Why(scheduler *Scheduler, c Conditions, id model.JobID) []string {
	if job, ok := p.draft.Job(id); ok && !job.State.Finished() {
		return scheduler.Why(p.draft, c, job)
	}
	return nil
}

// Stuck returns a few jobs that no tracker could run, one for each reason.
func (v *View) Stuck(scheduler *Scheduler, c Conditions) []Stuck { return scheduler.Stuck(v.state, c) }

// Entry returns the entry to propose, or nil if there is no need for one.
func (p *Plan) Entry() *model.Entry {
	if p.Len() == 0 && !p.wanted {
		return nil
	}
	return p.entry
}

// usable leaves out the offers of trackers that are lost or drained, and all offers in safe mode.
func (p *Plan) usable(offers iter.Seq[Offer]) iter.Seq[Offer] {
	return func(yield func(Offer) bool) {
		if p.draft.SafeMode() != "" {
			return
		}
		for offer := range offers {
			if p.draft.Tracker(offer.Tracker) != nil && p.draft.Drain(offer.Tracker) == nil && !yield(offer) {
				return
			}
		}
	}
}
