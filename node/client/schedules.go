package client

import (
	"context"
	"iter"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/validate"
	"github.com/drover/drover/node/jobspec"
)

// A NewSchedule is what AddSchedule takes.
type NewSchedule struct {
	Name string
	// Cron is a line such as "0 2 * * *" or "@every 10s". Zone is an IANA time zone, or "" for UTC.
	Cron, Zone string
	// AllowOverlap has a tick make its job even while an earlier one has not ended.
	AllowOverlap bool
	// Job may have neither an output nor dependencies.
	Job *jobspec.Job
}

// AddSchedule has the cluster submit a job for the caller at each tick of a cron line.
func (c *Client) AddSchedule(ctx context.Context, s NewSchedule) (*api.Schedule, error) {
	if s.Job == nil {
		return nil, &kindError{ErrRefused, "a schedule needs a job; make one with jobspec.New"}
	} else if err := validate.Schedule(s.Name, s.Job.Spec); err != nil {
		return nil, &kindError{ErrRefused, err.Error()}
	}
	along, err := c.uploadIfLarge(ctx, s.Job.Chunks)
	if err != nil {
		return nil, err
	}
	return ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.AddSchedule, &api.AddScheduleRequest{
		Name: s.Name, Timetable: &api.Timetable{Cron: s.Cron, Zone: s.Zone}, AllowOverlap: s.AllowOverlap, Spec: s.Job.Spec, Chunks: along, Umask: s.Job.Umask,
	}))
}

// PreviewTicks returns the next few ticks of a cron line, in Unix milliseconds, or why AddSchedule would refuse it.
func (c *Client) PreviewTicks(ctx context.Context, cron, zone string) ([]int64, error) {
	res, err := ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.PreviewTicks, &api.Timetable{Cron: cron, Zone: zone}))
	return res.GetTicksMs(), err
}

// Schedule returns a schedule, with its spec and what keeps it from making jobs. Here and in the other methods,
// name is USER/NAME, or the NAME of one of the caller's. An admin may also give a NAME that only one user has.
func (c *Client) Schedule(ctx context.Context, name string) (*api.GetScheduleResponse, error) {
	return ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.GetSchedule, &api.GetScheduleRequest{Schedule: name}))
}

// Schedules yields a user's schedules, or with "" everyone's, in the order of USER/NAME. It begins at from,
// which is such a name or "". An error ends the sequence.
func (c *Client) Schedules(ctx context.Context, user, from string) iter.Seq2[*api.Schedule, error] {
	return func(yield func(*api.Schedule, error) bool) {
		for token := from; ; {
			page, err := ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.ListSchedules, &api.ListSchedulesRequest{User: user, PageToken: token}))
			if token = page.GetNextPageToken(); !yieldPage(yield, page.GetSchedules(), err) || token == "" {
				return
			}
		}
	}
}

// PauseSchedule keeps a schedule's ticks from making jobs.
func (c *Client) PauseSchedule(ctx context.Context, name string) (*api.Schedule, error) {
	return ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.PauseSchedule, &api.PauseScheduleRequest{Schedule: name}))
}

// ResumeSchedule has a paused schedule go on with its next tick.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (*api.Schedule, error) {
	return ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.ResumeSchedule, &api.ResumeScheduleRequest{Schedule: name}))
}

// RemoveSchedule removes a schedule, and returns what Schedule did just before. Its jobs go on.
func (c *Client) RemoveSchedule(ctx context.Context, name string) (*api.GetScheduleResponse, error) {
	// Once the schedule is gone, a bare name could come to mean another user's.
	before, err := c.Schedule(ctx, name)
	if err != nil {
		return nil, err
	}
	req := &api.RemoveScheduleRequest{Schedule: before.Schedule.Key()}
	if _, err := ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.RemoveSchedule, req)); err != nil {
		return nil, err
	}
	return before, nil
}

// RunSchedule makes a schedule's job now, even if it is paused or an earlier job has not ended. The key and the
// errors are as for Submit.
func (c *Client) RunSchedule(ctx context.Context, name, idempotencyKey string) (*api.SubmitResponse, error) {
	return c.create(ctx, jobspec.New(), idempotencyKey, func(key string, _ []*model.Chunk) (*api.SubmitResponse, error) {
		return ask(ctx, c, bind(api.NewSchedulesClient, api.SchedulesClient.RunSchedule, &api.RunScheduleRequest{Schedule: name, IdempotencyKey: key}))
	})
}
