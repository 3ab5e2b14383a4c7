package apiserver

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A retryChain finds the attempts of inherited tasks. A job made by `drover job retry` does not
// rerun the tasks that had succeeded, so their attempts are in the job that it retries, or
// further back if that was a retry too.
//
// jobs[0] is the job that was asked for, and each later entry is the job that the one before
// retries. They are opened as they are needed.
type retryChain struct {
	*Server
	jobs []job
	// missing is why the next job in the chain cannot be opened.
	missing error
}

func (s *Server) retryChainOf(j job) *retryChain { return &retryChain{Server: s, jobs: []job{j}} }

// origin returns the job in which a task of jobs[0] ran, and the task as that job has it. If
// that job's record is gone, origin sets c.missing and returns the oldest job that remains.
func (c *retryChain) origin(ctx context.Context, index uint32, task *model.Task) (job, *model.Task, error) {
	for i := 0; ; i++ {
		of := model.JobID(c.jobs[i].spec.Retry.GetOf())
		if of == 0 || task.State != model.State_SUCCEEDED || len(task.Attempts) > 0 {
			return c.jobs[i], task, nil
		}
		if i+1 == len(c.jobs) && c.missing == nil {
			earlier, err := c.findJob(c.jobs[0].view, of)
			if err == nil {
				earlier, err = c.openRecord(ctx, earlier)
			}
			if err == nil {
				c.jobs = append(c.jobs, earlier)
			} else if c.missing = err; connect.CodeOf(err) != connect.CodeNotFound {
				return job{}, nil, err
			}
		}
		if i+1 == len(c.jobs) {
			return c.jobs[i], task, nil
		}
		var err error
		if task, err = c.jobs[i+1].task(index); connect.CodeOf(err) == connect.CodeNotFound {
			return job{}, nil, connect.Errorf(connect.CodeNotFound, "task %s of %s is inherited, but %s",
				c.jobs[0].spec.TaskName(index), c.jobs[0].ID(), c.jobs[i+1].reducedMessage())
		} else if err != nil {
			return job{}, nil, err
		}
	}
}

// describe returns a task of jobs[0] for the API, with the attempts that it inherited.
func (c *retryChain) describe(ctx context.Context, index uint32, task *model.Task, withOutput bool) (*api.Task, error) {
	origin, task, err := c.origin(ctx, index, task)
	if err != nil {
		return nil, err
	}
	if !withOutput {
		task = withoutOutput(task)
	}
	described, err := describeTask(c.jobs[0], index, task)
	if task.State == model.State_SUCCEEDED && len(task.Attempts) == 0 {
		described.InheritedFrom = model.JobID(origin.spec.Retry.GetOf()).String()
	} else if origin.Id != c.jobs[0].Id {
		described.InheritedFrom = origin.ID().String()
	}
	return described, err
}
