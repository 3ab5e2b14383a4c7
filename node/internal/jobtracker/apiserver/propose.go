package apiserver

import (
	"cmp"
	"context"

	"connectrpc.com/connect/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
	"github.com/drover/drover/node/internal/route"
)

// propose commits a command, and returns its refusal as an error.
func (s *Server) propose(ctx context.Context, command *model.Command) (leader.Outcome, error) {
	outcome, err := s.Leader.Propose(ctx, command)
	return outcome, cmp.Or(err, outcome.Err)
}

// proposeOnce is for a command that a later one can undo. A try that its caller gave up
// may still be on its way, and must not then undo that one in turn.
func (s *Server) proposeOnce(ctx context.Context, command *model.Command) (leader.Outcome, error) {
	if call, ok := connect.CallInfoForServerContext(ctx); ok && call.RequestHeader().Get(route.RequestHeader) != "" {
		command.Request = xxhash.Sum64String(callerIn(ctx).Name + " " + call.RequestHeader().Get(route.RequestHeader))
	}
	return s.propose(ctx, command)
}

// announce adds the caller's act to the cluster's events.
func (s *Server) announce(ctx context.Context, act *model.Announce) error {
	act.By = callerIn(ctx).Name
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_Announce{Announce: act}})
	return err
}
