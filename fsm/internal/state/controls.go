package state

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

func (s *State) updateJob(c *model.UpdateJob) error {
	job, ok := s.jobs.Get(model.JobID(c.Job))
	if !ok || job.State.Finished() {
		return fmt.Errorf("%w: %s has ended, and cannot be changed; `drover job retry` runs again what did not succeed", ErrConflict, model.JobID(c.Job))
	}
	before, spec, imposed := job.Spec, proto.CloneOf(job.Spec), job.Imposed
	proto.Merge(spec, &model.JobSpec{Controls: c.Change})
	if c.Admin {
		imposed = impose(imposed, c.Change, c.By != job.User)
	} else if what := loosened(imposed, spec.Controls); what != "" {
		return fmt.Errorf("%w: an admin has %s, and only an admin can lift that; %s was not changed", ErrConflict, what, job.ID())
	}
	if proto.Equal(spec, before) && proto.Equal(imposed, job.Imposed) {
		return nil
	}

	job = s.editJob(job.ID())
	s.bytes -= job.ownBytes()
	job.Spec, job.format, job.Imposed = spec, model.FormatOf(spec), imposed
	s.bytes += job.ownBytes()
	s.jobs.Set(job.ID(), job)
	s.emit(model.Event{Kind: model.Notice_JOB_UPDATED, Job: job.ID(), By: c.By, Reason: c.Summary})
	if !proto.Equal(before.Controls.Timing(), spec.Controls.Timing()) {
		for _, id := range s.attemptsOfJob(job.ID()) {
			s.retime(job, id)
		}
	}
	s.enforceMaxFails(job)
	return nil
}

// impose returns a job's Imposed controls after an admin's change. binding is false for the admin's own job.
func impose(imposed, change *model.Controls, binding bool) *model.Controls {
	imposed, change = cmp.Or(imposed, new(model.Controls)), cmp.Or(change, new(model.Controls))
	after := &model.Controls{
		Held:        imposeOne(imposed.Held, change.Held, binding),
		MaxRunning:  imposeOne(imposed.MaxRunning, change.MaxRunning, binding),
		TimeLimitMs: imposeOne(imposed.TimeLimitMs, change.TimeLimitMs, binding),
	}
	if proto.Size(after) == 0 {
		return nil
	}
	return after
}

func imposeOne[T comparable](imposed, change *T, binding bool) *T {
	var lifted T
	switch {
	case change == nil:
		return imposed
	case *change == lifted || !binding:
		return nil
	default:
		return change
	}
}

// loosened says which of the imposed controls some others would lift, or "" if none.
func loosened(imposed, c *model.Controls) string {
	switch {
	case imposed.GetHeld() && !c.GetHeld():
		return "held the job"
	case model.PastLimit(c.GetMaxRunning(), imposed.GetMaxRunning()):
		return fmt.Sprint("set the job's --max-running to ", imposed.GetMaxRunning())
	case model.PastLimit(c.GetTimeLimitMs(), imposed.GetTimeLimitMs()):
		return "set the job's --time-limit to " + model.FormatDuration(time.Duration(imposed.GetTimeLimitMs())*time.Millisecond)
	default:
		return ""
	}
}

// enforceMaxFails stops an edited job that has had enough failures, and reports whether it did.
func (s *State) enforceMaxFails(job Job) bool {
	limit := job.Spec.Controls.GetMaxFails()
	if limit == 0 || job.Counts.Failed < limit || job.Counts.Finished() == job.Counts.Total() || job.Verdict.Finished() {
		return false
	}
	s.stopAndPublish(job, model.State_FAILED, fmt.Sprintf("its failures reached --max-fails %d", limit))
	return true
}
