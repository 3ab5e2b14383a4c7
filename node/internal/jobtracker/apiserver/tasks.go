package apiserver

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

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
	j, err := s.watchWholeJob(ctx, req.Job, req.HoldMs, func(j job) bool {
		return !req.Follow || req.From >= j.Counts.Total() || j.view.Task(j.live(), req.From).State.Finished()
	})
	if err != nil {
		return nil, err
	}
	if err := requireOwner(ctx, j, readItsOutput); req.WithOutput && err != nil {
		return nil, err
	}
	if err := j.checkListable(req); err != nil {
		return nil, err
	}

	if listsRunning := !req.Follow && (len(req.States) == 0 || slices.Contains(req.States, model.State_RUNNING)); listsRunning || j.Maps != nil {
		if j, err = s.withProgress(ctx, j); err != nil {
			return nil, err
		}
	}
	owned, chain := requireOwner(ctx, j, readItsOutput) == nil, s.retryChainOf(j)

	total := j.Counts.Total()
	res := &api.ListTasksResponse{Job: j.describe(), Next: min(req.From, total)}
	if len(req.States) > 0 && !req.Follow && !slices.ContainsFunc(req.States, func(s model.State) bool { return j.Counts.Of(s) > 0 }) {
		res.Next = total
	}
	end, wanted := res.Next+min(total-res.Next, pageVisited), int(min(cmp.Or(req.PageSize, pageTasks), pageTasks))
	for size := 0; res.Next < end && len(res.Tasks) < wanted && size < pageBytes; res.Next++ {
		task, err := j.task(res.Next)
		if j.reduction() != nil && connect.CodeOf(err) == connect.CodeNotFound {
			// A reduced record keeps only the first failed tasks. Skip a task that is known not to
			// have failed. Past the kept ones, end the page, so that the request for the next page
			// gets the error.
			if j.checkListable(req) == nil && res.Next < j.reduction().FailedBelow {
				continue
			} else if len(res.Tasks) > 0 {
				break
			}
		}
		if err != nil {
			return nil, err
		}
		if req.Follow && !task.State.Finished() {
			break
		}
		if len(req.States) > 0 && !slices.Contains(req.States, task.State) {
			continue
		}
		described, err := chain.describe(ctx, res.Next, task, req.WithOutput)
		if err != nil {
			return nil, err
		}
		if !owned {
			hideStatus(described)
		}
		res.Tasks = append(res.Tasks, described)
		size += proto.Size(described)
	}
	return res, nil
}

func (s jobsService) GetTask(ctx context.Context, req *api.GetTaskRequest) (*api.GetTaskResponse, error) {
	j, err := s.watchWholeJob(ctx, req.Job, req.HoldMs, func(j job) bool {
		_, task, err := j.taskByNumber(req.Number)
		return err != nil || task.State != model.State_PENDING
	})
	if err != nil {
		return nil, err
	}
	if err := requireOwner(ctx, j, readItsOutput); err != nil {
		return nil, err
	}
	if j, err = s.withProgress(ctx, j); err != nil {
		return nil, err
	}
	index, task, err := j.taskByNumber(req.Number)
	if err != nil {
		return nil, err
	}
	described, err := s.retryChainOf(j).describe(ctx, index, task, true)
	return &api.GetTaskResponse{Job: j.describe(), Task: described}, err
}

func (j job) taskByNumber(number uint64) (index uint32, task *model.Task, err error) {
	index, ok := j.spec.TaskIndex(number)
	if !ok {
		return 0, nil, connect.Errorf(connect.CodeNotFound, "%s has no task %d; `drover job tasks %d` shows its tasks", j.ID(), number, j.ID().Number())
	}
	task, err = j.task(index)
	return index, task, err
}

func describeTask(j job, index uint32, task *model.Task) (*api.Task, error) {
	item, err := j.item(index)
	live := j.progress[index]
	return &api.Task{
		Index: index, Number: j.spec.TaskNumber(index), Name: j.spec.TaskName(index), Item: j.spec.Text(item), Cells: j.spec.Cells(item),
		State: task.State, Attempts: task.Attempts, Done: live.GetDone(), Status: cmp.Or(live.GetStatus(), task.Last().GetResult().GetStatus()),
		SkippedFor: jobNames(j.SkippedFor(task)), Usage: j.usage[index],
	}, err
}

// hideStatus clears a task's status lines, for a caller who may not read its stderr, where they
// came from. It changes the attempts, so they must be copies.
func hideStatus(task *api.Task) {
	task.Status = ""
	for _, a := range task.Attempts {
		if a.Result != nil {
			a.Result.Status = ""
		}
	}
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
