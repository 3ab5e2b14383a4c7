package schedule

import (
	"iter"
	"slices"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A target is a tracker that has made an offer, with what this round has assigned to it so far.
type target struct {
	*model.Tracker
	free     model.Amount
	assigned int // attempts, in this round
	// These count its attempts of jobs that may be queued: those from before this round, which is nil
	// until it is needed, and those assigned in it.
	shortBefore   *int
	shortAssigned int
	vacating      *bool // see isVacating; nil until it is needed
}

// A placer hands tasks to trackers with free capacity, round robin. It reads offers lazily, so that a
// small job does not visit every idle tracker.
type placer struct {
	state     *state.State
	offers    iter.Seq[Offer]
	nextOffer func() (Offer, bool)
	stop      func()
	gray      map[string]int
	headroom  func(*candidate) model.Amount
	// reserved is the capacity that reservations keep free on each tracker.
	reserved map[string]model.Amount

	targets   []*target // the offers that have been read
	unvisited int       // how many at the end of targets have not entered a rotation
	newest    *target   // the one that find last took from those
	// rotation is the round-robin order of the targets with a free slot. Those on graylisted hosts are in
	// grayRotation, which is used only if nothing in the first fits.
	rotation, grayRotation []*target
	queueTurn              int // the position of findAny in targets
}

func newPlacer(s *state.State, offers iter.Seq[Offer], headroom func(*candidate) model.Amount) *placer {
	return &placer{state: s, offers: offers, headroom: headroom, stop: func() {}, reserved: map[string]model.Amount{}}
}

// close releases the iterator of offers.
func (p *placer) close() { p.stop() }

// open reads the first offer, and reports whether there is one.
func (p *placer) open() bool {
	p.nextOffer, p.stop = iter.Pull(p.offers)
	if !p.readOffer() {
		return false
	}
	p.gray = Graylist(p.state, p.state.Now())
	return true
}

func (p *placer) readOffer() bool {
	offer, ok := p.nextOffer()
	if ok {
		p.targets = append(p.targets, &target{Tracker: p.state.Tracker(offer.Tracker), free: offer.Free})
		p.unvisited++
	}
	return ok
}

// room is the capacity of a target that is neither used nor reserved.
func (p *placer) room(s *target) model.Amount { return s.free.Minus(p.reserved[s.Name]) }

// largestRoom returns the most that any one target has free of each kind. It has a slot, since a task may be queued.
func (p *placer) largestRoom() model.Amount {
	for p.readOffer() {
	}
	most := model.OneSlot
	for _, s := range p.targets {
		most = most.Max(s.free)
	}
	return most
}

// isFull reports whether find has seen every offer, and none has a slot left.
func (p *placer) isFull() bool {
	hasSlot := func(s *target) bool { return p.room(s).Slots > 0 }
	return p.unvisited == 0 && !p.readOffer() && !slices.ContainsFunc(p.rotation, hasSlot) && !slices.ContainsFunc(p.grayRotation, hasSlot)
}

func (p *placer) isVacating(s *target) bool {
	if s.vacating == nil {
		s.vacating = new(isVacating(p.state, s.Name))
	}
	return *s.vacating
}

// find returns the next target that has room for a task of the job and passes a test, or nil. It tries
// fresh offers before it goes round the earlier ones again, so tasks spread over the trackers.
func (p *placer) find(c *candidate, test func(*target) bool) *target {
	headroom := p.headroom(c)
	fits := func(s *target) bool {
		need := c.needOn(s.Tracker)
		return need.FitsIn(p.room(s)) && need.FitsIn(headroom) && c.suits(s.Tracker) && (!c.preemptible || !p.isVacating(s)) && test(s)
	}
	if s := p.newest; s != nil && s.assigned < c.batchSize && fits(s) {
		return s
	}
	for p.unvisited > 0 || p.readOffer() {
		s := p.targets[len(p.targets)-p.unvisited]
		p.unvisited--
		if p.gray[s.Host] > 0 {
			p.grayRotation = append(p.grayRotation, s)
		} else if p.rotation = append(p.rotation, s); fits(s) {
			p.newest = s
			return s
		}
	}
	if s := rotate(&p.rotation, fits); s != nil {
		return s
	}
	return rotate(&p.grayRotation, fits)
}

// rotate returns the first target of a rotation that fits, and moves it and those before it to the back.
// Targets with no free slot are dropped from the rotation.
func rotate(rotation *[]*target, fits func(*target) bool) *target {
	for range len(*rotation) {
		s := (*rotation)[0]
		if *rotation = (*rotation)[1:]; s.free.Slots <= 0 {
			continue
		}
		if *rotation = append(*rotation, s); fits(s) {
			return s
		}
	}
	return nil
}

// findAny goes round all targets, full or not, and returns the next that passes a test. Call it only after
// find has failed, when every offer has been read.
func (p *placer) findAny(test func(*target) bool) *target {
	for range p.targets {
		if p.queueTurn = (p.queueTurn + 1) % len(p.targets); test(p.targets[p.queueTurn]) {
			return p.targets[p.queueTurn]
		}
	}
	return nil
}

func anyTarget(*target) bool { return true }
