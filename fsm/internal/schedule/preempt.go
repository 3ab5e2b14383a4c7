package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

const (
	preemptInterval = 500 * time.Millisecond
	// maxVictims is about the most attempts that are preempted at once.
	maxVictims = 1000
)

// A site is a tracker as it will be once its preemptible attempts that were told to end have gone.
type site struct {
	*model.Tracker
	room model.Amount
}

// A victim is a running attempt of a preemptible job.
type victim struct {
	*model.Attempt
	id   model.AttemptID
	site *site
}

// A preemption is a round that launches nothing. It gives each waiting task, in its turn, a place on the
// trackers as they will be, and ends preemptible attempts only for those that find none.
type preemption struct {
	*round
	// sites may list one twice, so that a job which has passed it sees that it has gained room.
	sites   []*site
	passed  map[*candidate]int // how many of the sites have no room for a job
	victims []*victim          // youngest first
	chosen  int

	commands []*model.Preempt
}

// Preempt returns the commands that end the attempts of preemptible jobs for which other jobs wait. It does
// nothing if it has been called lately, and does not read conditions.Offers.
func (sc *Scheduler) Preempt(s *state.State, conditions Conditions) []*model.Preempt {
	if s.Now()-sc.preemptedAt < preemptInterval || s.SafeMode() != "" {
		return nil
	}
	sc.preemptedAt = s.Now()
	if !anyPreemptible(s) {
		return nil
	}
	p := &preemption{round: sc.newRound(s, conditions), passed: map[*candidate]int{}}
	if p.updateUsers(); len(p.waiting.regular.byName) == 0 {
		return nil
	}
	p.discountEnded()
	p.survey()
	for _, res := range p.reservations {
		if job, ok := s.Job(res.job); ok && job.Ready() && p.promise(p.candidate(res.job)) == noRoom {
			p.keepReserved(res)
		}
	}
	p.shareOut(p.waiting.regular, pass{
		name: "preempt", place: p.promise, blocked: func(*candidate, *user) {}, largestRoom: p.largestTracker,
		onlyWide: func() bool { return false },
		done:     func() bool { return len(p.victims) == 0 || p.chosen >= maxVictims },
	})
	return p.commands
}

func anyPreemptible(s *state.State) bool {
	for _, held := range s.Holdings() {
		if held.Preemptible.Slots > 0 {
			return true
		}
	}
	return false
}

func (p *preemption) survey() {
	for name, t := range p.state.Trackers() {
		at, ended := &site{t, t.Capacity()}, map[model.AttemptID]bool{}
		for _, ref := range p.Ended[name] {
			ended[ref.ID()] = true
		}
		for id := range p.state.Attempts(name) {
			job, _ := p.state.Job(id.Task.Job)
			a, preemptible := p.state.Running(id), job.IsPreemptible(id.Task)
			if ended[id] || preemptible && a.Ending != nil {
				continue
			} else if at.room = at.room.Minus(a.Need()); preemptible {
				p.victims = append(p.victims, &victim{a, id, at})
			}
		}
		p.sites = append(p.sites, at)
	}
	slices.SortFunc(p.victims, func(a, b *victim) int { return cmp.Or(cmp.Compare(b.AssignedMs, a.AssignedMs), b.id.Compare(a.id)) })
}

func (p *preemption) largestTracker() (most model.Amount) {
	for _, at := range p.sites {
		most = most.Max(at.Capacity())
	}
	return most
}

// promise finds a place for a job's next task, and makes one if it must.
func (p *preemption) promise(c *candidate) outcome {
	id, pending := p.state.NextPending(c.Job, c.next)
	if !pending || c.allowance == 0 {
		return exhausted
	} else if p.isCapped(c) {
		return capped
	}
	mayUse := p.hostFilter(c, p.state.Task(id))
	fits := func(at *site, freed model.Amount) bool {
		need := c.needOn(at.Tracker)
		return need.FitsIn(at.room.Plus(freed).Minus(p.placer.reserved[at.Name])) && need.FitsIn(p.headroom(c)) && p.usable(c, at.Tracker) && mayUse(at.Tracker)
	}
	for p.passed[c] < len(p.sites) && !fits(p.sites[p.passed[c]], model.Amount{}) {
		p.passed[c]++
	}
	if p.passed[c] == len(p.sites) && !p.makeRoom(c, fits) {
		return noRoom
	}
	at := p.sites[p.passed[c]]
	at.room, c.next = at.room.Minus(c.needOn(at.Tracker)), id.Index+1
	p.charge(c, c.needOn(at.Tracker))
	return placed
}

// makeRoom goes through the victims, youngest first, until those on one tracker would leave enough room. It
// ends as many of them as that takes, and lists the tracker as the last site.
func (p *preemption) makeRoom(c *candidate, fits func(*site, model.Amount) bool) bool {
	freed := map[*site]model.Amount{}
	last := slices.IndexFunc(p.victims, func(v *victim) bool {
		freed[v.site] = freed[v.site].Plus(v.Need())
		return fits(v.site, freed[v.site])
	})
	if last < 0 || p.chosen >= maxVictims {
		return false
	}
	at, command := p.victims[last].site, &model.Preempt{Job: c.Id}
	for i := last; i >= 0; i-- {
		if v := p.victims[i]; v.site != at {
			continue
		} else if fits(at, freed[at].Minus(v.Need())) {
			freed[at] = freed[at].Minus(v.Need()) // it holds nothing that is lacking
		} else {
			command.Attempts, p.victims = append(command.Attempts, v.id.Ref()), slices.Delete(p.victims, i, i+1)
		}
	}
	at.room, p.chosen = at.room.Plus(freed[at]), p.chosen+len(command.Attempts)
	p.sites, p.commands = append(p.sites, at), append(p.commands, command)
	return true
}

// isVacating reports whether a tracker has an attempt that is being preempted. What comes free there meanwhile
// is for the job that it gives way to.
func isVacating(s *state.State, tracker string) bool {
	for id := range s.Attempts(tracker) {
		if s.Running(id).Ending.GetOutcome() == model.Result_PREEMPTED {
			return true
		}
	}
	return false
}
