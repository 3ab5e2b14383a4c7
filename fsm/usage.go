package fsm

import (
	"time"

	"github.com/drover/drover/fsm/model"
)

// Heard returns the last progress that a tracker has reported of an attempt, or nil.
type Heard func(tracker string, id model.AttemptID) *model.Progress

// Usage returns what each user has used from about a time until now, running attempts included, and exactly
// from when. The older that time is, the further it is rounded down: by up to a second, a minute, an hour or a day.
func (v *View) Usage(since, now time.Time, heard Heard) (map[string]model.Usage, time.Time) {
	sums, from := v.state.Usage(since, now)
	for id, task := range v.state.AttemptsFrom(0) {
		job, _ := v.Job(id.Task.Job)
		a := task.Attempt(id.Number)
		ran := now.Sub(time.UnixMilli(a.AssignedMs))
		if counted := min(ran, now.Sub(from)); counted > 0 && id.Task.Index < job.Counts.Total() {
			used := a.Need().For(counted.Microseconds())
			used.CPUUS = int64(float64(heard(a.Tracker, id).GetCpuUs()) * counted.Seconds() / ran.Seconds())
			sums[job.User] = sums[job.User].Plus(used)
		}
	}
	return sums, from
}

// MeasureAttempts records what was last heard of the attempts that the plan has ended without a report from
// their trackers, as far as it has room.
func (p *Plan) MeasureAttempts(heard Heard) {
	const measureBytes = 64
	c := new(model.MeasureAttempts)
	for e := range p.Events() {
		if e.Kind != model.Notice_ATTEMPT_ENDED || e.Result.CpuUs != 0 || (len(c.Attempts)+2)*measureBytes > p.Room()/2 {
			continue
		}
		if last := heard(e.Tracker, e.Attempt); last.GetCpuUs() > 0 {
			c.Attempts = append(c.Attempts, &model.Progress{Attempt: last.Attempt, CpuUs: last.CpuUs, PeakMemoryBytes: last.PeakMemoryBytes})
		}
	}
	if len(c.Attempts) > 0 && p.draft.Format() >= 2 {
		p.Add(&model.Command{Kind: &model.Command_MeasureAttempts{MeasureAttempts: c}})
	}
}
