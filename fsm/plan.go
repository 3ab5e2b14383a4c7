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
	// answerBytes is an AnswerTracker that launches nothing.
	answerBytes = model.MaxTrackerNameBytes + 48
	// dealBytes bounds a plan's launches. With more, a thousand trackers would queue a million tasks.
	dealBytes = Wave * (answerBytes + 24*launchBytes)
	// maxMissing is how many vanished attempts one heartbeat gives up on.
	maxMissing = 16
	// hearingBytes is what hearing a heartbeat may add to its own size.
	hearingBytes = 4*answerBytes + maxMissing*64
)

// Wave is how many trackers one plan should hear, and about the most that it gives work. Answered
// all at once, thousands would keep the leader's cores from Raft for long enough to depose it.
const Wave = 128

type (
	// A Scheduler is what one leader remembers from one plan to the next.
	Scheduler = schedule.Scheduler
	// Conditions are what only the leader knows of the trackers and the jobs.
	Conditions = schedule.Conditions
	// An Offer is a tracker that is waiting for work.
	Offer = schedule.Offer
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
	reserved int  // for the answers to the heartbeats heard
	wanted   bool // even if it has no command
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
	if _, ok := m.(*model.Heartbeat); ok {
		return proto.Size(m) + hearingBytes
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

// Answer schedules, and makes a reply for each tracker whose heartbeat is waiting and that
// has anything to hear. It comes last in its plan, and returns those trackers.
func (p *Plan) Answer(scheduler *Scheduler, c Conditions, waiting func(tracker string) bool) (answered []string) {
	p.reserved = 0
	for _, tracker := range p.draft.Owed() {
		// A wave has just been heard, and as many again may have waited.
		if waiting(tracker) && p.Room() >= answerBytes && len(answered) < 2*Wave {
			answered = append(answered, tracker)
			p.reserved += answerBytes
		}
	}

	c.Offers = p.usable(c.Offers)
	launches := scheduler.Assign(p.draft, c, schedule.Budget{Total: min(p.Room(), dealBytes), PerTracker: answerBytes, PerLaunch: launchBytes, Wave: Wave})
	answered = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(answered, maps.Keys(launches)))))
	for _, tracker := range answered {
		p.Add(&model.Command{Kind: &model.Command_AnswerTracker{AnswerTracker: &model.AnswerTracker{
			Turn: p.turn(tracker), Launch: launches[tracker],
		}}})
	}
	p.reserved = 0
	return answered
}

// Why says what a job's pending tasks wait for, a sentence each. It needs no offers.
func (p *Plan) Why(scheduler *Scheduler, c Conditions, id model.JobID) []string {
	if job, ok := p.draft.Job(id); ok && !job.State.Finished() {
		return scheduler.Why(p.draft, c, job)
	}
	return nil
}

// Entry returns the entry to propose, or nil if there is no need for one.
func (p *Plan) Entry() *model.Entry {
	if p.Len() == 0 && !p.wanted {
		return nil
	}
	return p.entry
}

// usable yields the offers of trackers that may have work.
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
