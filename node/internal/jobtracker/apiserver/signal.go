package apiserver

import (
	"context"
	"iter"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func (s jobsService) SignalJob(ctx context.Context, req *api.SignalJobRequest) (*api.InstructedAttempts, error) {
	name, err := model.ParseSignal(req.Signal)
	if err != nil {
		return nil, invalid(err)
	}
	return s.instruct(ctx, req.Job, req.Number, "signal it", func(job uint64, task *uint32) *model.Command {
		return &model.Command{Kind: &model.Command_SignalJob{SignalJob: &model.SignalJob{Job: job, Task: task, Signal: name, By: callerIn(ctx).Name}}}
	})
}

func (s jobsService) RequeueJob(ctx context.Context, req *api.RequeueJobRequest) (*api.InstructedAttempts, error) {
	return s.instruct(ctx, req.Job, req.Number, "requeue it", func(job uint64, task *uint32) *model.Command {
		return &model.Command{Kind: &model.Command_RequeueJob{RequeueJob: &model.RequeueJob{Job: job, Task: task, By: callerIn(ctx).Name}}}
	})
}

// instruct commits a command for the running attempts of a job, or of the task with a number. action is as for
// requireOwner.
func (s *Server) instruct(ctx context.Context, name string, number *uint64, action string, command func(job uint64, task *uint32) *model.Command) (*api.InstructedAttempts, error) {
	j, err := s.watchJob(ctx, name, 0, nil)
	if err != nil {
		return nil, err
	} else if err := requireOwner(ctx, j, action); err != nil {
		return nil, err
	}
	var task *uint32
	if number != nil && j.source == inMemory { // the state refuses any other job, since it has ended
		index, _, err := j.taskByNumber(*number)
		if err != nil {
			return nil, err
		}
		task = &index
	}
	outcome, err := s.propose(ctx, command(j.Id, task))
	if err != nil {
		return nil, err
	}
	res := &api.InstructedAttempts{Job: j.describe()}
	for _, e := range outcome.Events {
		if e.Kind == model.Notice_JOB_SIGNALLED || e.Kind == model.Notice_JOB_REQUEUED {
			res.Attempts = uint32(e.Count)
			return res, nil
		}
	}
	// The call is a repeat, and took effect the first time. The job's latest such notice is most likely that one's.
	if j, err = s.findJob(s.FSM.View(), j.ID()); err == nil && j.source == inMemory {
		for _, n := range j.notices(0) {
			if n.Kind == model.Notice_JOB_SIGNALLED || n.Kind == model.Notice_JOB_REQUEUED {
				res.Attempts = uint32(n.Count)
			}
		}
	}
	return res, nil
}

// runningAttempts leaves out those of the task that publishes the job's output.
func (j job) runningAttempts() iter.Seq[model.AttemptID] {
	return func(yield func(model.AttemptID) bool) {
		for id := range j.view.AttemptsFrom(j.ID()) {
			if id.Task.Job != j.ID() || id.Task.Index >= j.Counts.Total() || !yield(id) {
				return
			}
		}
	}
}
