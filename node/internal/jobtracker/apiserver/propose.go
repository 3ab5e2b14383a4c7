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

// propose commits a command, and returns the state machine's refusal as an error.
//
// The command takes effect only once for each request id. Otherwise a request that the client
// had given up on and repeated could arrive late, and undo a later command. All commands of one
// call share its id, so a call may propose at most one that is not idempotent.
func (s *Server) propose(ctx context.Context, command *model.Command) (leader.Outcome, error) {
	if call, ok := connect.CallInfoForServerContext(ctx); ok && !isIdempotent(command) {
		if id := call.RequestHeader().Get(route.RequestHeader); id != "" {
			command.Request = xxhash.Sum64String(callerIn(ctx).Name + " " + id)
		}
	}
	outcome, err := s.Leader.Propose(ctx, command)
	return outcome, cmp.Or(err, outcome.Err)
}

// isIdempotent reports whether a command does no harm however late it is repeated. Such commands
// are many, and would crowd the others out of the request ids that the state remembers.
func isIdempotent(c *model.Command) bool {
	return c.GetSubmitJob() != nil || c.GetRunSchedule() != nil || c.GetPutChunk() != nil || c.GetRestore() != nil || c.GetRecordBackup() != nil ||
		c.GetAnnounce() != nil || c.GetCheckpoint() != nil
}

// announce records what the caller did as a cluster event.
func (s *Server) announce(ctx context.Context, act *model.Announce) error {
	act.By = callerIn(ctx).Name
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_Announce{Announce: act}})
	return err
}
