package leader

import (
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// expiryInterval is how often trackers and launches are swept, and how often
// jobs are while the state is crowded.
const expiryInterval = time.Second

// A timetable says when the sweepers of a Loop last ran.
type timetable struct {
	expired, retired time.Time
	// moreToRetire means that the last sweep filled its batch.
	moreToRetire bool
}

// sweep runs the sweepers that are due. Trackers go first, so that a launch on a
// tracker that has died is lost with it, and not blamed on the launch.
func (l *Loop) sweep(plan *fsm.Plan, now time.Time) {
	t := &l.timetable
	if now.Sub(t.expired) >= expiryInterval {
		t.expired = now
		measured(model.ExpireTrackersSweeper, func() { plan.ExpireTrackers(l.contacts.liveness) })
		measured(model.ExpireLaunchingTasksSweeper, func() {
			plan.ExpireLaunchingTasks(now.Sub(l.contacts.listening), l.contacts.liveness)
		})
	}

	interval := l.view.Settings().RetireCheck
	if l.view.Crowded() {
		interval = expiryInterval
	}
	if t.moreToRetire || now.Sub(t.retired) >= interval {
		t.retired = now
		measured(model.RetireJobsSweeper, func() { t.moreToRetire = plan.RetireJobs() })
	}
}

// measured times a sweep for the metrics, which have no say in what the Loop does.
func measured(sweeper string, sweep func()) {
	defer measureSweep(sweeper, time.Now())
	sweep()
}
