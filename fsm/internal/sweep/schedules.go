package sweep

import (
	"fmt"
	"iter"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxAhead is how far in the future a schedule's last tick may be before it is put down to a wrong clock.
const maxAhead = 24 * time.Hour

// A Calendar returns a schedule's last tick at or before a time, and its first after that. Either is 0 if
// there is none. The last need be right only if the schedule's next tick is due.
type Calendar func(s *model.Schedule, now time.Time) (lastMS, nextMS int64, err error)

// FireSchedules yields a command for each schedule whose next tick is due. Of several ticks that are due, only
// the last makes a job. In safe mode they all wait. So does one that would be skipped, until the leader has caught up
// with the trackers: the job that is in its way may have ended during an outage.
//
// The caller must not change the state while it reads this.
func FireSchedules(s *state.State, now time.Time, calendar Calendar, caughtUp bool) iter.Seq[*model.AdvanceSchedule] {
	return func(yield func(*model.AdvanceSchedule) bool) {
		if s.SafeMode() != "" {
			return
		}
		nowMS := now.UnixMilli()
		for _, schedule := range s.Schedules() {
			due := schedule.NextMs != 0 && schedule.NextMs <= nowMS || schedule.ThroughMs > nowMS+maxAhead.Milliseconds()
			if !due || schedule.Paused != "" {
				continue
			} else if c := advance(s, schedule, now, calendar); (caughtUp || c.GetSkip() == "") && !yield(c) {
				return
			}
		}
	}
}

func advance(s *state.State, schedule *model.Schedule, now time.Time, calendar Calendar) *model.AdvanceSchedule {
	tick, next, err := calendar(schedule, now)
	tick = max(tick, schedule.NextMs) // which stands even if the zone's rules have changed since
	c := &model.AdvanceSchedule{Id: schedule.ID(), FromMs: schedule.ThroughMs, ThroughMs: tick, NextMs: next}
	switch {
	case err != nil:
		c.Outcome = &model.AdvanceSchedule_Postpone{Postpone: err.Error()}
	case schedule.ThroughMs > now.UnixMilli():
		c.ThroughMs = now.UnixMilli()
	case tick != schedule.NextMs && tick <= schedule.DroppedMs && schedule.DroppedMs < next:
		// It was the clock that dropped the record that was wrong, so this tick has been dealt with.
	default:
		c.Outcome = &model.AdvanceSchedule_Run{Run: &model.RunSchedule{Id: c.Id, IdempotencyKey: schedule.KeyOfTick(tick)}}
		for job := range s.UnfinishedJobsOf(c.Id) {
			if !schedule.AllowOverlap {
				c.Outcome = &model.AdvanceSchedule_Skip{Skip: fmt.Sprintf("%s had not ended", job)}
			}
			break
		}
	}
	return c
}
