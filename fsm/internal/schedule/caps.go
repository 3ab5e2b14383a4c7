package schedule

import (
	"fmt"
	"math"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// users.max-slots and users.max-gpus cap what a user's attempts hold at once. Preemptible jobs do not count,
// and a job may always publish its output.

var noCap = model.Amount{Slots: model.NoCap, GPUs: model.NoCap, Memory: math.MaxInt64}

func (r *round) capOf(job state.Job) model.Amount {
	if job.Spec.Preemptible || job.Publishing() {
		return noCap
	}
	return r.state.Settings().CapOf(job.User)
}

// headroom is how much more a job's attempts may take before its user is at their cap.
func (r *round) headroom(c *candidate) model.Amount {
	if c.cap == noCap {
		return noCap
	}
	return c.cap.Minus(r.holding(c.User).Regular).Minus(r.kept[c.User]).Plus(c.kept)
}

// leastNeed is the least that a job's next attempt would take on any tracker.
func (r *round) leastNeed(c *candidate) model.Amount {
	least := c.need
	if c.Exclusive() && c.cap != noCap {
		least = noCap
		for _, t := range r.state.Trackers() {
			if need := c.needOn(t); r.usable(c, t) && need.Slots < least.Slots {
				least = need
			}
		}
	}
	return least
}

// isCapped reports whether a job's user is too near their cap for it to start an attempt.
func (r *round) isCapped(c *candidate) bool {
	if c.cap == noCap || r.leastNeed(c).FitsIn(r.headroom(c)) {
		return false
	}
	r.keepHeadroom(c)
	return true
}

// keepHeadroom sets aside, for the rest of the round, the part of a user's cap that their first waiting job needs.
// Otherwise their later jobs could starve it, by taking each slot as it falls back under the cap.
func (r *round) keepHeadroom(c *candidate) {
	if c.cap == noCap || c.allowance == 0 || r.kept[c.User] != (model.Amount{}) || c.need == model.OneSlot && !c.Exclusive() {
		return
	}
	if r.anyUsable(c, func(*model.Tracker) bool { return true }) {
		c.kept = worthKeeping(r.leastNeed(c), r.headroom(c))
		r.kept[c.User] = c.kept
	}
}

// whyCapped says which cap keeps a job from starting an attempt, or "" if none does.
func (r *round) whyCapped(c *candidate) string {
	need, held := r.leastNeed(c), r.holding(c.User).Regular
	explain := func(setting, noun string, need, held, most int) string {
		const advice = "a --preemptible job may use idle capacity beyond that"
		if need > most {
			return fmt.Sprintf("each task needs %s, and %s allows %s %d; ask for less, or have an admin raise that; %s", plural(need, noun), setting, c.User, most, advice)
		}
		return fmt.Sprintf("%s holds %s, each task needs %d, and %s allows %d; %s", c.User, plural(held, noun), need, setting, most, advice)
	}
	switch {
	case need == noCap:
		return fmt.Sprintf("it takes a whole tracker, and none that can run it is within the cap of %s (users.max-slots, users.max-gpus)", c.User)
	case need.GPUs > 0 && need.GPUs+held.GPUs > c.cap.GPUs:
		return explain("users.max-gpus", "GPU", need.GPUs, held.GPUs, c.cap.GPUs)
	case need.Slots+held.Slots > c.cap.Slots:
		return explain("users.max-slots", "slot", need.Slots, held.Slots, c.cap.Slots)
	default:
		return ""
	}
}
