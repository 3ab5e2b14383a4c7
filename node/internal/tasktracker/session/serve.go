package session

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/shuffle"
	"github.com/drover/drover/node/internal/tasktracker/copier"
	"github.com/drover/drover/node/internal/tasktracker/executor"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

// Handler serves what a tracker keeps. Jobtrackers read its spool. Other trackers send it copies, and fetch
// the output of its maps.
func Handler(e *executor.Executor, c *copier.Copier) http.Handler {
	server, mux := connect.NewServer(), http.NewServeMux()
	api.RegisterSpoolHandler(server, spoolService{e.Spool(), c})
	connecthttp.Mount(mux, server, connecthttp.WithCompressors(), connecthttp.WithReadMaxBytes(copier.MaxAppendBytes))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch role, isAppend := identity.OfPeer(r.TLS).Role, r.URL.Path == api.SpoolAppendProcedure; {
		case role == identity.Jobtracker && !isAppend, role == identity.Tasktracker && isAppend:
			mux.ServeHTTP(w, r)
		case role == identity.Tasktracker && r.URL.Path == shuffle.Route:
			e.Shuffle().ServeHTTP(w, r)
		default:
			refusal := connect.NewError(connect.CodePermissionDenied, "this is a tracker's port; give the address of a jobtracker")
			_ = connecthttp.NewErrorWriter().Write(w, r, refusal) // the caller has hung up
		}
	})
}

type spoolService struct {
	spool  *spool.Spool
	copier *copier.Copier
}

func (s spoolService) Read(_ context.Context, req *api.ReadSpoolRequest) (*api.ReadSpoolResponse, error) {
	k, err := s.copier.Key(req.Origin, req.Attempt, req.Stream)
	if err != nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "%v", err)
	}
	data, at, err := s.spool.Read(k, req.Offset)
	if err != nil {
		return nil, connect.Errorf(connect.CodeDataLoss, "%v", err)
	}
	return &api.ReadSpoolResponse{Data: data, Offset: at}, nil
}

func (s spoolService) Measure(_ context.Context, req *api.SpoolPieces) (*api.SpoolSizes, error) {
	res := new(api.SpoolSizes)
	for _, piece := range req.Pieces {
		k, err := s.copier.Key(req.Origin, piece.Attempt, piece.Stream)
		if err != nil {
			return nil, connect.Errorf(connect.CodeInvalidArgument, "%v", err)
		}
		res.Sizes = append(res.Sizes, s.spool.Size(k))
	}
	return res, nil
}

func (s spoolService) Append(_ context.Context, req *api.SpoolPieces) (*api.SpoolSizes, error) {
	res, err := s.copier.Append(req)
	if err != nil {
		return nil, connect.Errorf(connect.CodeUnavailable, "%v", err)
	}
	return res, nil
}
