package sim

import (
	"fmt"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const (
	tickPeriod = 3 * time.Second
	// tickDelay is how long a new leader may put off a tick, in order to hear from the trackers.
	tickDelay = 4 * time.Second
)

var scheduleID = &model.ScheduleID{User: model.FoundingAdmin, Name: "often"}

// tendSchedule keeps one schedule going while there are faults, and removes it afterwards. A late copy of a
// request may bring it back.
func (w *world) tendSchedule(overlap bool) {
	view := w.truth.View()
	switch exists := view.Schedule(scheduleID) != nil; {
	case exists && w.healed:
		w.tell(&model.Command{Kind: &model.Command_ChangeSchedule{ChangeSchedule: &model.ChangeSchedule{Id: scheduleID, Action: model.ChangeSchedule_REMOVE}}})
	case !exists && !w.healed && view.Format() >= 2:
		w.tell(&model.Command{Kind: &model.Command_AddSchedule{AddSchedule: &model.AddSchedule{Schedule: &model.Schedule{
			User: scheduleID.User, Name: scheduleID.Name, Cron: fmt.Sprint("@every ", tickPeriod), Zone: "UTC", AllowOverlap: overlap,
			Spec: new(model.JobSpec), ThroughMs: w.now.UnixMilli(), NextMs: w.now.Truncate(time.Second).Add(tickPeriod).UnixMilli(),
		}}}})
	}
}

// auditTick requires that a tick is dealt with once, on time, and that one is passed over only after an outage.
// It returns the work of its job.
func (w *world) auditTick(c *model.AdvanceSchedule, before *fsm.View) *work {
	schedule, tick := before.Schedule(c.Id), time.UnixMilli(c.ThroughMs)
	w.require(!tick.After(w.now) && w.now.Sub(tick) < tickPeriod+time.Second, "the tick of %s is not the latest", tick)
	w.require(schedule.AddedMs != w.scheduleAdded || tick.After(w.lastTick), "the tick of %s came twice", tick)
	w.scheduleAdded, w.lastTick = schedule.AddedMs, tick
	if due := time.UnixMilli(schedule.NextMs); tick.After(due) {
		w.count(ticksMerged)
		w.require(schedule.Postponed != "" || w.leader.began.Add(tickDelay).After(due) || w.ticksResumed.After(due), "the tick of %s was missed, with no outage", due)
	}

	var overlaps bool
	for range before.UnfinishedJobsOf(c.Id) {
		overlaps = !schedule.AllowOverlap
	}
	if w.require(overlaps == (c.GetRun() == nil), "the tick of %s went against its schedule's overlap", tick); overlaps {
		w.count(tickSkipped)
		return nil
	}
	w.count(tickFired)
	k := &work{key: c.GetRun().IdempotencyKey, spec: schedule.Spec, items: []string{""}, duration: pick(w, 100*time.Millisecond, 2*tickPeriod)}
	w.works = append(w.works, k)
	return k
}
