package leader

import (
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/cron"
	"github.com/drover/drover/node/internal/outputstore"
)

// expiryInterval is how often the sweepers of trackers and launches run. While the state is near its
// budget, jobs are retired as often.
const expiryInterval = time.Second

// fireInterval is how often schedules are looked at. It is well below their least period, of a second.
const fireInterval = maxTick * 4 / 5

// sweepTimes says when the sweepers of a Loop last ran.
type sweepTimes struct {
	expired, retired, fired time.Time
	// These mean that the last sweep filled its batch.
	moreToRetire, moreToFire bool
}

// sweep runs the sweepers that are due. A new sweeper gets its turn here.
//
// Jobs are retired first, so that none leaves memory in the entry that ends it, before anyone has seen its end.
// Trackers are expired before launches. An attempt on a dead tracker then counts as lost with it, and not
// as a launch that failed.
func (l *Loop) sweep(plan *fsm.Plan, now time.Time) {
	t := &l.sweepTimes
	interval := l.view.Settings().RetireCheck
	if l.view.NearBudget() {
		interval = expiryInterval
	}
	if t.moreToRetire || now.Sub(t.retired) >= interval {
		t.retired = now
		measured(model.RetireJobsSweeper, func() { t.moreToRetire = plan.RetireJobs() })
	}

	if now.Sub(t.expired) >= expiryInterval {
		t.expired = now
		l.notes.expire(l.view, now)
		measured(model.ExpireTrackersSweeper, func() { plan.ExpireTrackers(l.contacts.liveness) })
		measured(model.ExpireLaunchingTasksSweeper, func() {
			plan.ExpireLaunchingTasks(now.Sub(l.contacts.listeningSince), l.contacts.liveness)
		})
	}

	if t.moreToFire || now.Sub(t.fired) >= fireInterval {
		t.fired = now
		measured(model.FireSchedulesSweeper, func() {
			t.moreToFire = plan.FireSchedules(cron.Ticks, outputstore.Dir(l.view.Settings().OutputDir, l.view.HistoryWriter()), l.isCaughtUp(now))
		})
	}
}

// isCaughtUp reports whether the trackers have had the time to report what ended before this leader was listening.
func (l *Loop) isCaughtUp(now time.Time) bool {
	heardAll := len(l.contacts.byName) >= l.view.TrackerCount() || now.Sub(l.began) >= l.view.Settings().MinExpiry()
	return heardAll && now.Sub(l.contacts.listeningSince) >= time.Second
}

// measured times a sweep for the metrics. It reads the real clock, which has no effect on what the Loop
// does.
func measured(sweeper string, sweep func()) {
	defer measureSweep(sweeper, time.Now())
	sweep()
}
