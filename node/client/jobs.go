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
	res, err := c.UpdateJob(ctx, job, change)
	return res.GetJob(), err
}

// UpdateJob is Update, and also says how many running attempts cannot be given a new time limit.
func (c *Client) UpdateJob(ctx context.Context, job string, change *model.Controls) (*api.UpdateJobResponse, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.UpdateJob, &api.UpdateJobRequest{Job: job, Change: change}))
}

// Signal sends a signal, such as USR1, to the running attempts of the task with a number, or with nil of all tasks.
func (c *Client) Signal(ctx context.Context, job string, task *uint64, signal string) (*api.InstructedAttempts, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.SignalJob, &api.SignalJobRequest{Job: job, Number: task, Signal: signal}))
}

// Requeue ends the running attempts of the task with a number, or with nil of all tasks. Each task starts anew once
// its processes have gone, and uses no retry.
func (c *Client) Requeue(ctx context.Context, job string, task *uint64) (*api.InstructedAttempts, error) {
	return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.RequeueJob, &api.RequeueJobRequest{Job: job, Number: task}))
}

// Related returns the jobs that a job follows, those that follow it, and its retries. It returns nil if the leader
// is too old to tell.
func (c *Client) Related(ctx context.Context, job string) (*api.RelatedJobs, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{Job: job, WithRelated: true}))
	return res.GetRelated(), err
}

// Downstream returns the jobs that a job's failure has ended, or would end. It returns nil if the leader is too old
// to tell.
func (c *Client) Downstream(ctx context.Context, job string) (*api.Downstream, error) {
	res, err := ask(ctx, c, getJob(&api.GetJobRequest{Job: job, WithDownstream: true}))
	return res.GetDownstream(), err
}

// PlanRetry lists the retries that mend a pipeline from a job on. Package launch carries them out. The key may be "".
func (c *Client) PlanRetry(ctx context.Context, job, idempotencyKey string) ([]*api.RetryStep, error) {
	req := &api.PlanRetryRequest{Job: job, IdempotencyKey: idempotencyKey}
	res, err := askWithin(ctx, c, c.timeout, c.timeout/3, bind(api.NewJobsClient, api.JobsClient.PlanRetry, req))
	return res.GetSteps(), err
}

func getJob(req *api.GetJobRequest) rpc[*api.GetJobResponse] {
	return bind(api.NewJobsClient, api.JobsClient.GetJob, req)
}
