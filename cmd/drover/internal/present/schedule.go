package present

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// ScheduleState gives "active", "paused" or "postponed".
func ScheduleState(s *api.Schedule) string {
	switch {
	case s.Paused != "":
		return "paused"
	case s.Postponed != "":
		return "postponed"
	default:
		return "active"
	}
}

// Overlap gives a schedule's --overlap.
func Overlap(s *api.Schedule) string {
	if s.AllowOverlap {
		return "allow"
	}
	return "skip"
}

// Tick gives a time as the clocks of a schedule's zone show it, for example "2027-01-01 02:00:00 CET".
func Tick(unixMs int64, zone string) string {
	location, err := time.LoadLocation(zone)
	if err != nil { // the jobtrackers know a newer zone than we do
		location = time.UTC
	}
	return When(unixMs != 0, time.UnixMilli(unixMs).In(location).Format(time.DateTime+" MST"))
}

// NextTick gives, for example, "2027-01-01 02:00:00 CET, in 1h40m".
func NextTick(s *api.Schedule) string {
	wait := time.Until(time.UnixMilli(s.NextMs)).Round(time.Second)
	if wait > time.Hour {
		wait = wait.Round(time.Minute)
	}
	return Join(", ", Tick(s.NextMs, s.Timetable.GetZone()), When(wait > 0, "in "+model.FormatDuration(wait)))
}

// LastJobState gives the state of a schedule's last job, if the cluster still knows it.
func LastJobState(s *api.Schedule) string {
	return When(s.LastJob.GetSource() != "", s.LastJob.GetState().String())
}

// Timetable describes when a schedule ticks, and what has come of that.
func Timetable(s *api.Schedule) []Fact {
	return []Fact{
		{"cron", s.Timetable.GetCron()},
		{"zone", s.Timetable.GetZone()},
		{"overlap", Overlap(s)},
		{"next tick", NextTick(s)},
		{"ticks", fmt.Sprintf("%d made a job, %d skipped", s.Fired, s.Skipped)},
		{"added", LocalTime(s.AddedMs)},
	}
}

// ScheduledJob describes the job that a schedule makes.
func ScheduledJob(spec *model.JobSpec) []Fact {
	return append([]Fact{
		{"job name", spec.GetName()},
		{"comment", spec.GetControls().GetComment()},
		{"tasks", When(spec.TaskCount() > 1, humanize.Comma(int64(spec.TaskCount())))},
		{"held", When(spec.GetControls().GetHeld(), "yes, each job until it is released")},
	}, Spec(new(api.Job), spec)...)
}
