package apiserver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func (s clusterService) Check(ctx context.Context, _ *api.CheckRequest) (*api.CheckResponse, error) {
	// A replica keeps only its latest checkpoint, so only one check may run at a time.
	end, err := acquire(ctx, s.checking)
	if err != nil {
		return nil, err
	}
	defer end()
	outcome, err := s.propose(ctx, &model.Command{Kind: &model.Command_Checkpoint{Checkpoint: &model.Checkpoint{}}})
	if err != nil {
		return nil, err
	}

	members := s.Cluster.Members()
	res := &api.CheckResponse{Ok: true, Index: outcome.Index, Replicas: make([]*api.ReplicaCheck, len(members))}
	var replicas sync.WaitGroup
	for i, m := range members {
		replicas.Go(func() { res.Replicas[i] = s.checkReplica(ctx, m, outcome.Index) })
	}
	replicas.Wait()

	own := slices.IndexFunc(members, func(m cluster.Member) bool { return m.Name == s.Name })
	for _, replica := range res.Replicas {
		if replica.Problem == "" && replica.Digest != res.Replicas[own].Digest {
			replica.Problem = fmt.Sprintf("its state differs from that of the leader, %s", s.Name)
		}
		res.Ok = res.Ok && replica.Problem == ""
	}
	return res, nil
}

func (s *Server) checkReplica(ctx context.Context, m cluster.Member, index uint64) *api.ReplicaCheck {
	if !m.Up {
		return &api.ReplicaCheck{Name: m.Name, Problem: "it is down"}
	}
	digest := replicaService{s}.Digest
	if m.Name != s.Name {
		digest = s.Peers.Client(m).Digest
	}
	res, err := digest(ctx, &api.DigestRequest{Index: index})
	if err != nil {
		return &api.ReplicaCheck{Name: m.Name, Problem: "cannot get a digest of its state: " + err.Error()}
	}
	return &api.ReplicaCheck{Name: m.Name, Digest: res.Digest, Problem: res.BrokenInvariant}
}
