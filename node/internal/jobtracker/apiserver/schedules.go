package apiserver

import (
	"cmp"
	"context"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/cron"
	"github.com/drover/drover/node/internal/validate"
)

const (
	schedulesPerPage = 500
	previewedTicks   = 5
)

type schedulesService struct{ *Server }

func (s schedulesService) PreviewTicks(_ context.Context, req *api.Timetable) (*api.PreviewTicksResponse, error) {
	calendar, err := cron.Parse(req.Cron, req.Zone)
	if err != nil {
		return nil, invalid(err)
	}
	res := new(api.PreviewTicksResponse)
	for tick := time.Now(); len(res.TicksMs) < previewedTicks; res.TicksMs = append(res.TicksMs, tick.UnixMilli()) {
		tick = calendar.Next(tick)
	}
	return res, nil
}

func (s schedulesService) AddSchedule(ctx context.Context, req *api.AddScheduleRequest) (*api.Schedule, error) {
	calendar, err := cron.Parse(req.Timetable.GetCron(), req.Timetable.GetZone())
	if err = cmp.Or(err, validate.Schedule(req.Name, req.Spec), validateChunks(req.Chunks)); err != nil {
		return nil, invalid(err)
	}
	now := time.Now()
	schedule := &model.Schedule{
		User: callerIn(ctx).Name, Name: req.Name, Cron: calendar.Line(), Zone: calendar.Zone(), AllowOverlap: req.AllowOverlap,
		Spec: req.Spec, Umask: usableUmask(req.Umask), ThroughMs: now.UnixMilli(), NextMs: calendar.Next(now).UnixMilli(),
	}
	add := &model.AddSchedule{Schedule: schedule, Chunks: req.Chunks}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_AddSchedule{AddSchedule: add}}); err != nil {
		return nil, err
	}
	return s.describeLatest(schedule), nil
}

// describeLatest describes a schedule as it is now, or as given if somebody has removed it meanwhile.
func (s schedulesService) describeLatest(schedule *model.Schedule) *api.Schedule {
	view := s.FSM.View()
	return s.describe(view, cmp.Or(view.Schedule(schedule.ID()), schedule))
}

func (s schedulesService) GetSchedule(ctx context.Context, req *api.GetScheduleRequest) (*api.GetScheduleResponse, error) {
	view, id, err := s.resolve(ctx, req.Schedule)
	if err != nil {
		return nil, err
	} else if view.Schedule(id) == nil {
		return nil, noSchedule(view, id)
	}
	return s.explain(view, view.Schedule(id)), nil
}

func (s schedulesService) ListSchedules(ctx context.Context, req *api.ListSchedulesRequest) (*api.ListSchedulesResponse, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	view, res := s.FSM.View(), new(api.ListSchedulesResponse)
	for key, schedule := range view.Schedules() {
		if key < req.PageToken || req.User != "" && schedule.User != req.User {
			continue
		} else if len(res.Schedules) == schedulesPerPage {
			res.NextPageToken = key
			break
		}
		res.Schedules = append(res.Schedules, s.describe(view, schedule))
	}
	return res, nil
}

func (s schedulesService) PauseSchedule(ctx context.Context, req *api.PauseScheduleRequest) (*api.Schedule, error) {
	schedule, err := s.findOwn(ctx, req.Schedule, "pause it")
	if err != nil {
		return nil, err
	} else if err := s.change(ctx, &model.ChangeSchedule{Id: schedule.ID(), Action: model.ChangeSchedule_PAUSE}); err != nil {
		return nil, err
	}
	return s.describeLatest(schedule), nil
}

func (s schedulesService) ResumeSchedule(ctx context.Context, req *api.ResumeScheduleRequest) (*api.Schedule, error) {
	schedule, err := s.findOwn(ctx, req.Schedule, "resume it")
	if err != nil {
		return nil, err
	}
	calendar, err := cron.Parse(schedule.Cron, schedule.Zone)
	if err != nil {
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%v; remove the schedule, and add it again", err)
	}
	resume := &model.ChangeSchedule{Id: schedule.ID(), Action: model.ChangeSchedule_RESUME, NextMs: calendar.Next(time.Now()).UnixMilli()}
	if err := s.change(ctx, resume); err != nil {
		return nil, err
	}
	return s.describeLatest(schedule), nil
}

