package fsm

import (
	"time"

	"github.com/drover/drover/fsm/internal/sweep"
	"github.com/drover/drover/fsm/model"
)

// The sweeps of a plan come first in it, and together they fit.

// Liveness is the leader's evidence on one tracker.
type Liveness = sweep.Liveness

// MaxSweepJobs is the most jobs that one sweep deals with.
const MaxSweepJobs = sweep.MaxJobs

// clockInterval bounds the cluster time that an idle leader takes with it when it
// dies. Without it, restarts would keep finished jobs young for ever.
const clockInterval = 10 * time.Minute

// ExpireTrackers gives up on the trackers that the evidence shows to be gone.
func (p *Plan) ExpireTrackers(liveness func(*model.Tracker) Liveness) {
	for _, c := range sweep.ExpireTrackers(p.draft, liveness) {
		p.Add(&model.Command{Kind: &model.Command_LoseTracker{LoseTracker: c}})
	}
}

// ExpireLaunchingTasks gives up on the launches that live trackers have not
// accepted in time. listening is for how long this leader could have heard of that.
func (p *Plan) ExpireLaunchingTasks(listening time.Duration, liveness func(*model.Tracker) Liveness) {
	for _, c := range sweep.ExpireLaunchingTasks(p.draft, listening, liveness) {
		p.Add(&model.Command{Kind: &model.Command_ExpireLaunches{ExpireLaunches: c}})
	}
}

// RetireJobs retires the finished jobs that are due, and forgets what is due of
// those retired before. It reports whether it has left some for another plan.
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

// Crowded reports whether the state is so near its budget that RetireJobs should
// not wait for its turn.
func (v *View) Crowded() bool { return sweep.Crowded(v.state) }
