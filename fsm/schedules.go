package fsm

import (
	"iter"
	"time"

	"github.com/drover/drover/fsm/internal/sweep"
	"github.com/drover/drover/fsm/model"
)

// A Calendar says when a schedule's ticks are.
type Calendar = sweep.Calendar

// maxTicks is how many schedules one plan deals with.
const maxTicks = 200

// Schedule returns a schedule, or nil.
func (v *View) Schedule(id *model.ScheduleID) *model.Schedule { return v.state.Schedule(id) }

// Schedules yields every schedule, by its key.
func (v *View) Schedules() iter.Seq2[string, *model.Schedule] { return v.state.Schedules() }

// UnfinishedJobsOf yields those that a schedule has made, oldest first.
func (v *View) UnfinishedJobsOf(id *model.ScheduleID) iter.Seq[model.JobID] {
	return v.state.UnfinishedJobsOf(id)
}

// FireSchedules adds commands for the ticks that are due. A tick whose job the cluster has no room for is
// postponed. outputDir is for the new jobs, and caughtUp says that the trackers have reported all that has ended.
// It reports whether there is more to do in another plan.
func (p *Plan) FireSchedules(calendar Calendar, outputDir string, caughtUp bool) (more bool) {
	var seen, added int
	for c := range sweep.FireSchedules(p.base.state, time.UnixMilli(p.entry.WallMs), calendar, caughtUp) {
		if seen++; seen > maxTicks || p.Room() < MaxCost/2 {
			return added > 0
		}
		if run := c.GetRun(); run != nil {
			run.OutputDir = outputDir
			if err := admitRun(p.draft, run, c.ThroughMs); err != nil {
				c.Outcome = &model.AdvanceSchedule_Postpone{Postpone: err.Error()}
			}
		}
		if c.GetPostpone() == "" || p.draft.Schedule(c.Id).Postponed == "" {
			p.Add(&model.Command{Kind: &model.Command_AdvanceSchedule{AdvanceSchedule: c}})
			added++
		}
	}
	return false
}
