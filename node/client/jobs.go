package client

import (
	"context"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// Job returns how far a job has come.
func (c *Client) Job(ctx context.Context, job string) (*api.Job, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{Job: job}))
	return res.GetJob(), err
}

// JobWithKey returns the job that the caller submitted with an idempotency key.
func (c *Client) JobWithKey(ctx context.Context, idempotencyKey string) (*api.Job, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{IdempotencyKey: idempotencyKey}))
	return res.GetJob(), err
}

// Spec returns what a job was asked to do, without the values of its environment.
// It returns nil for a retired job that has no record to be read.
func (c *Client) Spec(ctx context.Context, job string) (*model.JobSpec, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{Job: job, WithSpec: true}))
	return res.GetSpec(), err
}

// Counters returns a job's counters, by group and then by name.
func (c *Client) Counters(ctx context.Context, job string) ([]*api.Counter, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{Job: job}))
	return res.GetCounters(), err
}

// Wait waits for a job to end, and returns it. A job that failed or was killed
// is no error: see its State. If progress is not nil, it is shown the unfinished
// job about twice a second.
func (c *Client) Wait(ctx context.Context, job string, progress func(*api.Job)) (*api.Job, error) {
	for {
		res, err := await(ctx, c, getJob(&api.GetJobRequest{Job: job, HoldMs: holdMs}))
		if err != nil || res.Job.State.Finished() {
			return res.GetJob(), err
		}
		job = res.Job.Id // a bare number may come to mean another job
		if progress != nil {
			progress(res.Job)
		}
	}
}

// Kill ends a job and returns it. A job that has ended already stays as it is. A command
// job with an output goes on until it has published what had succeeded, and is Stopping
// meanwhile. To kill it again does no harm.
func (c *Client) Kill(ctx context.Context, job string) (*api.Job, error) {
	res, err := ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.KillJob, &api.KillJobRequest{Job: job}))
	return res.GetJob(), err
}

// Discard is like Kill, but ends the job at once. The results that it has not published are deleted.
func (c *Client) Discard(ctx context.Context, job string) (*api.Job, error) {
	res, err := ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.KillJob, &api.KillJobRequest{Job: job, Discard: true}))
	return res.GetJob(), err
}

// KillTask ends the task of a number for good. One that has ended stays as it is.
func (c *Client) KillTask(ctx context.Context, job string, task uint64) (*api.KillTaskResponse, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.KillTask, &api.KillTaskRequest{Job: job, Number: task}))
}

// KillAttempt ends one attempt, if it runs. Its task is treated as if it had been lost.
func (c *Client) KillAttempt(ctx context.Context, job string, task uint64, attempt uint32) (*api.KillTaskResponse, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.KillTask, &api.KillTaskRequest{Job: job, Number: task, Attempt: &attempt}))
}

// Explain says what a job's pending tasks wait for, and groups its failures by cause.
func (c *Client) Explain(ctx context.Context, job string) (*api.ExplainJobResponse, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.ExplainJob, &api.ExplainJobRequest{Job: job}))
}

// Update changes the controls of an unfinished job. Fields that are unset in change stay as
// they are.
func (c *Client) Update(ctx context.Context, job string, change *model.Controls) (*api.Job, error) {
	res, err := ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.UpdateJob, &api.UpdateJobRequest{Job: job, Change: change}))
	return res.GetJob(), err
}

func getJob(req *api.GetJobRequest) rpc[*api.GetJobResponse] {
	return bind(api.NewJobsClient, api.JobsClient.GetJob, req)
}
