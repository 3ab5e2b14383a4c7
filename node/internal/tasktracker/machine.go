package tasktracker

import (
	"context"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/executor"
	"github.com/drover/drover/node/internal/route"
)

// A machine is the Machine that runs real processes.
type machine struct {
	*executor.Executor
	ctx      context.Context
	kills    map[model.AttemptID]context.CancelFunc
	finished chan finished
}

type finished struct {
	id     model.AttemptID
	result *model.Result
}

func newMachine(ctx context.Context, e *executor.Executor, slots int) *machine {
	// With room for every slot's result, no attempt waits to hand one in.
	return &machine{Executor: e, ctx: ctx, kills: map[model.AttemptID]context.CancelFunc{}, finished: make(chan finished, slots)}
}

func (m *machine) Start(a *model.Assignment) {
	id := a.Attempt.ID()
	ctx, kill := context.WithCancel(m.ctx)
	m.kills[id] = kill
	m.Executor.Start(ctx, a, func(result *model.Result) { m.finished <- finished{id, result} })
}

func (m *machine) Kill(id model.AttemptID) { m.kills[id]() }

func (m *machine) release(id model.AttemptID) {
	m.kills[id]()
	delete(m.kills, id)
}

// ChunkFetcher returns a function that gets a piece of a job from the cluster.
func ChunkFetcher(router *route.Router) func(context.Context, *model.ChunkRef) (*model.Chunk, error) {
	return func(ctx context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
		return route.Call(ctx, router, route.Held, func(ctx context.Context, c *connect.Client) (*model.Chunk, error) {
			return api.NewWorkClient(c).GetChunk(ctx, ref)
		})
	}
}

// SpoolHandler serves the output that an executor keeps, to jobtrackers alone.
func SpoolHandler(e *executor.Executor) http.Handler {
	server, mux := connect.NewServer(), http.NewServeMux()
	api.RegisterSpoolHandler(server, spoolService{e})
	connecthttp.Mount(mux, server, connecthttp.WithCompressors())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if identity.OfPeer(r.TLS).Role != identity.Jobtracker {
			refusal := connect.NewError(connect.CodePermissionDenied, "this is a tracker's port; give the address of a jobtracker")
			_ = connecthttp.NewErrorWriter().Write(w, r, refusal) // the caller has hung up
			return
		}
		mux.ServeHTTP(w, r)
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
