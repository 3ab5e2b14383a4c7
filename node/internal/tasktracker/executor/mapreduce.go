package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/shuffle"
	"github.com/drover/drover/node/internal/mapreduce/worker"
)

// fetchShare is the part of a reduce's progress that fetching stands for, as in Hadoop.
const fetchShare = 1.0 / 3

func (a *attempt) runMap(ctx context.Context) *model.Result {
	request := &worker.Request{Item: a.assignment.GetItem()}
	if a.job.spec.MapReduce.Reduces == 0 {
		result, _ := a.runWorker(ctx, request, 0)
		return result
	}

	sorted, err := a.shuffle.Store.Create(a.id, a.user.Credential)
	if err != nil {
		return a.blameTracker(model.Result_RETURNED, err)
	}
	request.Sorted = sorted.Path()
	result, _ := a.runWorker(ctx, request, 0)
	if result.Outcome == model.Result_SUCCEEDED {
		a.job.addCleanup(sorted.Remove)
	} else {
		sorted.Remove()
	}
	return result
}

func (a *attempt) runReduce(ctx context.Context) *model.Result {
	began := time.Now()
	maps, _, failure := a.winners(ctx, a.job.spec.Maps())
	if failure != nil {
		return failure
	}
	defer a.setProgress(nil)
	_, partition := a.job.spec.Role(a.id.Task.Index)
	input, err := a.shuffle.Fetch(ctx, a.user.Credential, maps, partition, func(done float32) {
		a.setProgress(&model.Progress{Done: done * fetchShare, Status: "fetching its input"})
	})
	switch unfetched, ok := errors.AsType[*shuffle.UnfetchedError](err); {
	case err == nil:
		defer input.Remove()
	case ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case ok:
		return fetchFailed(unfetched.Maps, err.Error())
	default:
		// It is not handed back, since a partition may be too large for every tracker.
		return a.blameTracker(model.Result_LOST, fmt.Errorf("cannot store a reduce's input: %w", err))
	}

	result, why := a.runWorker(ctx, &worker.Request{Runs: input.Runs}, fetchShare)
	if why != nil && why.BadRun != nil && *why.BadRun >= 0 && *why.BadRun < len(maps) {
		bad := maps[*why.BadRun]
		return fetchFailed([]*model.AttemptRef{bad.Attempt},
			fmt.Sprintf("the output of %s from tracker %s is damaged: %s", a.job.spec.TaskName(bad.Attempt.Task), bad.Tracker, why.Cause))
	}
	if result.StartedMs != 0 {
		result.StartedMs, result.DurationUs = began.UnixMilli(), time.Since(began).Microseconds()
	}
	return result
}

// fetchFailed returns the result of a reduce that could not read the output of some maps. The
// reduce uses no retry, and the leader runs those maps again.
func fetchFailed(maps []*model.AttemptRef, cause string) *model.Result {
	result := ended(model.Result_STOPPED, cause)
	result.Unfetched = maps
	return result
}

// publish moves the files of the successful attempts into the job's output folder.
func (a *attempt) publish(ctx context.Context) *model.Result {
	winners, complete, failure := a.winners(ctx, a.id.Task.Index)
	if failure != nil {
		return failure
	}
	request := &worker.Request{Complete: complete}
	for _, winner := range winners {
		request.Winners = append(request.Winners, winner.Attempt.ID())
	}
	result, _ := a.runWorker(ctx, request, 0)
	return result
}

// winners returns the successful attempt of each task whose index is below tasks. complete says
// whether the job will succeed. If the list cannot be had, failure is this attempt's result.
func (a *attempt) winners(ctx context.Context, tasks uint32) (all []*api.Winner, complete bool, failure *model.Result) {
	complete = true
	for from := uint32(0); from < tasks; {
		page, err := a.config.ListWinners(ctx, &api.ListWinnersRequest{Job: uint64(a.job.id), From: from, To: tasks})
		switch {
		case ctx.Err() != nil:
			return nil, false, ended(model.Result_RETURNED, notStarted)
		case err != nil:
			return nil, false, ended(model.Result_LOST, "cannot ask the leader where its input is: "+err.Error())
		case page.Unsettled:
			return nil, false, ended(model.Result_RETURNED, "a map has to run again")
		}
		all, from, complete = append(all, page.Winners...), page.Next, complete && page.Complete
	}
	return all, complete, nil
}
