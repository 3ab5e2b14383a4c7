package fsm

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// The leader applies jobs.default-time-limit and jobs.max-time-limit as it admits a command, so the log holds
// each job's own limit.

// withTimeLimit returns a submit with the time limit that the settings give it.
func withTimeLimit(settings *model.Settings, command *model.Command) *model.Command {
	controls := command.GetSubmitJob().GetSpec().GetControls()
	limit := settings.TimeLimitFor(controls)
	if command.GetSubmitJob().GetSpec() == nil || limit == controls.GetTimeLimitMs() {
		return command
	}
	command = proto.CloneOf(command)
	proto.Merge(command.GetSubmitJob().Spec, &model.JobSpec{Controls: &model.Controls{TimeLimitMs: &limit}})
	return command
}

// timingRefusal refuses the controls of a new job if its time limit is too long, or leaves no room for its warning.
func timingRefusal(settings *model.Settings, c *model.Controls) error {
	limit := settings.TimeLimitFor(c)
	if model.PastLimit(limit, settings.MaxTimeLimit.Milliseconds()) {
		return limitTooLong(settings)
	}
	return warningRefusal(c, limit)
}

func warningRefusal(c *model.Controls, limitMS int64) error {
	if c.GetWarnSignal() != "" && c.GetWarnBeforeMs() >= limitMS {
		return fmt.Errorf("%w: --warn-signal comes before the job's time limit, so give a --time-limit that is longer than the warning", ErrConflict)
	}
	return nil
}

func limitTooLong(settings *model.Settings) error {
	return fmt.Errorf("%w: jobs.max-time-limit is %s; give a --time-limit of at most that, or ask an admin to extend the job once it is submitted",
		ErrConflict, model.FormatDuration(settings.MaxTimeLimit))
}

// updateRefusal keeps a job's user from raising its time limit past the most, and from asking for a warning that
// cannot come.
func updateRefusal(s *state.State, c *model.UpdateJob) error {
	job, ok := s.Job(model.JobID(c.Job))
	if !ok || c.Change == nil {
		return nil
	}
	before := job.Spec.Controls.GetTimeLimitMs()
	after := before
	if c.Change.TimeLimitMs != nil {
		after = *c.Change.TimeLimitMs
	}
	if exempt := c.Admin && c.By != job.User; !exempt && model.PastLimit(after, before) && model.PastLimit(after, s.Settings().MaxTimeLimit.Milliseconds()) {
		return limitTooLong(s.Settings())
	}
	return warningRefusal(c.Change, after)
}

// admitRun gives a schedule's job its time limit, or says why the cluster does not take the job. A limit that has
// come to be too long is cut, since nobody is there to give another.
func admitRun(s *state.State, run *model.RunSchedule, tickMS int64) error {
	settings := s.Settings()
	run.TimeLimitMs = settings.TimeLimitFor(s.Schedule(run.Id).GetSpec().GetControls())
	if most := settings.MaxTimeLimit.Milliseconds(); model.PastLimit(run.TimeLimitMs, most) {
		run.TimeLimitMs = most
	}
	submit, err := s.SubmitFor(run, tickMS)
	if err != nil {
		return err
	}
	return submitRefusal(s, submit)
}
