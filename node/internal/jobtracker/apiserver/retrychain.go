package apiserver

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A lineage is a job, and those of its forebears by retry that have been opened.
type lineage struct {
	*Server
	jobs []job
	// lost is why the next cannot be opened.
	lost error
}

func (s *Server) lineageOf(j job) *lineage { return &lineage{Server: s, jobs: []job{j}} }

// origin returns the job in which a task of the first had its attempts, and the task as it is there.
// If that job is gone, so that l.lost is set, it returns the oldest that is left.
func (l *lineage) origin(ctx context.Context, index uint32, task *model.Task) (job, *model.Task, error) {
	for i := 0; ; i++ {
		of := model.JobID(l.jobs[i].spec.Retry.GetOf())
		if of == 0 || task.State != model.State_SUCCEEDED || len(task.Attempts) > 0 {
			return l.jobs[i], task, nil
		}
		if i+1 == len(l.jobs) && l.lost == nil {
			earlier, err := l.findJob(l.jobs[0].view, of)
			if err == nil {
				earlier, err = l.openRecord(ctx, earlier)
			}
			if err == nil {
				l.jobs = append(l.jobs, earlier)
			} else if l.lost = err; connect.CodeOf(err) != connect.CodeNotFound {
				return job{}, nil, err
			}
		}
		if i+1 == len(l.jobs) {
			return l.jobs[i], task, nil
		}
		var err error
		if task, err = l.jobs[i+1].task(index); connect.CodeOf(err) == connect.CodeNotFound {
			return job{}, nil, connect.Errorf(connect.CodeNotFound, "task %s of %s is inherited, but %s",
				l.jobs[0].spec.TaskName(index), l.jobs[0].ID(), l.jobs[i+1].reducedMessage())
		} else if err != nil {
			return job{}, nil, err
		}
	}
}

// describe returns a task of the first job, with the attempts that it has inherited.
func (l *lineage) describe(ctx context.Context, index uint32, task *model.Task, withOutput bool) (*api.Task, error) {
	origin, task, err := l.origin(ctx, index, task)
	if err != nil {
		return nil, err
	}
	if !withOutput {
		task = withoutOutput(task)
	}
	described, err := describeTask(l.jobs[0], index, task)
	if task.State == model.State_SUCCEEDED && len(task.Attempts) == 0 {
		described.InheritedFrom = model.JobID(origin.spec.Retry.GetOf()).String()
	} else if origin.Id != l.jobs[0].Id {
		described.InheritedFrom = origin.ID().String()
	}
	return described, err
}
