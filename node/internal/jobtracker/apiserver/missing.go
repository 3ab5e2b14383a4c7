package apiserver

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// measureBatch is how many streams a tracker is asked about in one call.
const measureBatch = 2000

// A wantedStream is part of a task's result that the state does not hold.
type wantedStream struct {
	attempt model.AttemptID
	stream  model.Stream
	size    uint64
}

// A resultSearch looks for the results of one job's tasks.
type resultSearch struct {
	*Server
	dir       string
	byTracker map[string][]wantedStream // those that have yet to be looked for
	stored    map[model.JobID]func(model.AttemptID, model.Stream) uint64
	// unreachable are not asked again.
	unreachable map[string]bool
	missing     []uint32
}

// mayLoseResults reports whether a job has results that are neither in its record nor in an output folder.
func (j job) mayLoseResults() bool {
	return j.State.Finished() && j.Maps == nil && (j.Tally.GetSpooled() > 0 || len(j.Ancestors) > 0)
}

// missingResults returns, in order, the indexes of the tasks that have succeeded and whose stdout or files
// cannot be read whole. The job must have its spec.
func (s *Server) missingResults(ctx context.Context, j job) ([]uint32, error) {
	if !j.mayLoseResults() || j.spec.Output != nil || j.reduction() != nil {
		return nil, nil
	}
	search := &resultSearch{
		Server: s, dir: j.OutputDir, byTracker: map[string][]wantedStream{}, unreachable: map[string]bool{},
		stored: map[model.JobID]func(model.AttemptID, model.Stream) uint64{},
	}
	succeeded, err := j.successes()
	chain := s.retryChainOf(j)
	for index := uint32(0); index < j.Counts.Total() && err == nil; index++ {
		if succeeded[index/8]>>(index%8)&1 == 1 {
			err = search.add(ctx, chain, index)
		}
	}
	for tracker := range search.byTracker {
		if err == nil {
			err = search.lookFor(ctx, tracker)
		}
	}
	slices.Sort(search.missing)
	return slices.Compact(search.missing), err
}

func (r *resultSearch) add(ctx context.Context, chain *retryChain, index uint32) error {
	task, err := chain.job.task(index)
	if err != nil {
		return err
	}
	origin, task, err := chain.origin(ctx, index, task)
	if err != nil {
		return err
	}
	last := task.Last()
	if last == nil { // it is inherited from a job of which no record is left
		r.missing = append(r.missing, index)
		return nil
	}
	id := model.AttemptID{Task: model.TaskID{Job: origin.ID(), Index: index}, Number: last.Number}
	for _, stream := range []model.Stream{model.Stream_STDOUT, model.Stream_FILES} {
		if held, size := last.Result.Tail(stream); uint64(len(held)) < size {
			r.byTracker[last.Tracker] = append(r.byTracker[last.Tracker], wantedStream{id, stream, size})
		}
	}
	if len(r.byTracker[last.Tracker]) >= measureBatch {
		return r.lookFor(ctx, last.Tracker)
	}
	return nil
}

// lookFor settles the wanted streams of the attempts that ran on one tracker.
func (r *resultSearch) lookFor(ctx context.Context, tracker string) error {
	wanted, err := r.notInStore(ctx, r.byTracker[tracker])
	if r.byTracker[tracker] = nil; err != nil || len(wanted) == 0 {
		return err
	}
	holders, err := r.Leader.Holders(ctx, tracker)
	if err != nil {
		return err
	}
	for _, holder := range holders.Trackers {
		if len(wanted) > 0 && !r.unreachable[holder.Name] {
			wanted = r.notOn(ctx, holder, tracker, wanted)
		}
	}
	if len(wanted) > 0 && !holders.Complete {
		return errHoldersUnknown
	}
	for _, w := range wanted {
		r.missing = append(r.missing, w.attempt.Task.Index)
	}
	return ctx.Err()
}

func (r *resultSearch) notOn(ctx context.Context, holder *model.Tracker, origin string, wanted []wantedStream) (rest []wantedStream) {
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	if holder.NewestFormat() < 2 {
		return nil // it cannot be asked, and is taken to have them
	}
	req := &api.SpoolPieces{Origin: origin}
	for _, w := range wanted {
		req.Pieces = append(req.Pieces, &api.SpoolPiece{Attempt: w.attempt.Ref(), Stream: w.stream})
	}
	res, err := r.spoolOf(holder).Measure(ctx, req)
	if r.unreachable[holder.Name] = err != nil || len(res.Sizes) != len(wanted); r.unreachable[holder.Name] {
		return wanted
	}
	for i, w := range wanted {
		if res.Sizes[i] < w.size {
			rest = append(rest, w)
		}
	}
	return rest
}

func (r *resultSearch) notInStore(ctx context.Context, wanted []wantedStream) (rest []wantedStream, err error) {
	if r.dir == "" {
		return wanted, nil
	}
	for _, w := range wanted {
		job := w.attempt.Task.Job
		if r.stored[job] == nil {
			if r.stored[job], err = r.outputs.Sizes(ctx, r.dir, job); err != nil {
				return nil, connect.Errorf(connect.CodeUnavailable, "jobtracker %s cannot read from output.dir: %s", r.Name, errorText(err))
			}
		}
		if r.stored[job](w.attempt, w.stream) < w.size {
			rest = append(rest, w)
		}
	}
	return rest, nil
}
