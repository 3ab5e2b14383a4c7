package model

import "time"

// Patience is how long the cluster waits for an attempt on a silent tracker, before it starts
// the task elsewhere. The more work is at stake, the longer that is.
type Patience struct{ Min, Max time.Duration }

// For returns the wait for an attempt that had run so long when its tracker fell silent.
func (p Patience) For(ran time.Duration) time.Duration { return max(p.Min, min(ran/10, p.Max)) }

// WithoutTracker returns how long such an attempt may go on once its tracker's process has died. It must
// end before the cluster starts it elsewhere. The cluster counts from the last heartbeat, which may have
// come a third of Min before the death. Taking off half of Min also leaves time to kill the task.
func (p Patience) WithoutTracker(ran time.Duration) time.Duration { return p.For(ran) - p.Min/2 }

// Patience returns the patience that the settings give.
func (s *Settings) Patience() Patience { return Patience{s.MinExpiry(), s.TrackerPatience} }

// Patience returns the cluster's, or zero if the cluster is too old to let a restarted tracker
// keep its attempts.
func (o *Orders) Patience() Patience {
	return Patience{time.Duration(o.MinPatienceMs) * time.Millisecond, time.Duration(o.MaxPatienceMs) * time.Millisecond}
}

// Reclaimable reports whether an attempt is lost, but would go on if its tracker returned now.
func (t *Task) Reclaimable(number uint32) bool {
	for _, a := range t.Attempts {
		if a.Number > number {
			return false
		}
	}
	return t.State == State_PENDING && t.Last().GetNumber() == number && t.Last().GetResult().GetReclaimable()
}
