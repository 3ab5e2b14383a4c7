package client

import (
	"context"
	"iter"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// If Follow asked again at once, it would cost the leader a call for every task that ends. So
// after a page of fewer than fullPage tasks, it waits batchDelayMs for more to end.
const (
	fullPage     = 200
	batchDelayMs = 100
)

// Task returns the task that users know by number, with its replicated output.
func (c *Client) Task(ctx context.Context, job string, number uint64) (*api.Task, error) {
	res, err := ask(ctx, c, getTask(&api.GetTaskRequest{Job: job, Number: number}))
	return res.GetTask(), err
}

// WaitAttempt waits until a task has ended, or has been given an attempt with
// the given number or a later one. The first attempt is number 0. If progress is
// not nil, it is shown the job meanwhile.
func (c *Client) WaitAttempt(ctx context.Context, job string, number uint64, attempt uint32, progress func(*api.Job)) (*api.Task, error) {
	for {
		res, err := await(ctx, c, getTask(&api.GetTaskRequest{Job: job, Number: number, HoldMs: holdMs}))
		if err != nil {
			return nil, err
		}
		begun := slices.ContainsFunc(res.Task.Attempts, func(a *model.Attempt) bool { return a.Number >= attempt })
		if begun || res.Task.State.Finished() {
			return res.Task, nil
		}
		job = res.Job.Id
		if progress != nil {
			progress(res.Job)
		}
		if res.Task.State != model.State_PENDING { // so the call was not held
			if err := c.pause(ctx, job, batchDelayMs); err != nil {
				return nil, err
			}
		}
	}
}

// Tasks yields a job's tasks in order, without their output: all of them, or
// those in one of the given states. An error ends the sequence.
func (c *Client) Tasks(ctx context.Context, job string, states ...model.State) iter.Seq2[*api.Task, error] {
	return c.tasks(ctx, job, states, false)
}

// TasksWithOutput yields all of a job's tasks in order, with their replicated output.
func (c *Client) TasksWithOutput(ctx context.Context, job string) iter.Seq2[*api.Task, error] {
	return c.tasks(ctx, job, nil, true)
}

// TaskPage returns one page of what Tasks yields, from the task at an index on. It has at
// most so many tasks, or with 0 as many as fit. With states a page may be empty though
// more follow: see its Next.
func (c *Client) TaskPage(ctx context.Context, job string, from, most uint32, states ...model.State) (*api.ListTasksResponse, error) {
	return ask(ctx, c, listTasks(&api.ListTasksRequest{Job: job, From: from, PageSize: most, States: states}))
}

func (c *Client) tasks(ctx context.Context, job string, states []model.State, withOutput bool) iter.Seq2[*api.Task, error] {
	return func(yield func(*api.Task, error) bool) {
		for job, from := job, uint32(0); ; {
			page, err := ask(ctx, c, listTasks(&api.ListTasksRequest{Job: job, From: from, States: states, WithOutput: withOutput}))
			if !yieldPage(yield, page.GetTasks(), err) || page.Next >= page.Job.Counts.Total() {
				return
			}
			job, from = page.Job.Id, page.Next
		}
	}
}

// Follow waits for a job to end, and returns it. Meanwhile it hands visit each
// task that succeeds or fails, once, in task order, with its replicated output.
// Visit is called at least about twice a second, with no tasks if none is due.
// If it returns an error, so does Follow.
func (c *Client) Follow(ctx context.Context, job string, visit func(*api.Job, []*api.Task) error) (*api.Job, error) {
	var from, visited uint32
	for {
		page, err := await(ctx, c, listTasks(&api.ListTasksRequest{Job: job, From: from, WithOutput: true, Follow: true, HoldMs: holdMs}))
		if err != nil {
			return nil, err
		}
		job, from = page.Job.Id, page.Next
		tasks := slices.DeleteFunc(page.Tasks, func(t *api.Task) bool { return t.State == model.State_KILLED })
		if err := visit(page.Job, tasks); err != nil {
			return nil, err
		}
		visited += uint32(len(tasks))

		counts, ended := page.Job.Counts, page.Job.State.Finished()
		switch {
		case ended && visited >= counts.GetSucceeded()+counts.GetFailed():
			return page.Job, nil // the rest were killed, and may be millions
		case from >= counts.Total():
			return c.Wait(ctx, job, nil)
		case !ended && len(tasks) > 0 && len(tasks) < fullPage:
			if err := c.pause(ctx, job, batchDelayMs); err != nil {
				return nil, err
			}
		}
	}
}

// pause waits for ms milliseconds, or until the job ends if that is sooner.
func (c *Client) pause(ctx context.Context, job string, ms uint32) error {
	_, err := await(ctx, c, getJob(&api.GetJobRequest{Job: job, HoldMs: ms}))
	return err
}

func getTask(req *api.GetTaskRequest) rpc[*api.GetTaskResponse] {
	return bind(api.NewJobsClient, api.JobsClient.GetTask, req)
}

func listTasks(req *api.ListTasksRequest) rpc[*api.ListTasksResponse] {
	return bind(api.NewJobsClient, api.JobsClient.ListTasks, req)
}
