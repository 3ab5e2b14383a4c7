package fsm

import (
	"time"

	"github.com/drover/drover/fsm/internal/sweep"
	"github.com/drover/drover/fsm/model"
)

// Sweeps come first in a plan. Each is bounded, so that together they always fit in an entry.

// Liveness is what the leader has observed of one tracker.
type Liveness = sweep.Liveness

// MaxSweepJobs is the most jobs that one sweep deals with.
const MaxSweepJobs = sweep.MaxJobs

// clockInterval is how often an idle leader commits an entry, only to advance cluster time. The time since
// the last entry is lost when a leader dies. Without these entries, a cluster that restarts often might
// never find a finished job old enough to retire.
const clockInterval = 10 * time.Minute

// ExpireTrackers adds commands that declare the dead trackers lost, or for now only their younger attempts.
func (p *Plan) ExpireTrackers(liveness func(*model.Tracker) Liveness) {
	for _, c := range sweep.ExpireTrackers(p.draft, time.UnixMilli(p.entry.WallMs), liveness) {
		p.Add(c)
	}
}

// ExpireLaunchingTasks adds commands that end the attempts which live trackers have not accepted in time.
// listening is how long this leader has been receiving heartbeats.
func (p *Plan) ExpireLaunchingTasks(listening time.Duration, liveness func(*model.Tracker) Liveness) {
	for _, c := range sweep.ExpireLaunchingTasks(p.draft, listening, liveness) {
		p.Add(&model.Command{Kind: &model.Command_ExpireLaunches{ExpireLaunches: c}})
	}
}

// RetireJobs adds commands that retire the finished jobs that are due, and that drop what is left of jobs
// retired long ago. It reports whether there is more to do in another plan.
func (p *Plan) RetireJobs() (more bool) {
	var retired int
	for _, c := range sweep.RetireJobs(p.draft) {
		p.Add(&model.Command{Kind: &model.Command_RetireJobs{RetireJobs: c}})
		retired += len(c.Jobs)
	}
	c := sweep.Forget(p.draft)
	if c != nil {
		p.Add(&model.Command{Kind: &model.Command_Forget{Forget: c}})
	}
	p.wanted = p.wanted || p.idle >= clockInterval
	return max(retired, len(c.GetRetired()), len(c.GetKeys()), len(c.GetChunks())) == sweep.MaxJobs
}

// NearBudget reports whether the state takes over 90% of state.max-bytes. RetireJobs should then run
// without waiting for retire.check.
func (v *View) NearBudget() bool { return sweep.NearBudget(v.state) }
