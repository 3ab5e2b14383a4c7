package apiserver

import (
	"context"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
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
		if len(r.GetStdout()) > model.MaxInlineStdout || len(r.GetStderrTail()) > model.MaxStderrTail || len(r.GetCause()) > model.MaxCauseBytes {
			return fmt.Errorf("the report of %s holds more output than is replicated", report.Attempt.ID())
		}
	}
	return nil
}

func (s workService) GetChunk(ctx context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
	// A chunk never changes, so only its absence needs a current view.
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
