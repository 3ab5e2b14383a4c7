package leader

import (
	"time"

	"github.com/drover/drover/fsm"
)

// refreshPerTracker is about three times the CPU time that the leader spends on an idle heartbeat.
const refreshPerTracker = time.Millisecond

// A refresh answers the heartbeats that were held when a setting changed, since replies carry some settings.
// If there are many, it spreads the answers out, oldest first, and holds none for longer than its tracker expects.
type refresh struct {
	// The heartbeats in question arrived between oldest and began. The last is answered at ends.
	oldest, began, ends time.Time
}

// start takes how long heartbeats were held before the change, and will be after it.
func (r *refresh) start(now time.Time, before, after time.Duration, trackers int) {
	oldest := r.cutoff(now, before)
	r.oldest, r.began = oldest, now
	spread := min(before, after, time.Duration(max(0, trackers-fsm.TrackersPerPlan))*refreshPerTracker)
	if ends := now.Add(spread); !r.ends.After(now) || ends.Before(r.ends) {
		r.ends = ends
	}
}

// cutoff returns the time before which a heartbeat must have arrived, to be answered now.
func (r *refresh) cutoff(now time.Time, hold time.Duration) time.Time {
	if now.Before(r.ends) {
		done := float64(now.Sub(r.began)) / float64(r.ends.Sub(r.began))
		return r.oldest.Add(time.Duration(done * float64(r.began.Sub(r.oldest))))
	}
	cutoff := now.Add(-hold)
	if !cutoff.After(r.began) {
		cutoff = r.began.Add(time.Nanosecond)
	}
	*r = refresh{}
	return cutoff
}
