package state

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// The leader works out when a schedule's ticks are, and the state only records how far it has come. One command
// both makes a tick's job and moves the schedule past that tick, so no failover can skip or double one.

// Schedule returns a schedule, or nil.
func (s *State) Schedule(id *model.ScheduleID) *model.Schedule { return s.schedules.At(id.Key()) }

// Schedules yields every schedule, by its key.
func (s *State) Schedules() iter.Seq2[string, *model.Schedule] { return s.schedules.All() }

// UnfinishedJobsOf yields those that a schedule has made, oldest first.
func (s *State) UnfinishedJobsOf(id *model.ScheduleID) iter.Seq[model.JobID] {
	return s.scheduleToJobs.Values(id.Key())
}

func (j Job) scheduleKey() string { return (&model.ScheduleID{User: j.User, Name: j.Schedule}).Key() }

// ScheduleBytes is what a schedule counts against state.max-bytes, beside its chunks.
func ScheduleBytes(schedule *model.Schedule) uint64 {
	return uint64(proto.Size(schedule.Spec)) + jobOverhead
}

// checkMaySubmit refuses a user who has no key that can submit jobs.
func (s *State) checkMaySubmit(user string) error {
	if key := s.goodKeyOf(user); user != model.FoundingAdmin && (key.GetName() != user || key.GetRole() == "viewer") {
		return fmt.Errorf("%w: %s has no key that may submit jobs, so their schedules cannot run; an admin can issue one with `drover user add`", ErrConflict, user)
	}
	return nil
}

func (s *State) addSchedule(c *model.AddSchedule) error {
	given := c.Schedule
	switch {
	case given.GetName() == "" || given.Spec == nil || given.Spec.Output != nil || given.Spec.Retry != nil || len(given.Spec.After) > 0:
		return fmt.Errorf("%w: a schedule needs a name, and a job with no output folder that follows no other", ErrInvalid)
	case s.Schedule(given.ID()) != nil:
		return fmt.Errorf("%w: %s has a schedule %s already; choose another name, or first run `drover schedule remove %[3]s`", ErrConflict, given.User, given.Name)
	}
	if err := cmp.Or(s.checkMaySubmit(given.User), s.checkChunks(given.Spec, c.Chunks)); err != nil {
		return err
	}
	for _, chunk := range c.Chunks {
		s.storeChunk(chunk, neverPut)
	}
	schedule := proto.CloneOf(given)
	schedule.AddedMs = s.wallMS
	s.keepSchedule(schedule)
	s.emit(model.Event{Kind: model.Notice_SCHEDULE_ADDED, Subject: schedule.ID().Key(), By: schedule.User})
	return nil
}

func (s *State) keepSchedule(schedule *model.Schedule) {
	s.schedules.Set(schedule.ID().Key(), schedule)
	s.bytes += ScheduleBytes(schedule)
	s.claimChunks(schedule.Spec)
}

// editSchedule returns a schedule that the caller may change, all but its spec, until the command ends.
func (s *State) editSchedule(id *model.ScheduleID) *model.Schedule {
	schedule := proto.CloneOf(s.Schedule(id))
	s.schedules.Set(id.Key(), schedule)
	return schedule
}

func noSchedule(id *model.ScheduleID) error {
	return fmt.Errorf("schedule %s: %w; `drover schedule list` shows the schedules", id.Key(), ErrNotFound)
}

func (s *State) changeSchedule(c *model.ChangeSchedule) error {
	schedule := s.Schedule(c.Id)
	switch {
	case schedule == nil:
		return noSchedule(c.Id)
	case c.Action == model.ChangeSchedule_REMOVE:
		s.schedules.Delete(c.Id.Key())
		s.bytes -= ScheduleBytes(schedule)
		s.releaseChunks(schedule.Spec)
		s.emit(model.Event{Kind: model.Notice_SCHEDULE_REMOVED, Subject: c.Id.Key(), By: c.By})
	case c.Action == model.ChangeSchedule_PAUSE && schedule.Paused == "":
		s.editSchedule(c.Id).Paused = "paused by " + c.By
		s.emit(model.Event{Kind: model.Notice_SCHEDULE_PAUSED, Subject: c.Id.Key(), By: c.By})
	case c.Action == model.ChangeSchedule_RESUME && schedule.Paused != "":
		if err := s.checkMaySubmit(schedule.User); err != nil {
			return err
		}
		schedule = s.editSchedule(c.Id)
		if schedule.Paused, schedule.Postponed = "", ""; c.NextMs > schedule.ThroughMs { // or else our clock is behind
			schedule.ThroughMs, schedule.NextMs = max(schedule.ThroughMs, min(s.wallMS, c.NextMs-1)), c.NextMs
		}
		s.emit(model.Event{Kind: model.Notice_SCHEDULE_RESUMED, Subject: c.Id.Key(), By: c.By})
	}
	return nil
}

