package apiserver

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type workService struct{ *Server }

func (s workService) Heartbeat(ctx context.Context, hb *model.Heartbeat) (*model.Orders, error) {
	if err := validateHeartbeat(hb); err != nil {
		return nil, invalid(err)
	}
	return s.Leader.Heartbeat(ctx, hb)
}

func validateHeartbeat(hb *model.Heartbeat) error {
	if err := hb.Tracker.Validate(); err != nil {
		return err
	}
	if err := transport.CheckAddress(hb.Tracker.Address); err != nil {
		return err
	}
	for _, report := range hb.Reports {
		r := report.Result
		if len(r.GetStdout()) > model.MaxInlineStdout || len(r.GetStderrTail()) > model.MaxStderrTail || len(r.GetCause()) > model.MaxCauseBytes ||
			len(r.GetStatus()) > model.MaxStatusBytes {
			return fmt.Errorf("the report of %s holds more output than is replicated", report.Attempt.ID())
		}
	}
	for _, volume := range hb.Holdings.GetVolumes() {
		if err := model.CheckName("origin", volume.GetOrigin()); err != nil {
			return err
		}
	}
	if proto.Size(&model.Heartbeat{Progress: hb.Progress}) > 2*model.MaxProgressBytes {
		return errors.New("the heartbeat holds more progress than is kept")
	}
	return nil
}

func (s workService) GetChunk(ctx context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
	// A chunk never changes, so any view that has it will do. Only "not found" needs proof that
	// we still lead.
	if chunk := s.FSM.View().Chunk(ref); chunk != nil {
		return chunk, nil
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	if chunk := s.FSM.View().Chunk(ref); chunk != nil {
		return chunk, nil
	}
	return nil, connect.Errorf(connect.CodeNotFound, "there is no chunk %.6x", ref.Digest)
}

func (s workService) ListWinners(ctx context.Context, req *api.ListWinnersRequest) (*api.ListWinnersResponse, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	view := s.FSM.View()
	job, ok := view.Job(model.JobID(req.Job))
	if !ok || job.State.Finished() {
		return &api.ListWinnersResponse{Unsettled: true}, nil
	} else if req.From >= req.To || req.To > job.Counts.Total() {
		return nil, invalid(fmt.Errorf("%s has no tasks from %d to %d", job.ID(), req.From, req.To))
	}

	res := &api.ListWinnersResponse{Next: req.From + min(req.To-req.From, pageVisited)}
	res.Complete = job.Maps != nil || job.Counts.Succeeded == job.Counts.Total()
	for index := req.From; index < res.Next; index++ {
		task := view.Task(job, index)
		if !task.State.Finished() {
			return &api.ListWinnersResponse{Unsettled: true}, nil
		} else if task.State != model.State_SUCCEEDED || len(task.Attempts) == 0 { // an earlier job has published an inherited task's files
			continue
		}
		last := task.Last()
		winner := &api.Winner{Attempt: &model.AttemptRef{Job: job.Id, Task: index, Number: last.Number}, Tracker: last.Tracker}
		if view.HoldsMapOutput(last.Tracker, winner.Attempt.ID()) {
			winner.Address = view.Tracker(last.Tracker).Address
		}
		res.Winners = append(res.Winners, winner)
	}
	return res, nil
}

func (s workService) ReportEviction(ctx context.Context, req *api.ReportEvictionRequest) (*api.ReportEvictionResponse, error) {
	if err := model.CheckName("tracker", req.Tracker); err != nil {
		return nil, invalid(err)
	}
	var jobs []string
	for _, id := range req.Jobs {
		jobs = append(jobs, model.JobID(id).String())
	}
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_Announce{Announce: &model.Announce{
		Kind: model.Notice_RESULTS_DELETED, By: req.Tracker, Subject: named("job", jobs), Count: uint64(len(jobs)),
		Reason: fmt.Sprintf("it held over %s (output.max-bytes)", humanize.IBytes(s.FSM.View().Settings().OutputMaxBytes)),
	}}})
	return &api.ReportEvictionResponse{}, err
}
