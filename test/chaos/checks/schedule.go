package checks

import (
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/test/chaos/evidence"
)

// fireWithin is how often a leader must look at its schedules. Any write that it takes later than this after a
// tick is committed with that tick's job, or after it.
const fireWithin = 300 * time.Millisecond

func ticksFireOnce(run *evidence.Run, complain complain) {
	s := run.Schedule
	byTick, byID := map[int64]*api.Job{}, map[string]*api.Job{}
	for _, job := range s.Jobs {
		tick, made := time.UnixMilli(job.TickMs), time.UnixMilli(job.SubmittedMs)
		switch other := byTick[job.TickMs]; {
		case other != nil:
			complain("the tick of %s made both %s and %s", tick.Format(clock), other.Id, job.Id)
		case made.Before(tick):
			complain("%s was made at %s, before its tick of %s", job.Id, made.Format(clock), tick.Format(clock))
		case made.Sub(tick) >= s.Period:
			complain("%s was made at %s for the tick of %s, although a later one was due", job.Id, made.Format(clock), tick.Format(clock))
		case !s.From.IsZero() && tick.Sub(s.From)%s.Period != 0:
			complain("%s is for %s, which is no tick", job.Id, tick.Format(clock))
		}
		byTick[job.TickMs], byID[job.Id] = job, job
	}
	if len(s.Jobs) != s.Fired {
		complain("the schedule counts %d jobs, and the cluster has %d", s.Fired, len(s.Jobs))
	}

	for tick := s.From; !s.From.IsZero() && tick.Before(run.Ended); tick = tick.Add(s.Period) {
		if byTick[tick.UnixMilli()] == nil && tookAWrite(run, tick.Add(fireWithin), tick.Add(s.Period)) {
			complain("the tick of %s made no job, although the cluster took writes before the next", tick.Format(clock))
		}
	}

	ran := map[string]bool{}
	for _, mark := range s.Ledger {
		if ran[mark.Job] = true; byID[mark.Job].GetTickMs() != mark.Tick.UnixMilli() {
			complain("%s ran for the tick of %s, and the cluster has no such job", mark.Job, mark.Tick.Format(clock))
		}
	}
	for _, job := range s.Jobs {
		if !job.State.Finished() || job.State == model.State_SUCCEEDED && !ran[job.Id] {
			complain("%s is %s, and has not run to its end", job.Id, job.State)
		}
	}
}

// tookAWrite reports whether some write both began and was acknowledged between two times, so that there was no outage.
func tookAWrite(run *evidence.Run, from, to time.Time) bool {
	return slices.ContainsFunc(run.Calls, func(c evidence.Call) bool {
		return (c.Verb == evidence.Set || c.Verb == evidence.Submit) && !c.Unknown && c.Err == "" && c.Began.After(from) && c.Ended.Before(to)
	})
}
