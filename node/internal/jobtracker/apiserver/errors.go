package apiserver

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/node/internal/jobtracker/backup"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = s.errors.Write(w, r, err) // it fails only if the caller has hung up
}

// mapErrors is an interceptor that gives the errors of lower layers their Connect codes.
func (s *Server) mapErrors(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		err := next(ctx, spec, stream)
		if tooNew, ok := errors.AsType[*fsm.FormatError](err); ok {
			return connect.Errorf(connect.CodeFailedPrecondition, "%v; %s", tooNew, upgradeAdvice(tooNew.Needed, s.Cluster.Members()))
		}
		switch {
		case errors.Is(err, cluster.ErrNotLeader):
			return connect.Errorf(connect.CodeUnavailable, "jobtracker %s is no longer the leader; see `drover cluster status`", s.Name)
		case errors.Is(err, cluster.ErrNoSuccessor), errors.Is(err, cluster.ErrNeeded), errors.Is(err, fsm.ErrConflict):
			return connect.NewError(connect.CodeFailedPrecondition, err.Error())
		case errors.Is(err, leader.ErrTooLarge):
			return connect.Errorf(connect.CodeInvalidArgument, "the request is too large: %v", err)
		case errors.Is(err, fsm.ErrInvalid), errors.Is(err, backup.ErrUnusable):
			return invalid(err)
		case errors.Is(err, fsm.ErrFull):
			return connect.NewError(connect.CodeResourceExhausted, err.Error())
		case errors.Is(err, fsm.ErrNotFound), errors.Is(err, cluster.ErrNoMember):
			return connect.NewError(connect.CodeNotFound, err.Error())
		default:
			return err
		}
	}
}

func invalid(err error) error { return connect.NewError(connect.CodeInvalidArgument, errorText(err)) }

// errorText returns an error as one line of valid UTF-8, which a protobuf string must be. The
// error may quote a path or a remote server, and so hold any bytes.
func errorText(err error) string {
	return strings.ToValidUTF8(strings.ReplaceAll(err.Error(), "\n", "; "), "?")
}