// pauseSchedules pauses those of a user, or with "" of all users. One event tells of them all.
func (s *State) pauseSchedules(user, by, reason string) {
	var ids []*model.ScheduleID
	for _, schedule := range s.schedules.All() {
		if schedule.Paused == "" && (user == "" || schedule.User == user) {
			ids = append(ids, schedule.ID())
		}
	}
	for _, id := range ids {
		s.editSchedule(id).Paused = reason
	}
	if len(ids) > 0 {
		s.emit(model.Event{Kind: model.Notice_SCHEDULE_PAUSED, Subject: ids[0].Key(), Count: uint64(len(ids) - 1), By: by, Reason: reason})
	}
}

// SubmitFor returns the submit by which a schedule runs for a tick, or with 0 by hand.
func (s *State) SubmitFor(c *model.RunSchedule, tickMS int64) (*model.SubmitJob, error) {
	schedule := s.Schedule(c.Id)
	if schedule == nil {
		return nil, noSchedule(c.Id)
	}
	spec := proto.CloneOf(schedule.Spec)
	spec.Name = cmp.Or(spec.Name, schedule.Name)
	spec.Env = append(spec.Env,
		[]byte("DROVER_SCHEDULE="+schedule.Name), []byte("DROVER_TICK="+time.UnixMilli(cmp.Or(tickMS, s.wallMS)).UTC().Format(time.RFC3339)))
	if c.TimeLimitMs != 0 {
		proto.Merge(spec, &model.JobSpec{Controls: &model.Controls{TimeLimitMs: &c.TimeLimitMs}})
	}
	return &model.SubmitJob{User: schedule.User, IdempotencyKey: c.IdempotencyKey, Spec: spec, Umask: schedule.Umask, OutputDir: c.OutputDir}, nil
}

func (s *State) runSchedule(c *model.RunSchedule, tickMS int64) (model.JobID, error) {
	submit, err := s.SubmitFor(c, tickMS)
	if err != nil {
		return 0, err
	} else if id, repeated := s.JobWithKey(submit.User, submit.IdempotencyKey); repeated {
		return id, nil
	} else if tickMS == 0 { // a revocation pauses the ticks
		if err := s.checkMaySubmit(submit.User); err != nil {
			return 0, err
		}
	}
	id, err := s.submitJob(submit)
	if err != nil {
		return 0, err
	}
	job := s.editJob(id)
	job.Schedule, job.TickMs = c.Id.Name, tickMS
	if !job.State.Finished() {
		s.scheduleToJobs.Add(job.scheduleKey(), id)
	}
	s.editSchedule(c.Id).LastJob = uint64(id)
	return id, nil
}

func (s *State) advanceSchedule(c *model.AdvanceSchedule) (job model.JobID, err error) {
	if before := s.Schedule(c.Id); before == nil || before.Paused != "" || before.ThroughMs != c.FromMs {
		return 0, fmt.Errorf("advance schedule %s: %w", c.Id.Key(), ErrStale)
	}
	if c.GetRun() != nil {
		if job, err = s.runSchedule(c.GetRun(), c.ThroughMs); err != nil {
			return 0, err
		}
	}
	schedule := s.editSchedule(c.Id)
	e := model.Event{Subject: c.Id.Key(), Count: uint64(c.ThroughMs), By: model.FireSchedulesSweeper, Reason: c.GetSkip() + c.GetPostpone()}
	switch {
	case c.GetRun() != nil:
		schedule.Fired++
	case c.GetSkip() != "":
		schedule.Skipped++
		e.Kind = model.Notice_TICK_SKIPPED
	case c.GetPostpone() != "":
		e.Kind = model.Notice_TICK_POSTPONED
	case c.ThroughMs < c.FromMs:
		schedule.DroppedMs = c.FromMs
		e.Kind, e.Count = model.Notice_SCHEDULE_REWOUND, uint64(c.FromMs)
	}
	if schedule.Postponed = c.GetPostpone(); schedule.Postponed == "" {
		schedule.ThroughMs, schedule.NextMs = c.ThroughMs, c.NextMs
	}
	if e.Kind != model.Notice_UNKNOWN {
		s.emit(e)
	}
	return job, nil
}
