package apiserver

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	// catchUpTimeout is how long a replica has to reach a checkpoint.
	catchUpTimeout = 10 * time.Second
	recordPiece    = 1 << 20
)

type replicaService struct{ *Server }

func (s replicaService) ListCatalog(_ context.Context, req *api.ListCatalogRequest) (*api.ListCatalogResponse, error) {
	if s.History.Importing() {
		return nil, connect.Errorf(connect.CodeUnavailable, "it is restoring a backup")
	}
	// Read the totals first, so that Through never covers a job that was added after the list was
	// read.
	totals, err := s.History.Totals()
	res := &api.ListCatalogResponse{Through: totals.Through}
	if err == nil && req.Limit > 0 {
		res.Jobs, err = s.History.After(req.After, int(min(req.Limit, jobsPerPage)))
	}
	if err != nil {
		return nil, s.badCatalog(err)
	}
	if fault := s.History.Fault(); fault != nil {
		res.Fault = errorText(fault)
	}
	return res, nil
}

func (s replicaService) ReadRecord(ctx context.Context, req *api.ReadRecordRequest) (*api.ReadRecordResponse, error) {
	data, err := s.History.ReadOwn(ctx, model.JobID(req.Job), req.Offset, recordPiece)
	if err != nil {
		return nil, connect.NewError(connect.CodeDataLoss, errorText(err))
	}
	return &api.ReadRecordResponse{Data: data}, nil
}

func (s replicaService) Digest(ctx context.Context, req *api.DigestRequest) (*api.DigestResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for s.FSM.View().Index() < req.Index && ctx.Err() == nil {
		wait.For(ctx, 10*time.Millisecond)
	}
	view := s.FSM.Checkpoint(req.Index)
	if view == nil {
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%s is catching up, and has not applied entry %d; check again later", s.Name, req.Index)
	}

	res := &api.DigestResponse{Digest: view.Digest()}
	if err := view.Check(); err != nil {
		res.BrokenInvariant = err.Error()
	}
	return res, nil
}
