package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

// maxPageSize is the most jobs that a jobtracker lists at once.
const maxPageSize = 1000

// A JobFilter picks jobs. The zero filter picks the unfinished ones and the
// caller's last 20; any other picks among all jobs, the history's too.
type JobFilter struct {
	// All picks every job that the other fields let through.
	All    bool
	User   string
	States []model.State
	// Name is part of a job's name, in any letter case.
	Name string
	// Search is like Name, but with four characters or more it may also be a part of the job's id.
	Search string
	// A job was submitted at or after Since, and before Until.
	Since, Until time.Time
	// Before names a job, and picks older ones. To go on with a list, give its last.
	Before string
	// Limit is the most jobs to pick, if it is positive.
	Limit int
}

// Jobs yields the jobs that a filter picks, newest first, and holds only a page
// of them at a time. An error ends the sequence.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) iter.Seq2[*api.Job, error] {
	return func(yield func(*api.Job, error) bool) {
		token, err := c.tokenBefore(ctx, filter.Before)
		if err != nil {
			yield(nil, err)
			return
		}
		for left := filter.Limit; ; {
			page, err := ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.ListJobs, filter.request(token)))
			jobs := page.GetJobs()
			if filter.Limit > 0 {
				jobs = jobs[:min(len(jobs), left)]
				left -= len(jobs)
			}
			if !yieldPage(yield, jobs, err) || page.NextPageToken == "" || filter.Limit > 0 && left == 0 {
				return
			}
			token = page.NextPageToken
		}
	}
}

func (f JobFilter) request(token string) *api.ListJobsRequest {
	return &api.ListJobsRequest{
		All: f.All || f.Before != "" || f.Limit > 0, PageToken: token, PageSize: uint32(min(max(f.Limit, 0), maxPageSize)),
		User: f.User, States: f.States, Name: f.Name, Search: f.Search, SinceMs: boundMs(f.Since), UntilMs: boundMs(f.Until),
	}
}

// boundMs returns a time as a bound for the API, where 0 means no bound. So a time that is set
// but not after 1970 becomes 1.
func boundMs(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(t.UnixMilli(), 1)
}

// tokenBefore returns the token of the page that follows a job. Given a whole id,
// the job need not exist any more.
func (c *Client) tokenBefore(ctx context.Context, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	id, err := model.ParseJobID(name)
	if err != nil {
		return "", &kindError{ErrRefused, err.Error()}
	}
	if id.HasEpoch() {
		return (id - 1).String(), nil
	}
	job, err := c.Job(ctx, name)
	if err != nil {
		return "", err
	}
	return c.tokenBefore(ctx, job.Id)
}

// Survey returns the jobs that a request picks, newest first, each with all its spans. It makes a call for
// every few thousand jobs, and returns none unless all calls are answered.
func (c *Client) Survey(ctx context.Context, req *api.SurveyJobsRequest) (jobs []*api.JobSurvey, _ error) {
	for {
		page, err := askWithin(ctx, c, c.timeout, route.Held, bind(api.NewJobsClient, api.JobsClient.SurveyJobs, req))
		if err != nil {
			return nil, err
		}
		for _, job := range page.Jobs {
			if n := len(jobs); n > 0 && jobs[n-1].Job.Id == job.Job.Id {
				jobs[n-1].Spans = append(jobs[n-1].Spans, job.Spans...)
			} else {
				jobs = append(jobs, job)
			}
		}
		if page.NextPageToken == "" {
			return jobs, nil
		}
		req = proto.CloneOf(req)
		req.PageToken = page.NextPageToken
	}
}
