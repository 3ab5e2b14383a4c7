package apiserver

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

const (
	// spoolPoll is how often a long poll asks a running attempt's tracker for more output.
	spoolPoll    = 50 * time.Millisecond
	spoolTimeout = 10 * time.Second

	readItsOutput = "read its output and logs"
)

func (s jobsService) ReadOutput(ctx context.Context, req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	for deadline := time.Now().Add(holdOf(req.HoldMs)); ; {
		j, err := s.watchWholeJob(ctx, req.Job, 0, nil)
		if err != nil {
			return nil, err
		}
		if err := requireOwner(ctx, j, readItsOutput); err != nil {
			return nil, err
		}
		_, changed := s.FSM.Watch(j.ID())
		res, err := s.readOutput(ctx, j, req)
		if err != nil || res.Eof || len(res.Data) > 0 || time.Now().After(deadline) {
			return res, err
		}
		if j.Counts.Total() > 1 {
			changed = nil // most of its changes are to other tasks
		}
		select {
		case <-changed:
		case <-time.After(spoolPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// readOutput reads an attempt's output from the replicated state if that holds the wanted
// bytes, and otherwise from the tracker that ran the attempt.
func (s *Server) readOutput(ctx context.Context, j job, req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	index, task, err := j.taskByNumber(req.Number)
	if err != nil {
		return nil, err
	}
	chain := s.retryChainOf(j)
	if j, task, err = chain.origin(ctx, index, task); err != nil {
		return nil, err
	} else if chain.missing != nil {
		return nil, chain.missing
	}
	attempt := task.Attempt(req.Attempt)
	if attempt == nil {
		return nil, connect.Errorf(connect.CodeNotFound, "task %s of %s has no attempt %d", j.spec.TaskName(index), j.ID(), req.Attempt)
	}
	tail, size, sized := replicatedTail(attempt.Result, req.Stream)
	tailStart := size - min(size, uint64(len(tail)))
	if sized && req.Offset >= tailStart {
		return &api.ReadOutputResponse{Data: tail[min(req.Offset-tailStart, uint64(len(tail))):], Offset: req.Offset, Eof: true}, nil
	}

	ref := &model.AttemptRef{Job: j.Id, Task: index, Number: req.Attempt}
	piece, err := s.readSpool(ctx, j.view, attempt.Tracker, &api.ReadSpoolRequest{Attempt: ref, Stream: req.Stream, Offset: req.Offset})
	if err == nil && sized && len(piece.Data) == 0 {
		err = fmt.Errorf("tracker %s no longer has it: it was past output.retain or output.max-bytes, or its --data is new", attempt.Tracker)
	}
	// An attempt that may be reclaimed may yet print more, so a reader that follows it must keep waiting.
	mayGoOn := attempt.Result == nil || task.Reclaimable(attempt.Number)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && (!mayGoOn || req.HoldMs == 0):
		return nil, connect.NewError(connect.CodeDataLoss, err.Error())
	case len(piece.GetData()) == 0:
		return &api.ReadOutputResponse{Offset: req.Offset, Eof: !mayGoOn}, nil
	default:
		return &api.ReadOutputResponse{Data: piece.Data, Offset: piece.Offset, Eof: sized && piece.Offset+uint64(len(piece.Data)) >= size}, nil
	}
}

// replicatedTail returns the end of a stream as the state holds it, and the stream's total
// size. For a running or lost attempt the size is unknown, and sized is false.
func replicatedTail(r *model.Result, stream model.Stream) (tail []byte, size uint64, sized bool) {
	if !r.RanToEnd() {
		return nil, 0, false
	}
	tail, size = r.Tail(stream)
	return tail, size, true
}

func (s *Server) readSpool(ctx context.Context, view *fsm.View, name string, req *api.ReadSpoolRequest) (*api.ReadSpoolResponse, error) {
	tracker := view.Tracker(name)
	if tracker == nil {
		return nil, fmt.Errorf("it is on tracker %s, which is gone; start that tracker again with the same --name and --data", name)
	}
	ctx, cancel := context.WithTimeout(ctx, spoolTimeout)
	defer cancel()
	piece, err := api.NewSpoolClient(route.Dial(retryingClient{s.trackers}, tracker.Address)).Read(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("it is on tracker %s, and reading it from there failed (%w); check that tracker, and that %s reaches it at %s",
			name, err, s.Name, tracker.Address)
	}
	return piece, nil
}
