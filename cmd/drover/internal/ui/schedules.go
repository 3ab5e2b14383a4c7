package ui

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const schedulesPerPage = 100

func scheduleURL(s *api.Schedule) string {
	return "/schedules/" + url.PathEscape(s.GetUser()) + "/" + url.PathEscape(s.GetName())
}

// scheduleIn returns the USER/NAME in a request's path.
func scheduleIn(r *http.Request) string { return r.PathValue("user") + "/" + r.PathValue("schedule") }

type schedulesBody struct {
	User      string
	Schedules []*api.Schedule
	// These are the URLs of the first page and the next, if those are other pages.
	First, Next string
}

func (s *Server) schedulesPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	b := &schedulesBody{User: strings.TrimSpace(r.FormValue("user"))}
	pageFrom := func(key string) string { return withQuery("/schedules", url.Values{"user": {b.User}, "from": {key}}) }
	for schedule, err := range s.client.Schedules(ctx, b.User, r.FormValue("from")) {
		if err != nil {
			return nil, err
		} else if len(b.Schedules) == schedulesPerPage {
			b.Next = pageFrom(schedule.Key())
			break
		}
		b.Schedules = append(b.Schedules, schedule)
	}
	b.First = present.When(r.FormValue("from") != "", pageFrom(""))
	return &page{Title: "Schedules", template: "schedules", Body: b}, nil
}

type scheduleBody struct {
	*api.GetScheduleResponse
	Timetable, Job []present.Fact
	CanChange      bool
}

func (s *Server) schedulePage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	detail, err := s.client.Schedule(ctx, scheduleIn(r))
	if err != nil {
		return nil, err
	}
	slices.Reverse(detail.Events)
	job := append(present.ScheduledJob(detail.Spec), present.SpecDetails(detail.Spec)...)
	b := &scheduleBody{detail, present.Timetable(detail.Schedule), job, s.actsFor(detail.Schedule.User)}
	return &page{Title: "Schedule " + detail.Schedule.Name, template: "schedule", Body: b}, nil
}

// askOfSchedule returns the view that confirms an action on a schedule. verb is also the last part of the
// action's path.
func (s *Server) askOfSchedule(verb, consequence string) view {
	return func(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
		detail, err := s.client.Schedule(ctx, scheduleIn(r))
		if err != nil {
			return nil, err
		}
		schedule, action := detail.Schedule, strings.ToLower(verb)
		if !s.actsFor(schedule.User) {
			return nil, s.denied("schedule %s belongs to %s, and only they or an admin may %s it", schedule.Name, schedule.User, action)
		}
		c := &confirmation{
			Path: scheduleURL(schedule) + "/" + action, Back: scheduleURL(schedule), Button: verb, Destructive: action == "remove",
			Consequences: []string{consequence},
			Fields:       url.Values{"key": {rand.Text()}}, // so that a second POST of the form makes no second job
		}
		return c.page("%s schedule %s?", verb, schedule.Key()), nil
	}
}

func (s *Server) pauseSchedule(ctx context.Context, r *http.Request) (string, error) {
	schedule, err := s.client.PauseSchedule(ctx, scheduleIn(r))
	return scheduleURL(schedule), err
}

func (s *Server) resumeSchedule(ctx context.Context, r *http.Request) (string, error) {
	schedule, err := s.client.ResumeSchedule(ctx, scheduleIn(r))
	return scheduleURL(schedule), err
}

func (s *Server) runSchedule(ctx context.Context, r *http.Request) (string, error) {
	made, err := s.client.RunSchedule(ctx, scheduleIn(r), r.PostFormValue("key"))
	return jobURL(made.GetJob()), err
}

func (s *Server) removeSchedule(ctx context.Context, r *http.Request) (string, error) {
	if _, err := s.client.RemoveSchedule(ctx, scheduleIn(r)); !errors.Is(err, client.ErrNotFound) { // the form may be sent twice
		return "/schedules", err
	}
	return "/schedules", nil
}
