package session

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/shuffle"
	"github.com/drover/drover/node/internal/tasktracker/executor"
)

// Handler serves what an executor keeps: logs and stdout to jobtrackers, and the output
// of maps to trackers.
func Handler(e *executor.Executor) http.Handler {
	server, mux := connect.NewServer(), http.NewServeMux()
	api.RegisterSpoolHandler(server, spoolService{e})
	connecthttp.Mount(mux, server, connecthttp.WithCompressors())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch role := identity.OfPeer(r.TLS).Role; {
		case role == identity.Jobtracker:
			mux.ServeHTTP(w, r)
		case role == identity.Tasktracker && r.URL.Path == shuffle.Route:
			e.Shuffle().ServeHTTP(w, r)
		default:
			refusal := connect.NewError(connect.CodePermissionDenied, "this is a tracker's port; give the address of a jobtracker")
			_ = connecthttp.NewErrorWriter().Write(w, r, refusal) // the caller has hung up
		}
	})
}

type spoolService struct{ executor *executor.Executor }

func (s spoolService) Read(_ context.Context, req *api.ReadSpoolRequest) (*api.ReadSpoolResponse, error) {
	data, at, err := s.executor.Read(req.Attempt.ID(), req.Stream, req.Offset)
	if err != nil {
		return nil, connect.Errorf(connect.CodeDataLoss, "%v", err)
	}
	return &api.ReadSpoolResponse{Data: data, Offset: at}, nil
}
