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
	kill := &model.KillJob{Job: j.Id, Reason: "killed by " + callerIn(ctx).Name, Discard: req.Discard}
	commit := func() (bool, error) {
		return s.commitKill(ctx, &model.Command{Kind: &model.Command_KillJob{KillJob: kill}})
	}
	if j.view.Format() < 2 {
		commit = func() (bool, error) { return s.killInFormat1(ctx, kill) }
	}
	if j, err = s.kill(ctx, j, j.ID().String(), commit); err != nil {
		return nil, err
	}
	return &api.KillJobResponse{Job: j.describe()}, nil
}

// killInFormat1 is commitKill for a format that has no discard, and in which any kill of a job that is
// publishing its results discards them.
func (s *Server) killInFormat1(ctx context.Context, kill *model.KillJob) (changed bool, err error) {
	s.killing.Lock()
	defer s.killing.Unlock()
	command := &model.Command{Kind: &model.Command_KillJob{KillJob: &model.KillJob{Job: kill.Job, Reason: kill.Reason}}}
	j, ok := s.FSM.View().Job(model.JobID(kill.Job))
	if !ok || !kill.Discard && j.Maps == nil && j.Counts.Succeeded > 0 && j.Counts.Finished() == j.Counts.Total() {
		return false, nil
	}
	if changed, err = s.commitKill(ctx, command); err != nil || !kill.Discard {
		return changed, err
	}
	// This one has no request id, which would make it a repeat of the first.
	outcome, err := s.Leader.Propose(ctx, &model.Command{Kind: command.Kind})
	return changed || len(outcome.Events) > 0, err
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
	commit := func() (bool, error) {
		changed, err := s.commitKill(ctx, &model.Command{Kind: &model.Command_KillTask{KillTask: kill}})
		// An attempt that has a grace of its own is only told to end, which causes no event yet.
		id := model.AttemptID{Task: model.TaskID{Job: j.ID(), Index: index}, Number: req.GetAttempt()}
		return changed || req.Attempt != nil && j.view.Running(id).GetEnding() == nil && s.FSM.View().Running(id).GetEnding() != nil, err
	}
	if j, err = s.kill(ctx, j, what, commit); err != nil {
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

// commitKill commits a command that ends a job or a part of it, and reports whether that ended anything.
func (s *Server) commitKill(ctx context.Context, command *model.Command) (changed bool, err error) {
	outcome, err := s.propose(ctx, command)
	return len(outcome.Events) > 0, err
}

// kill calls commit if the caller may kill the job and it has not ended. It returns the job as it then is.
func (s *Server) kill(ctx context.Context, j job, what string, commit func() (changed bool, err error)) (job, error) {
	if err := requireOwner(ctx, j, "kill it"); err != nil || j.State.Finished() {
		return j, err
	}
	changed, err := commit()
	if err != nil {
		return j, err
	}
	after, err := s.findJob(s.FSM.View(), j.ID())
	if err == nil && (changed || after.Verdict != j.Verdict) && callerIn(ctx).Name != j.User {
		err = s.announce(ctx, &model.Announce{Kind: model.Notice_OTHERS_JOB_KILLED, Subject: what, Reason: "it belongs to " + j.User})
	}
	return after, err
}
