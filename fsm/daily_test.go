package fsm_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/drover/drover/fsm/model"
)

// Signals, requeues, usage and schedules in transcripts.

func (s *story) instruct(t *testing.T, d *datadriven.TestData) {
	what := d.CmdArgs[0].Key
	name, _, isTask := strings.Cut(what, "/")
	var task *uint32
	if isTask {
		task = new(parseAttempt(t, what+".0").Task.Index)
	}
	job := uint64(parseJob(t, name))
	if d.Cmd == "requeue" {
		s.admit(&model.Command{Kind: &model.Command_RequeueJob{RequeueJob: &model.RequeueJob{Job: job, Task: task, By: "ann"}}})
	} else {
		s.admit(&model.Command{Kind: &model.Command_SignalJob{SignalJob: &model.SignalJob{Job: job, Task: task, Signal: list(d, "name")[0], By: "ann"}}})
	}
}

func (s *story) showUsage(t *testing.T, d *datadriven.TestData) {
	now := epoch.Add(s.now)
	sums, from := s.View().Usage(now.Add(-parseDuration(t, list(d, "since")[0])), now, func(string, model.AttemptID) *model.Progress { return nil })
	s.say("in the last %s:", now.Sub(from))
	for _, user := range slices.Sorted(maps.Keys(sums)) {
		u := sums[user]
		s.say("%s: jobs %d, slots %s, CPU %s, GPUs %s", user, u.Jobs, time.Duration(u.SlotUS*1000), time.Duration(u.CPUUS*1000), time.Duration(u.GPUUS*1000))
	}
}

// ticks is a calendar for schedules whose line is a duration. They tick at its multiples.
func ticks(s *model.Schedule, now time.Time) (lastMS, nextMS int64, err error) {
	period, err := time.ParseDuration(s.Cron)
	return now.Truncate(period).UnixMilli(), now.Truncate(period).Add(period).UnixMilli(), err
}

func (s *story) schedule(t *testing.T, d *datadriven.TestData) {
	id, now := &model.ScheduleID{User: "ann", Name: list(d, "name")[0]}, epoch.Add(s.now)
	switch verb := d.CmdArgs[0].Key; verb {
	case "add":
		schedule := &model.Schedule{User: id.User, Name: id.Name, Cron: list(d, "every")[0], AllowOverlap: d.HasArg("overlap"), Spec: arraySpec(1), ThroughMs: now.UnixMilli()}
		_, schedule.NextMs, _ = ticks(schedule, now)
		schedule.Spec.Controls = controlsOf(t, d)
		s.admit(&model.Command{Kind: &model.Command_AddSchedule{AddSchedule: &model.AddSchedule{Schedule: schedule}}})
	case "run":
		s.admit(&model.Command{Kind: &model.Command_RunSchedule{RunSchedule: &model.RunSchedule{Id: id, IdempotencyKey: d.Pos}}})
	default:
		change := &model.ChangeSchedule{Id: id, Action: model.ChangeSchedule_Action(model.ChangeSchedule_Action_value[strings.ToUpper(verb)]), By: "ann"}
		_, change.NextMs, _ = ticks(s.View().Schedule(id), now)
		s.admit(&model.Command{Kind: &model.Command_ChangeSchedule{ChangeSchedule: change}})
	}
}

// fire runs the sweeper of schedules, on a leader whose clock may be wrong.
func (s *story) fire(t *testing.T, d *datadriven.TestData) {
	wall := epoch.Add(s.now)
	for _, offset := range list(d, "clock") {
		wall = wall.Add(parseDuration(t, offset))
	}
	plan := s.View().Plan(term, s.now, wall)
	plan.FireSchedules(ticks, "", !d.HasArg("new-leader"))
	for _, result := range s.commit(plan.Entry()) {
		if job, ok := s.View().Job(result.Job); ok {
			s.say("j%d %q submitted for %s", job.ID().Number(), job.Spec.Name, time.UnixMilli(job.TickMs).UTC().Format("Jan 2 15:04"))
			continue
		}
		for _, e := range result.Events {
			s.say("%s", describeEvent(e))
		}
	}
}
