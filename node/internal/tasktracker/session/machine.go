package session

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/copier"
	"github.com/drover/drover/node/internal/tasktracker/executor"
	"github.com/drover/drover/node/internal/tasktracker/journal"
)

// A machine is the Machine that runs real processes.
type machine struct {
	*executor.Executor
	copier   *copier.Copier
	ctx      context.Context
	kills    map[model.AttemptID]context.CancelFunc
	finished chan finished
}

type finished struct {
	id     model.AttemptID
	result *model.Result
}

func newMachine(ctx context.Context, e *executor.Executor, c *copier.Copier) *machine {
	// The channel has room for a result from all the attempts that can run at once, so sending one never blocks.
	return &machine{Executor: e, copier: c, ctx: ctx, kills: map[model.AttemptID]context.CancelFunc{}, finished: make(chan finished, model.MaxSlots)}
}

func (m *machine) Start(a *model.Assignment) {
	ctx, done := m.track(a.Attempt.ID())
	m.Executor.Start(ctx, a, done)
}

func (m *machine) adopt(started *journal.Started) {
	ctx, done := m.track(started.Assignment.Attempt.ID())
	m.Adopt(ctx, started, done)
}

// track returns the context that Kill ends, and where the attempt's result goes.
func (m *machine) track(id model.AttemptID) (context.Context, func(*model.Result)) {
	ctx, kill := context.WithCancel(m.ctx)
	m.kills[id] = kill
	m.copier.Watch(id)
	return ctx, func(result *model.Result) { m.finished <- finished{id, result} }
}

func (m *machine) Kill(id model.AttemptID) { m.kills[id]() }

func (m *machine) release(id model.AttemptID) {
	m.kills[id]()
	delete(m.kills, id)
}

// ChunkFetcher returns a function that fetches a chunk of a job's files from the leader.
func ChunkFetcher(router *route.Router) func(context.Context, *model.ChunkRef) (*model.Chunk, error) {
	return func(ctx context.Context, ref *model.ChunkRef) (*model.Chunk, error) {
		return route.Call(ctx, router, route.Held, func(ctx context.Context, c *connect.Client) (*model.Chunk, error) {
			return api.NewWorkClient(c).GetChunk(ctx, ref)
		})
	}
}

// WinnerLister returns a function that asks the leader which attempt of each task succeeded,
// and on which tracker.
func WinnerLister(router *route.Router) func(context.Context, *api.ListWinnersRequest) (*api.ListWinnersResponse, error) {
	return func(ctx context.Context, req *api.ListWinnersRequest) (*api.ListWinnersResponse, error) {
		return route.Call(ctx, router, replyTimeout, func(ctx context.Context, c *connect.Client) (*api.ListWinnersResponse, error) {
			return api.NewWorkClient(c).ListWinners(ctx, req)
		})
	}
}

// EvictionReporter returns a function that tells the leader of jobs whose results a tracker has deleted.
func EvictionReporter(router *route.Router, tracker string) func(context.Context, []model.JobID) error {
	return func(ctx context.Context, jobs []model.JobID) error {
		req := &api.ReportEvictionRequest{Tracker: tracker}
		for _, job := range jobs {
			req.Jobs = append(req.Jobs, uint64(job))
		}
		_, err := route.Call(ctx, router, replyTimeout, func(ctx context.Context, c *connect.Client) (*api.ReportEvictionResponse, error) {
			return api.NewWorkClient(c).ReportEviction(ctx, req)
		})
		return err
	}
}