// RemoveSchedule proposes the removal even of a schedule that is not there: only the state machine can tell
// whether an earlier try of this call has removed it.
func (s schedulesService) RemoveSchedule(ctx context.Context, req *api.RemoveScheduleRequest) (*api.RemoveScheduleResponse, error) {
	_, id, err := s.resolveOwn(ctx, req.Schedule, "remove it")
	if err != nil {
		return nil, err
	}
	return &api.RemoveScheduleResponse{}, s.change(ctx, &model.ChangeSchedule{Id: id, Action: model.ChangeSchedule_REMOVE})
}

func (s schedulesService) change(ctx context.Context, change *model.ChangeSchedule) error {
	change.By = callerIn(ctx).Name
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_ChangeSchedule{ChangeSchedule: change}})
	return err
}

func (s schedulesService) RunSchedule(ctx context.Context, req *api.RunScheduleRequest) (*api.SubmitResponse, error) {
	if err := validateKeyAndChunks(req.IdempotencyKey, nil); err != nil {
		return nil, invalid(err)
	}
	view, id, err := s.resolveOwn(ctx, req.Schedule, "run it")
	if err != nil {
		return nil, err
	}
	if view.Schedule(id) == nil {
		if job, repeated := view.JobWithKey(id.User, req.IdempotencyKey); repeated {
			return &api.SubmitResponse{Job: job.String(), Existed: true}, nil
		}
		return nil, noSchedule(view, id)
	}
	run := &model.RunSchedule{Id: id, IdempotencyKey: req.IdempotencyKey, OutputDir: outputDirOf(view)}
	outcome, err := s.propose(ctx, &model.Command{Kind: &model.Command_RunSchedule{RunSchedule: run}})
	if err != nil {
		return nil, err
	}
	return &api.SubmitResponse{Job: outcome.Job.String(), Existed: len(outcome.Events) == 0}, nil
}

// resolve returns an up-to-date view, and the id that a caller means by NAME or USER/NAME. There may be no such
// schedule.
func (s schedulesService) resolve(ctx context.Context, name string) (*fsm.View, *model.ScheduleID, error) {
	if name == "" || len(name) > model.MaxNameBytes {
		return nil, nil, connect.Errorf(connect.CodeInvalidArgument, "%.80q is not a schedule; give its NAME, or USER/NAME", name)
	} else if err := s.Leader.Verify(ctx); err != nil {
		return nil, nil, err
	}
	view, who := s.FSM.View(), callerIn(ctx)
	if user, bare, ok := strings.Cut(name, "/"); ok {
		return view, &model.ScheduleID{User: user, Name: bare}, nil
	}
	own := &model.ScheduleID{User: who.Name, Name: name}
	if who.Role != identity.Admin || view.Schedule(own) != nil {
		return view, own, nil
	}
	switch others := schedulesNamed(view, name); len(others) {
	case 0:
		return view, own, nil
	case 1:
		return view, others[0], nil
	default:
		return nil, nil, connect.Errorf(connect.CodeInvalidArgument, "%d users have a schedule %s; give USER/NAME, such as %s", len(others), name, others[0].Key())
	}
}

// resolveOwn is resolve for the schedule's user and admins only. action completes the refusal, as in "pause it".
func (s schedulesService) resolveOwn(ctx context.Context, name, action string) (*fsm.View, *model.ScheduleID, error) {
	view, id, err := s.resolve(ctx, name)
	if who := callerIn(ctx); err == nil && who.Role != identity.Admin && who.Name != id.User {
		err = denied("permission denied: schedule %s belongs to %s, and only they or an admin may %s", id.Key(), id.User, action)
	}
	return view, id, err
}

// findOwn is resolveOwn for a schedule that must exist.
func (s schedulesService) findOwn(ctx context.Context, name, action string) (*model.Schedule, error) {
	view, id, err := s.resolveOwn(ctx, name, action)
	if err != nil {
		return nil, err
	} else if view.Schedule(id) == nil {
		return nil, noSchedule(view, id)
	}
	return view.Schedule(id), nil
}

func schedulesNamed(view *fsm.View, name string) (ids []*model.ScheduleID) {
	for _, schedule := range view.Schedules() {
		if schedule.Name == name {
			ids = append(ids, schedule.ID())
		}
	}
	return ids
}

func noSchedule(view *fsm.View, id *model.ScheduleID) error {
	advice := "`drover schedule list` shows the schedules"
	if others := schedulesNamed(view, id.Name); len(others) > 0 {
		advice = "for another user's, give USER/NAME, such as " + others[0].Key()
	}
	return connect.Errorf(connect.CodeNotFound, "%s has no schedule %q; %s", id.User, id.Name, advice)
}
