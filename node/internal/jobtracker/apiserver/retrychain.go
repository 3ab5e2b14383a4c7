package apiserver

import (
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/history"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// A retryChain finds the attempts of a job's tasks during one call. A job made by `drover job retry` does
// not rerun the tasks that had succeeded, so their attempts ran in an earlier job.
type retryChain struct {
	*Server
	job         job
	inheritance *history.Inheritance
	origins     map[uint64]job
	// missing is set if the attempts of the last task that origin was asked for are gone.
	missing error
}

func (s *Server) retryChainOf(j job) *retryChain {
	return &retryChain{Server: s, job: j, inheritance: s.History.Inheritance(j.view, j.ID(), j.spec), origins: map[uint64]job{}}
}

// origin returns the job in which a task ran, and the task with its attempts. An earlier job may be gone,
// so only its id is its own. The rest is the retry's, which has the same user, tasks and OutputDir.
func (c *retryChain) origin(ctx context.Context, index uint32, task *model.Task) (job, *model.Task, error) {
	c.missing = nil
	if c.job.spec.Retry.GetOf() != 0 && task.State == model.State_SUCCEEDED && len(task.Attempts) == 0 {
		var err error
		if task, err = c.inheritance.Task(ctx, index); err != nil {
			return job{}, nil, c.explain(ctx, index, err)
		} else if len(task.Attempts) == 0 {
			c.missing = connect.Errorf(connect.CodeDataLoss, "task %s succeeded in %s, of which no record is left",
				c.job.spec.TaskName(index), model.JobID(task.InheritedFrom))
		}
	}
	if task.InheritedFrom == 0 {
		return c.job, task, nil
	}
	earlier, ok := c.origins[task.InheritedFrom]
	if !ok {
		earlier = c.job
		earlier.Job = proto.CloneOf(c.job.Job)
		earlier.Id = task.InheritedFrom
		c.origins[earlier.Id] = earlier
	}
	return earlier, task, nil
}

// explain turns the failure to find an inherited task into an API error.
func (c *retryChain) explain(ctx context.Context, index uint32, err error) error {
	source, ok := errors.AsType[*history.SourceError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, history.ErrBehind):
		return cmp.Or(c.checkCatalog(c.job.view), error(connect.NewError(connect.CodeUnavailable, errorText(err))))
	case !errors.Is(err, record.ErrReduced):
		return connect.NewError(connect.CodeDataLoss, "the leader "+errorText(err))
	}
	reduced, err := c.findJob(c.job.view, source.Job)
	if err == nil {
		reduced, err = c.openRecord(ctx, reduced)
	}
	if err != nil {
		return err
	}
	return connect.Errorf(connect.CodeNotFound, "task %s of %s is inherited, but %s", c.job.spec.TaskName(index), c.job.ID(), reduced.reducedMessage())
}

// describe returns a task for the API, with the attempts that it inherited.
func (c *retryChain) describe(ctx context.Context, index uint32, task *model.Task, withOutput bool) (*api.Task, error) {
	origin, task, err := c.origin(ctx, index, task)
	if err != nil {
		return nil, err
	}
	if !withOutput {
		task = withoutOutput(task)
	}
	described, err := describeTask(c.job, index, task)
	if origin.Id != c.job.Id {
		described.InheritedFrom = origin.ID().String()
	}
	return described, err
}
