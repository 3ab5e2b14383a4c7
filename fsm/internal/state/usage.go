package state

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// Each user's usage is summed by periods of wall time, and kept for good. Periods grow as they age, so that
// the sums stay small: a user who is never idle has about a thousand, and one more for each day.

const second, minute, hour, day = 1000, 60 * 1000, 60 * 60 * 1000, 24 * 60 * 60 * 1000

// resolutions says for about how long periods of each width are kept, in milliseconds, before they are merged
// into the next. Transitions use this, so changing it needs a new format.
var resolutions = [...]struct{ width, kept int64 }{{second, 2 * minute}, {minute, 2 * hour}, {hour, 32 * day}, {width: day}}

// maxChargedUS keeps a wrong clock from making an attempt span endless periods.
const maxChargedUS = 10 * 365 * day * 1000

type period struct {
	user         string
	width, start int64
}

func (a period) compare(b period) int {
	return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.width, b.width), cmp.Compare(a.start, b.start))
}

// oldestAt returns from when on time is kept at one of the resolutions, or a finer one.
func oldestAt(resolution int, now int64) int64 {
	if resolution == len(resolutions)-1 {
		return math.MinInt64
	}
	oldest := now - resolutions[resolution].kept
	return oldest - oldest%resolutions[resolution+1].width
}

// periodAt returns the period that holds a time.
func periodAt(user string, at, now int64) period {
	width := resolutions[resolutionAt(at, now)].width
	return period{user, width, at - at%width}
}

func resolutionAt(at, now int64) (resolution int) {
	for at < oldestAt(resolution, now) {
		resolution++
	}
	return resolution
}

// Usage returns what each user's ended attempts have used from about a time on, and exactly from when. That is
// the start of the period that holds the time.
func (s *State) Usage(since, now time.Time) (map[string]model.Usage, time.Time) {
	from := periodAt("", max(since.UnixMilli(), 0), now.UnixMilli()).start
	sums := map[string]model.Usage{}
	for p, used := range s.usage.All() {
		if p.start >= from {
			sums[p.user] = sums[p.user].Plus(used)
		}
	}
	return sums, time.UnixMilli(from)
}

// charge adds to a user's usage that an attempt held an amount and used CPU time, both spread evenly over the
// time that it ran. With a sign of -1 it takes that back.
func (s *State) charge(user string, a *model.Attempt, held model.Amount, cpuUS, sign int64) {
	left := min(a.Result.DurationUs, maxChargedUS)
	if s.format < 2 || left <= 0 {
		return
	}
	cpuUS = max(cpuUS, 0)
	for at := max(min(a.AssignedMs, s.wallMS-left/1000), 0); left > 0; {
		resolution := resolutionAt(at, s.wallMS)
		width, ends := resolutions[resolution].width, int64(math.MaxInt64)
		if resolution > 0 {
			ends = oldestAt(resolution-1, s.wallMS)
		}
		start := at - at%width
		for sums := s.chargesFrom(period{user, width, start}, min(ends, at+left/1000+1)); left > 0 && len(sums) > 0; sums = sums[1:] {
			us := min(left, (start+width-at)*1000)
			high, low := bits.Mul64(uint64(cpuUS), uint64(us))
			share, _ := bits.Div64(high, low, uint64(left))
			used := held.For(sign * us)
			used.CPUUS = sign * int64(share)
			sums[0], start = sums[0].Plus(used), start+width
			at, left, cpuUS = start, left-us, cpuUS-int64(share)
		}
	}
}

// chargesPerBlock is how many neighbouring periods share an entry of State.charges.
const chargesPerBlock = 16

// chargesFrom returns the sums that the current command has charged to some periods, from first on and not past a time.
// A long attempt spans hundreds of periods, and one command may end 100,000 attempts. So each period's usage is updated only once.
func (s *State) chargesFrom(first period, until int64) []model.Usage {
	skipped := first.start / first.width % chargesPerBlock
	block := period{first.user, first.width, first.start - skipped*first.width}
	if s.charges == nil {
		s.charges = map[period]*[chargesPerBlock]model.Usage{}
	}
	sums := s.charges[block]
	if sums == nil {
		sums = new([chargesPerBlock]model.Usage)
		s.charges[block] = sums
	}
	return sums[skipped:min(chargesPerBlock, (until-block.start+first.width-1)/first.width)]
}

// settleCharges adds what a command has charged to the users' usage.
func (s *State) settleCharges() {
	for block, sums := range s.charges {
		for i, used := range sums {
			if used != (model.Usage{}) {
				s.addUsage(period{block.user, block.width, block.start + int64(i)*block.width}, used)
			}
		}
	}
	s.charges = nil
}

func (s *State) addUsage(p period, used model.Usage) {
	before, known := s.usage.Get(p)
	if s.usage.Set(p, before.Plus(used)); !known && p.width == second {
		s.mergeOldUsage(p.user)
	}
}

// mergeOldUsage moves a user's aged periods into wider ones.
func (s *State) mergeOldUsage(user string) {
	for i, resolution := range resolutions[:len(resolutions)-1] {
		var old []period
		for p := range s.usage.From(period{user, resolution.width, math.MinInt64}) {
			if p.user != user || p.width != resolution.width || p.start >= oldestAt(i, s.wallMS) {
				break
			}
			old = append(old, p)
		}
		for _, p := range old {
			s.addUsage(periodAt(user, p.start, s.wallMS), s.usage.At(p))
			s.usage.Delete(p)
		}
	}
}

// withElapsedTime returns a result with the time that its attempt ran, if that ended with no word from its
// tracker.
func (s *State) withElapsedTime(id model.AttemptID, result *model.Result) *model.Result {
	unmeasured := []model.Result_Outcome{model.Result_KILLED, model.Result_LOST, model.Result_STOPPED, model.Result_REQUEUED, model.Result_PREEMPTED}
	if s.format < 2 || result.DurationUs != 0 || s.launching.Has(id) || !slices.Contains(unmeasured, result.Outcome) {
		return result
	}
	result = proto.CloneOf(result)
	result.StartedMs = s.Running(id).AssignedMs
	result.DurationUs = max(s.wallMS-result.StartedMs, 0) * 1000
	return result
}

func (s *State) measureAttempts(c *model.MeasureAttempts) {
	for _, heard := range c.Attempts {
		id := heard.Attempt.ID()
		job, ok := s.jobs.Get(id.Task.Job)
		if !ok || job.Archive != nil || id.Task.Index >= job.Counts.Total() {
			continue
		}
		task := proto.CloneOf(s.Task(id.Task))
		a := task.Attempt(id.Number)
		if a.GetResult() == nil || a.Result.CpuUs != 0 {
			continue
		}
		a.Result.CpuUs, a.Result.PeakMemoryBytes = heard.CpuUs, heard.PeakMemoryBytes
		s.replaceTask(s.editJob(job.ID()), id.Task, task)
		s.charge(job.User, a, model.Amount{}, heard.CpuUs, +1)
	}
}
