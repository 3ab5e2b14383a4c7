package apiserver

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func (s clusterService) Transfer(ctx context.Context, req *api.TransferRequest) (*api.TransferResponse, error) {
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	if req.To == s.Name || req.To == "" && req.From != "" && req.From != s.Name {
		return &api.TransferResponse{Leader: s.Name}, nil
	}
	// Once we have handed over we cannot commit, so the event is recorded first, and only for a
	// transfer that can begin.
	if err := s.Cluster.CanTransfer(ctx, req.To); err != nil {
		return nil, err
	}
	if err := s.announce(ctx, &model.Announce{Kind: model.Notice_LEADERSHIP_TRANSFERRED, Subject: req.To}); err != nil {
		return nil, err
	}
	if err := s.Cluster.Transfer(ctx, req.To); errors.Is(err, cluster.ErrNoSuccessor) {
		return nil, err
	} else if err != nil {
		return nil, connect.Errorf(connect.CodeUnavailable, "the transfer failed: %v", err)
	}
	leader := s.Cluster.Leader().Name
	if leader == "" || req.To != "" && leader != req.To {
		return nil, connect.Errorf(connect.CodeUnavailable, "the transfer ended, but the intended jobtracker is not the leader; see `drover cluster status`")
	}
	return &api.TransferResponse{Leader: leader}, nil
}

func (s clusterService) OkToStop(ctx context.Context, req *api.OkToStopRequest) (*api.OkToStopResponse, error) {
	if len(req.Names) == 0 {
		return nil, invalid(errors.New("name a jobtracker; `drover cluster status` lists them"))
	}
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	if err := s.Cluster.OkToStop(ctx, req.Names...); errors.Is(err, cluster.ErrNeeded) {
		return &api.OkToStopResponse{Reason: err.Error()}, nil
	} else if err != nil {
		return nil, err
	}
	return &api.OkToStopResponse{Ok: true}, nil
}

func (s clusterService) RemoveJobtracker(ctx context.Context, req *api.RemoveJobtrackerRequest) (*api.RemoveJobtrackerResponse, error) {
	if err := s.Cluster.Remove(ctx, req.Name, req.Id); err != nil {
		return nil, err
	}
	return &api.RemoveJobtrackerResponse{}, s.announce(ctx, &model.Announce{Kind: model.Notice_JOBTRACKER_REMOVED, Subject: req.Name})
}
