package apiserver

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// How many of a schedule's unfinished jobs, and of its events, GetSchedule gives.
const shownScheduleJobs, shownScheduleEvents = 20, 10

func (s schedulesService) describe(view *fsm.View, schedule *model.Schedule) *api.Schedule {
	d := &api.Schedule{
		User: schedule.User, Name: schedule.Name, Timetable: &api.Timetable{Cron: schedule.Cron, Zone: schedule.Zone}, AllowOverlap: schedule.AllowOverlap,
		AddedMs: schedule.AddedMs, Paused: schedule.Paused, Fired: schedule.Fired, Skipped: schedule.Skipped,
	}
	if schedule.Paused == "" {
		d.NextMs, d.Postponed = schedule.NextMs, schedule.Postponed
		if view.SafeMode() != "" && schedule.NextMs <= time.Now().UnixMilli() {
			d.Postponed = "the cluster is in safe mode"
		}
	}
	if id := model.JobID(schedule.LastJob); id != 0 {
		d.LastJob = &api.Job{Id: id.String()}
		if j, err := s.findJob(view, id); err == nil { // the history may have dropped it
			d.LastJob = j.describe()
		}
	}
	return d
}

func (s schedulesService) explain(view *fsm.View, schedule *model.Schedule) *api.GetScheduleResponse {
	res := &api.GetScheduleResponse{
		Schedule: s.describe(view, schedule), Spec: withoutSecrets(schedule.Spec), Events: describeNotices(scheduleNotices(view, schedule), nil),
	}
	for id := range view.UnfinishedJobsOf(schedule.ID()) {
		if res.UnfinishedJobs = append(res.UnfinishedJobs, id.String()); len(res.UnfinishedJobs) == shownScheduleJobs {
			break
		}
	}
	res.Obstacles = obstaclesOf(view, schedule, res.UnfinishedJobs)
	return res
}

// obstaclesOf says what keeps a schedule's ticks from making jobs, given its unfinished ones.
func obstaclesOf(view *fsm.View, schedule *model.Schedule, unfinished []string) (obstacles []string) {
	add := func(format string, args ...any) { obstacles = append(obstacles, fmt.Sprintf(format, args...)) }
	if schedule.Paused != "" {
		add("%s, so no tick makes a job until `drover schedule resume %s`", schedule.Paused, schedule.ID().Key())
	}
	if view.SafeMode() != "" {
		add("the cluster is in safe mode (%s), so ticks wait until an admin runs `drover cluster safemode leave`", view.SafeMode())
	} else if schedule.Paused == "" && schedule.Postponed != "" {
		add("the tick of %s waits, because %s", utc(schedule.NextMs), schedule.Postponed)
	}
	if len(unfinished) > 0 && !schedule.AllowOverlap {
		add("ticks are skipped until %s has ended; see `drover job why %[1]s`", unfinished[0])
	}
	// A small difference between the clocks of two leaders passes by itself.
	if time.Until(time.UnixMilli(schedule.ThroughMs)) > time.Minute {
		add("ticks up to %s have been dealt with, and the leader's clock says %s; check the jobtrackers' clocks", utc(schedule.ThroughMs), utc(time.Now().UnixMilli()))
	}
	return obstacles
}

// scheduleNotices returns a schedule's latest, oldest first. It leaves out those of an earlier one of its name.
func scheduleNotices(view *fsm.View, schedule *model.Schedule) (notices []*model.Notice) {
	key := schedule.ID().Key()
	for _, n := range slices.Backward(view.ClusterNotices(0)) {
		if n.Subject != key || scheduleHeadline(n) == "" {
			continue
		}
		if notices = append(notices, n); n.Kind == model.Notice_SCHEDULE_ADDED || len(notices) == shownScheduleEvents {
			break
		}
	}
	slices.Reverse(notices)
	return notices
}

// scheduleHeadline words a notice about a schedule. It returns "" for any other.
func scheduleHeadline(n *model.Notice) string {
	switch n.Kind {
	case model.Notice_SCHEDULE_ADDED:
		return fmt.Sprintf("schedule %s added", n.Subject)
	case model.Notice_SCHEDULE_REMOVED:
		return fmt.Sprintf("schedule %s removed", n.Subject)
	case model.Notice_SCHEDULE_PAUSED:
		if n.Count > 0 {
			return fmt.Sprintf("schedule %s and %s paused", n.Subject, english.Plural(int(n.Count), "other", ""))
		}
		return fmt.Sprintf("schedule %s paused", n.Subject)
	case model.Notice_SCHEDULE_RESUMED:
		return fmt.Sprintf("schedule %s resumed", n.Subject)
	case model.Notice_TICK_SKIPPED:
		return fmt.Sprintf("schedule %s skipped its tick of %s", n.Subject, utc(int64(n.Count)))
	case model.Notice_TICK_POSTPONED:
		return fmt.Sprintf("schedule %s postponed its tick of %s", n.Subject, utc(int64(n.Count)))
	case model.Notice_SCHEDULE_REWOUND:
		return fmt.Sprintf("schedule %s goes on from now, since its last tick, %s, is over a day ahead; check the jobtrackers' clocks", n.Subject, utc(int64(n.Count)))
	default:
		return ""
	}
}

func utc(unixMs int64) string { return time.UnixMilli(unixMs).UTC().Format(time.RFC3339) }
