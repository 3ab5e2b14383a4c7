package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

func (s *State) updateJob(c *model.UpdateJob) error {
	job, ok := s.jobs.Get(model.JobID(c.Job))
	if !ok || job.State.Finished() {
		return fmt.Errorf("%w: %s has ended, and cannot be changed; `drover job retry` runs again what did not succeed", ErrConflict, model.JobID(c.Job))
	}
	spec := proto.CloneOf(job.Spec)
	if proto.Merge(spec, &model.JobSpec{Controls: c.Change}); proto.Equal(spec, job.Spec) {
		return nil
	}

	job = s.editJob(job.ID())
	s.bytes -= job.ownBytes()
	job.Spec, job.format = spec, model.FormatOf(spec)
	s.bytes += job.ownBytes()
	s.jobs.Set(job.ID(), job)
	s.emit(model.Event{Kind: model.Notice_JOB_UPDATED, Job: job.ID(), By: c.By, Reason: c.Summary})
	s.enforceMaxFails(job)
	return nil
}

// enforceMaxFails stops an edited job that has had enough failures, and reports whether it did.
func (s *State) enforceMaxFails(job Job) bool {
	limit := job.Spec.Controls.GetMaxFails()
	if limit == 0 || job.Counts.Failed < limit || job.Counts.Finished() == job.Counts.Total() {
		return false
	}
	s.stopAndPublish(job, model.State_FAILED, fmt.Sprintf("its failures reached --max-fails %d", limit))
	return true
}
