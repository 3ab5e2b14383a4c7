package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	// spoolPoll is how often a long poll asks a running attempt's tracker for more output.
	spoolPoll = 50 * time.Millisecond

	readItsOutput = "read its output and logs"
)

func (s jobsService) ReadOutput(ctx context.Context, req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	for deadline := time.Now().Add(holdOf(req.HoldMs)); ; {
		j, err := s.jobToRead(ctx, req)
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

// jobToRead is watchWholeJob. But the output of an attempt that has run to its end never changes, so any view
// that shows it will do. That spares a round of Raft heartbeats for each task whose stdout is printed.
func (s *Server) jobToRead(ctx context.Context, req *api.ReadOutputRequest) (job, error) {
	id, _ := model.ParseJobID(req.Job) // watchWholeJob reports any error
	view := s.FSM.View()
	if live, ok := view.Job(id); ok && id.HasEpoch() {
		j := liveJob(view, live)
		if _, task, err := j.taskByNumber(req.Number); err == nil && task.Attempt(req.Attempt).GetResult().RanToEnd() {
			return j, nil
		}
	}
	return s.watchWholeJob(ctx, req.Job, 0, nil)
}

// readOutput reads an attempt's output from the replicated state if that holds the wanted
// bytes, and otherwise from any copy of it.
func (s *Server) readOutput(ctx context.Context, j job, req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	index, task, err := j.taskByNumber(req.Number)
	if err != nil {
		return nil, err
	}
	chain, published := s.retryChainOf(j), j.spec.Output != nil && req.Stream == model.Stream_STDOUT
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

	// An attempt that may be reclaimed may yet print more, so a reader that follows it must keep waiting.
	mayGoOn := attempt.Result == nil || task.Reclaimable(attempt.Number)
	id := model.AttemptID{Task: model.TaskID{Job: j.ID(), Index: index}, Number: req.Attempt}
	piece, lost, err := s.read(ctx, storedStream{id, req.Stream, attempt.Tracker, j.OutputDir}, req.Offset, attempt.Result != nil)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case len(piece.Data) > 0:
		return &api.ReadOutputResponse{Data: piece.Data, Offset: piece.Offset, Eof: sized && piece.Offset+uint64(len(piece.Data)) >= size}, nil
	case sized && published:
		return nil, connect.Errorf(connect.CodeDataLoss, "no tracker has it any more; a task that succeeded has its stdout in the job's output folder")
	case sized && j.OutputDir != "":
		lost = errors.New("output.dir no longer has it: it was past output.retain, or was deleted from there")
	case sized:
		lost = cmp.Or(lost, fmt.Errorf("tracker %s no longer has it: it was past output.retain or output.max-bytes, or its --data is new", attempt.Tracker))
	case req.Offset > 0 || mayGoOn && req.HoldMs > 0: // what was copied before its tracker went is all there is
		lost = nil
	}
	if lost != nil {
		return nil, connect.NewError(connect.CodeDataLoss, lost.Error())
	}
	return &api.ReadOutputResponse{Offset: req.Offset, Eof: !mayGoOn}, nil
}

// replicatedTail returns the end of a stream as the state holds it, and the stream's total
// size. For a running or lost attempt the size is unknown, and sized is false.
func replicatedTail(r *model.Result, stream model.Stream) (tail []byte, size uint64, sized bool) {
	tail, size = r.Tail(stream)
	return tail, size, r.RanToEnd()
}

func (s jobsService) ReportDelivery(ctx context.Context, req *api.ReportDeliveryRequest) (*api.ReportDeliveryResponse, error) {
	id, err := model.ParseJobID(req.Job)
	if err != nil {
		return nil, invalid(err)
	}
	j, err := s.findJob(s.FSM.View(), id)
	if err != nil {
		return nil, err
	}
	if err := requireOwner(ctx, j, readItsOutput); err != nil || !j.Followed {
		return &api.ReportDeliveryResponse{}, err
	}
	return &api.ReportDeliveryResponse{}, s.Leader.Delivered(ctx, j.ID(), req.Delivery)
}
