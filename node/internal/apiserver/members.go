package apiserver

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/node/api"
)

func (s clusterService) Transfer(ctx context.Context, req *api.TransferRequest) (*api.TransferResponse, error) {
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	if req.To == s.Name || req.To == "" && req.From != "" && req.From != s.Name {
		return &api.TransferResponse{Leader: s.Name}, nil
	}
	if err := s.Cluster.Transfer(ctx, req.To); errors.Is(err, cluster.ErrNoSuccessor) {
		return nil, err
	} else if err != nil {
		return nil, connect.Errorf(connect.CodeUnavailable, "the transfer failed: %v", err)
	}
	leader := s.Cluster.Leader().Name
	if leader == "" || req.To != "" && leader != req.To {
		return nil, connect.Errorf(connect.CodeUnavailable, "the transfer did not hold; see `drover cluster status`")
	}
	return &api.TransferResponse{Leader: leader}, nil
}

func (s clusterService) RemoveJobtracker(ctx context.Context, req *api.RemoveJobtrackerRequest) (*api.RemoveJobtrackerResponse, error) {
	return &api.RemoveJobtrackerResponse{}, s.Cluster.Remove(ctx, req.Name)
}
