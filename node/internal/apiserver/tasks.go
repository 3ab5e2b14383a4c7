package apiserver

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A page of tasks ends at whichever of these it reaches first, so that listing a
// huge job never costs the leader much at a time.
const (
	pageTasks   = 2000
	pageVisited = 20_000
	pageBytes   = 1 << 20
)

func (s jobsService) ListTasks(ctx context.Context, req *api.ListTasksRequest) (*api.ListTasksResponse, error) {
	view, job, err := s.watchJob(ctx, req.Job, req.HoldMs, func(view *fsm.View, job fsm.Job) bool {
		return !req.Follow || req.From >= job.Counts.Total() || view.Task(job, req.From).State.Finished()
	})
	if err != nil {
		return nil, err
	}

	total := job.Counts.Total()
	res := &api.ListTasksResponse{Job: describeJob(job), Next: min(req.From, total)}
	if len(req.States) > 0 && !req.Follow && !slices.ContainsFunc(req.States, func(s model.State) bool { return job.Counts.Of(s) > 0 }) {
		res.Next = total
	}
	end := res.Next + min(total-res.Next, pageVisited)
	for size := 0; res.Next < end && len(res.Tasks) < pageTasks && size < pageBytes; res.Next++ {
		task := view.Task(job, res.Next)
		if req.Follow && !task.State.Finished() {
			break
		}
		if len(req.States) > 0 && !slices.Contains(req.States, task.State) {
			continue
		}
		if !req.WithOutput {
			task = withoutOutput(task)
		}
		described := describeTask(view, job, res.Next, task)
		res.Tasks = append(res.Tasks, described)
		size += proto.Size(described)
	}
	return res, nil
}

func (s jobsService) GetTask(ctx context.Context, req *api.GetTaskRequest) (*api.GetTaskResponse, error) {
	view, job, err := s.watchJob(ctx, req.Job, req.HoldMs, func(view *fsm.View, job fsm.Job) bool {
		index, err := taskIndex(job, req.Number)
		return err != nil || view.Task(job, index).State != model.State_PENDING
	})
	if err != nil {
		return nil, err
	}
	index, err := taskIndex(job, req.Number)
	if err != nil {
		return nil, err
	}
	return &api.GetTaskResponse{Job: describeJob(job), Task: describeTask(view, job, index, view.Task(job, index))}, nil
}

func taskIndex(job fsm.Job, number uint64) (uint32, error) {
	index, ok := job.Spec.TaskIndex(number)
	if !ok {
		return 0, connect.Errorf(connect.CodeNotFound, "%s has no task %d; `drover job tasks %d` shows its tasks", job.ID(), number, job.ID().Number())
	}
	return index, nil
}

func describeTask(view *fsm.View, job fsm.Job, index uint32, task *model.Task) *api.Task {
	return &api.Task{Index: index, Number: job.Spec.TaskNumber(index), Item: view.Item(job, index), State: task.State, Attempts: task.Attempts}
}

func withoutOutput(task *model.Task) *model.Task {
	task = proto.CloneOf(task)
	for _, a := range task.Attempts {
		if a.Result != nil {
			a.Result.Stdout, a.Result.StderrTail = nil, nil
		}
	}
	return task
}
