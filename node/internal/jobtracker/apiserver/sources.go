package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

const (
	spoolTimeout = 10 * time.Second
	// failoverTimeout replaces spoolTimeout where there is another copy to try.
	failoverTimeout = 3 * time.Second
)

var errHoldersUnknown = connect.NewError(connect.CodeUnavailable, "the new leader has yet to hear from every tracker")

// A storedStream is one stream of an attempt, and what is known of where it is kept.
type storedStream struct {
	attempt model.AttemptID
	stream  model.Stream
	tracker string // on which the attempt ran
	dir     string // its job's output.dir, if it has one
}

// read returns a piece of a stream from the first source that has any at or past offset. If none has,
// the piece is empty, and unreachable says why a source that might have more could not be asked. Unless
// wantAll is set, the word of the attempt's own tracker is final.
func (s *Server) read(ctx context.Context, from storedStream, offset uint64, wantAll bool) (piece *api.ReadSpoolResponse, unreachable error, err error) {
	holders, err := s.Leader.Holders(ctx, from.tracker)
	if err != nil {
		return nil, nil, err
	}
	if s.FSM.View().Tracker(from.tracker) == nil {
		unreachable = fmt.Errorf("it is on tracker %s, which is gone; start that tracker again with the same --name and --data", from.tracker)
	}
	req := &api.ReadSpoolRequest{Attempt: from.attempt.Ref(), Stream: from.stream, Offset: offset, Origin: from.tracker}
	for i, holder := range holders.Trackers {
		timeout := spoolTimeout
		if i+1 < len(holders.Trackers) || from.dir != "" {
			timeout = failoverTimeout
		}
		piece, err := s.readSpool(ctx, holder, req, timeout)
		if err != nil {
			unreachable = cmp.Or(unreachable, err)
		} else if len(piece.Data) > 0 || holder.Name == from.tracker && !wantAll {
			return piece, nil, nil
		}
	}
	if from.dir != "" {
		ctx, cancel := context.WithTimeout(ctx, spoolTimeout)
		defer cancel()
		data, at, err := s.outputs.Read(ctx, from.dir, from.attempt, from.stream, offset)
		if err != nil {
			return nil, nil, connect.Errorf(connect.CodeUnavailable, "jobtracker %s cannot read from output.dir: %s", s.Name, errorText(err))
		} else if len(data) > 0 {
			return &api.ReadSpoolResponse{Data: data, Offset: at}, nil, nil
		}
		if offset > 0 {
			unreachable = nil
		}
	}
	if !holders.Complete {
		return nil, nil, errHoldersUnknown
	}
	return &api.ReadSpoolResponse{Offset: offset}, unreachable, nil
}

func (s *Server) readSpool(ctx context.Context, holder *model.Tracker, req *api.ReadSpoolRequest, timeout time.Duration) (*api.ReadSpoolResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	piece, err := s.spoolOf(holder).Read(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("it is on tracker %s, and reading it from there failed (%w); check that tracker, and that %s reaches it at %s",
			holder.Name, err, s.Name, holder.Address)
	}
	return piece, nil
}

func (s *Server) spoolOf(t *model.Tracker) api.SpoolClient {
	return api.NewSpoolClient(route.Dial(retryingClient{s.trackers}, t.Address))
}
