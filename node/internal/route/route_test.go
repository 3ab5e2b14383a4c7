package route

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/node/api"
)

func newKey(t *testing.T) *identity.Key {
	dir := t.TempDir()
	if err := identity.Init(dir); err != nil {
		t.Fatal(err)
	}
	key, err := identity.Load(filepath.Join(dir, identity.Jobtracker.File()))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// A peer is a jobtracker that answers Status as it is told to.
type peer struct {
	api.UnimplementedClusterHandler
	addr, leader string
	status       func(context.Context) error
	calls, asked atomic.Int32
	cluster      atomic.Value // its id, if it has one
}

func (p *peer) Leader(context.Context, *api.LeaderRequest) (*api.LeaderResponse, error) {
	p.asked.Add(1)
	return &api.LeaderResponse{Address: p.leader}, nil
}

func (p *peer) Status(ctx context.Context, _ *api.StatusRequest) (*api.StatusResponse, error) {
	p.calls.Add(1)
	call, _ := connect.CallInfoForServerContext(ctx)
	own, _ := p.cluster.Load().(string)
	if call.ResponseHeader().Set(ClusterHeader, own); !slices.Contains([]string{"", own}, call.RequestHeader().Get(ClusterHeader)) {
		return nil, connect.NewError(connect.CodeUnavailable, "another cluster")
	}
	return &api.StatusResponse{Leader: p.addr}, p.status(ctx)
}

func serve(t *testing.T, key *identity.Key, leader string, status func(context.Context) error) *peer {
	port, err := transport.Listen("127.0.0.1:0", key, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	p := &peer{addr: port.Addr().String(), leader: leader, status: status}
	services, mux := connect.NewServer(), http.NewServeMux()
	api.RegisterClusterHandler(services, p)
	connecthttp.Mount(mux, services)
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(port.Listener(transport.HTTP)) }()
	t.Cleanup(func() {
		server.Close()
		port.Close()
	})
	return p
}

func answers(context.Context) error { return nil }

func frozen(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func fails(code connect.Code) func(context.Context) error {
	return func(context.Context) error { return connect.NewError(code, "said the server") }
}

func router(t *testing.T, key *identity.Key, peers ...*peer) *Router {
	var addrs []string
	for _, p := range peers {
		addrs = append(addrs, p.addr)
	}
	r, err := New(addrs, key)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// ask returns who answered.
func ask(ctx context.Context, r *Router, hedgeAfter time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	res, err := Call(ctx, r, hedgeAfter, func(ctx context.Context, c *connect.Client) (*api.StatusResponse, error) {
		return api.NewClusterClient(c).Status(ctx, &api.StatusRequest{})
	})
	return res.GetLeader(), err
}

func TestCallMovesOnAndRemembers(t *testing.T) {
	key := newKey(t)
	busy, good := serve(t, key, "", fails(connect.CodeUnavailable)), serve(t, key, "", answers)
	r := router(t, key, serve(t, newKey(t), "", answers), busy, good)
	for range 3 {
		if who, err := ask(t.Context(), r, time.Hour); who != good.addr {
			t.Fatalf("%q answered: %v", who, err)
		}
	}
	if calls := busy.calls.Load(); calls != 1 {
		t.Errorf("the busy one had %d calls", calls)
	}
}

func TestCallGetsPastAFrozenLeader(t *testing.T) {
	key := newKey(t)
	unlisted := serve(t, key, "", answers)
	r := router(t, key, serve(t, key, "", frozen), serve(t, key, unlisted.addr, frozen))
	if who, err := ask(t.Context(), r, time.Millisecond); who != unlisted.addr {
		t.Errorf("%q answered: %v", who, err)
	}
}

func TestSuggestRedirectsACallInProgress(t *testing.T) {
	key := newKey(t)
	next, suggest := serve(t, key, "", answers), make(chan *Router, 1)
	first := serve(t, key, "", func(ctx context.Context) error {
		(<-suggest).Suggest(next.addr)
		return frozen(ctx)
	})
	first.cluster.Store("ours")
	next.cluster.Store("ours")
	r := router(t, key, first)
	r.noteCluster(first.addr, "ours", true)
	suggest <- r
	if who, err := ask(t.Context(), r, time.Hour); who != next.addr {
		t.Errorf("%q answered: %v", who, err)
	}
}

func TestSpreadDelaysEveryTurnToAnotherJobtracker(t *testing.T) {
	key := newKey(t)
	for name, trouble := range map[string]func(ctx context.Context, r *Router, next *peer) error{
		"a failure": func(ctx context.Context, _ *Router, _ *peer) error { return fails(connect.CodeUnavailable)(ctx) },
		"silence":   func(ctx context.Context, _ *Router, _ *peer) error { return frozen(ctx) },
		"a suggestion": func(ctx context.Context, r *Router, next *peer) error {
			r.Suggest(next.addr)
			return frozen(ctx)
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		next, routers := serve(t, key, "", answers), make(chan *Router, 1)
		first := serve(t, key, "", func(ctx context.Context) error {
			time.AfterFunc(Quick, cancel)
			return trouble(ctx, <-routers, next)
		})
		follower := serve(t, key, next.addr, answers)
		follower.cluster.Store("ours")
		r := router(t, key, first, follower)
		r.noteCluster(first.addr, "ours", true)
		first.cluster.Store("ours")
		next.cluster.Store("ours")
		r.SetJitter(1e6 * time.Hour)
		routers <- r
		if who, err := ask(ctx, r, time.Millisecond); !errors.Is(err, context.Canceled) || next.calls.Load() > 0 {
			t.Errorf("after %s, %q answered without a wait: %v", name, who, err)
		}
	}
}

func TestWithLongJitterTheDetourIsTakenAtTheFirstAsk(t *testing.T) {
	key := newKey(t)
	unreachable := serve(t, key, "", frozen)
	follower := serve(t, key, unreachable.addr, answers)
	r := router(t, key, unreachable, follower)
	r.SetJitter(2 * Quick)
	if who, err := ask(t.Context(), r, time.Millisecond); who != follower.addr || follower.asked.Load() != 1 {
		t.Errorf("%q answered, after %d asks: %v", who, follower.asked.Load(), err)
	}
}

func TestInALargeClusterASearchAsksOneJobtrackerThatAnswers(t *testing.T) {
	key := newKey(t)
	a, b := serve(t, key, "", answers), serve(t, key, "", answers)
	r := router(t, key, a, b)
	refusing := []string{serve(t, newKey(t), "", answers).addr, serve(t, newKey(t), "", answers).addr}
	const searches = 40
	for range searches {
		s := leaderSearch{router: r, oneAtATime: true, asking: map[string]bool{}, hints: make(chan leaderHint)}
		s.startRound(t.Context(), append([]string{a.addr, b.addr}, refusing...))
		for len(s.asking) > 0 {
			s.received(t.Context(), <-s.hints)
		}
	}
	if a, b := a.asked.Load(), b.asked.Load(); a+b != searches || a == 0 || b == 0 {
		t.Errorf("%d searches asked one jobtracker %d times and the other %d times", searches, a, b)
	}
}

func TestALeaderThatOnlyPausesKeepsItsCallers(t *testing.T) {
	key := newKey(t)
	const jitter, callers = 20 * time.Second, 100
	resume := make(chan struct{})
	leader := serve(t, key, "", func(context.Context) error {
		<-resume
		return nil
	})
	follower := serve(t, key, leader.addr, answers)
	r := router(t, key, leader, follower)
	r.SetJitter(jitter)
	began := time.Now()
	time.AfterFunc(jitter/20, func() { close(resume) })
	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() {
			if _, err := ask(t.Context(), r, time.Millisecond); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if asked := follower.asked.Load(); asked > 0 && time.Since(began) < jitter/4 {
		t.Errorf("%d of %d callers asked the follower", asked, callers)
	}
}

func TestWithLongJitterOneRefusalKeepsTheJobtracker(t *testing.T) {
	key := newKey(t)
	busy, other := serve(t, key, "", fails(connect.CodeUnavailable)), serve(t, key, "", answers)
	refusal := callAt(t.Context(), router(t, key, busy), busy.addr, func(ctx context.Context, c *connect.Client) (*api.StatusResponse, error) {
		return api.NewClusterClient(c).Status(ctx, &api.StatusRequest{})
	}).err
	for name, c := range map[string]struct {
		jitter time.Duration
		errs   []error
		want   *peer
	}{
		"a refusal":           {time.Minute, []error{refusal}, busy},
		"two":                 {time.Minute, []error{refusal, refusal}, other},
		"a broken connection": {time.Minute, []error{io.EOF}, other},
		"a small cluster":     {time.Second, []error{refusal}, other},
	} {
		r := router(t, key, busy, other)
		r.SetJitter(c.jitter)
		for _, err := range c.errs {
			r.failed(busy.addr, err)
		}
		if target, _, _ := r.current(); target != c.want.addr {
			t.Errorf("%s: the next try is at %s, want %s", name, target, c.want.addr)
		}
	}
}

func TestOnlySeedsChooseTheCluster(t *testing.T) {
	key := newKey(t)
	seed, stranger := serve(t, key, "", answers), serve(t, key, "", answers)
	r := router(t, key, seed)
	r.Suggest(stranger.addr)
	if who, err := ask(t.Context(), r, time.Hour); who != seed.addr {
		t.Errorf("at first, %q answered: %v", who, err)
	}

	r.noteCluster(seed.addr, "old", true)
	r.Suggest(stranger.addr)
	r.noteCluster(seed.addr, "rebuilt", false)
	if who, err := ask(t.Context(), r, time.Hour); who != seed.addr {
		t.Errorf("once the seed's cluster was rebuilt, %q answered: %v", who, err)
	}
}

func TestFinalErrorsAreNotRetried(t *testing.T) {
	key := newKey(t)
	refuses := serve(t, key, "", fails(connect.CodeNotFound))
	if _, err := ask(t.Context(), router(t, key, refuses), time.Hour); connect.CodeOf(err) != connect.CodeNotFound || refuses.calls.Load() != 1 {
		t.Errorf("%v, after %d calls", err, refuses.calls.Load())
	}
	if _, err := ask(t.Context(), router(t, newKey(t), refuses), time.Hour); !errors.Is(err, ErrForeignKey) {
		t.Errorf("a foreign key gave %v", err)
	}
}

func TestACallThatNoJobtrackerKnowsIsNotRetried(t *testing.T) {
	key := newKey(t)
	r := router(t, key, serve(t, key, "", nil), serve(t, key, "", nil))
	_, err := Call(t.Context(), r, time.Hour, func(ctx context.Context, c *connect.Client) (*api.GetUsageResponse, error) {
		return api.NewUsageClient(c).GetUsage(ctx, new(api.GetUsageRequest)) // a peer has no such service
	})
	if !errors.Is(err, ErrUnknownCall) {
		t.Errorf("got %v", err)
	}
}

func TestNoAnswerGivesTheLastWord(t *testing.T) {
	key := newKey(t)
	ctx, cancel := context.WithCancel(t.Context())
	var calls atomic.Int32
	busy := serve(t, key, "", func(ctx context.Context) error {
		if calls.Add(1) == 3 {
			cancel()
		}
		return fails(connect.CodeUnavailable)(ctx)
	})
	if _, err := ask(ctx, router(t, key, busy), time.Hour); !errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), "said the server") {
		t.Errorf("got %v", err)
	}
}

func TestRouterKeepsToOneCluster(t *testing.T) {
	key := newKey(t)
	a, b, c := serve(t, key, "", answers), serve(t, key, "", answers), serve(t, key, "", answers)
	a.cluster.Store("ours")
	b.cluster.Store("stray")
	c.cluster.Store("ours")
	r := router(t, key, a, b, c)
	for _, want := range []*peer{a, c} {
		if who, err := ask(t.Context(), r, time.Hour); who != want.addr {
			t.Fatalf("%q answered: %v", who, err)
		}
		r.Suggest(b.addr)
	}

	// All have been wiped, and have formed a new cluster.
	a.cluster.Store("stray")
	c.cluster.Store("stray")
	if _, err := ask(t.Context(), r, time.Hour); err != nil || r.ownCluster() != "stray" {
		t.Errorf("%v, and it keeps to %q", err, r.ownCluster())
	}
}
