package apiserver

import (
	"context"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func (s jobsService) KillJob(ctx context.Context, req *api.KillJobRequest) (*api.KillJobResponse, error) {
	j, err := s.watchJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	kill := &model.KillJob{Job: j.Id, Reason: "killed by " + callerIn(ctx).Name}
	if j, err = s.kill(ctx, j, j.ID().String(), &model.Command{Kind: &model.Command_KillJob{KillJob: kill}}); err != nil {
		return nil, err
	}
	return &api.KillJobResponse{Job: j.describe()}, nil
}

func (s jobsService) KillTask(ctx context.Context, req *api.KillTaskRequest) (*api.KillTaskResponse, error) {
	j, err := s.watchWholeJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	index, task, err := j.taskByNumber(req.Number)
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("task %s of %s", j.spec.TaskName(index), j.ID())
	if req.Attempt != nil {
		if task.Attempt(*req.Attempt) == nil {
			return nil, connect.Errorf(connect.CodeNotFound, "%s has no attempt %d; `drover job tasks %d --json` shows them", what, *req.Attempt, j.ID().Number())
		}
		what = fmt.Sprintf("attempt %d of %s", *req.Attempt, what)
	}

	kill := &model.KillTask{Job: j.Id, Task: index, Attempt: req.Attempt, By: callerIn(ctx).Name}
	if j, err = s.kill(ctx, j, what, &model.Command{Kind: &model.Command_KillTask{KillTask: kill}}); err != nil {
		return nil, err
	}
	if j, err = s.openRecord(ctx, j); err != nil {
		return nil, err
	}
	if task, err = j.task(index); err != nil {
		return nil, err
	}
	described, err := s.retryChainOf(j).describe(ctx, index, task, false)
	return &api.KillTaskResponse{Job: j.describe(), Task: described}, err
}

// kill commits a command that ends a job or a part of it, and returns the job as it then is.
func (s *Server) kill(ctx context.Context, j job, what string, command *model.Command) (job, error) {
	if err := requireOwner(ctx, j, "kill it"); err != nil || j.State.Finished() {
		return j, err
	}
	outcome, err := s.propose(ctx, command)
	if err == nil && len(outcome.Events) > 0 && callerIn(ctx).Name != j.User {
		err = s.announce(ctx, &model.Announce{Kind: model.Notice_OTHERS_JOB_KILLED, Subject: what, Reason: "it belongs to " + j.User})
	}
	if err != nil {
		return j, err
	}
	return s.findJob(s.FSM.View(), j.ID())
}
