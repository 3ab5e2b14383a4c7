package route

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/node/api"
)

// How long a call waits for its jobtracker before it asks the others who leads.
const (
	Quick = 250 * time.Millisecond
	Held  = 2 * time.Second // for a call that the server may hold
)

// detourAfter is how many times the others must name the silent jobtracker as
// their leader before we conclude that only we are cut off from it.
const detourAfter = 4

// Call runs call against the leader until it has a final answer or ctx ends.
//
// The error is the cluster's own *connect.Error, or wraps ErrNoAnswer or
// ErrForeignKey.
func Call[T any](ctx context.Context, r *Router, patience time.Duration, call func(context.Context, *connect.Client) (T, error)) (T, error) {
	var (
		none     T
		failures failureLog
		pause    = backoff.ExponentialBackOff{
			InitialInterval: 5 * time.Millisecond, MaxInterval: Quick, Multiplier: 1.5, RandomizationFactor: 0.3,
		}
	)
	for {
		// Each jobtracker gets a try before we pause.
		_, addrs, _ := r.current()
		for range addrs {
			if !wait.For(ctx, r.untilTurn()) {
				return none, failures.noAnswer(addrs, ctx.Err())
			}
			a := race(ctx, r, patience, &failures, call)
			if isFinal(a.err) {
				r.answered(a.addr, a.hint)
				return a.value, a.err
			}
			if ctx.Err() != nil {
				return none, failures.noAnswer(addrs, ctx.Err())
			}
			r.failed(a.addr, a.err)
		}
		if err := failures.foreignKey(); err != nil {
			return none, err
		}
		if !wait.For(ctx, pause.NextBackOff()) {
			return none, failures.noAnswer(addrs, ctx.Err())
		}
	}
}

// An answer is what came of one try at one jobtracker.
type answer[T any] struct {
	addr, hint string
	value      T
	err        error
}

func callAt[T any](ctx context.Context, r *Router, addr string, call func(context.Context, *connect.Client) (T, error)) answer[T] {
	ctx, info := connect.NewClientContext(ctx)
	info.RequestHeader().Set(ClusterHeader, r.ownCluster())
	value, err := call(ctx, Dial(r.http, addr))
	r.met(addr, info.ResponseHeader().Get(ClusterHeader), isFinal(err))
	return answer[T]{addr, info.ResponseHeader().Get(LeaderHeader), value, err}
}

// Once makes one try at the jobtracker that last answered. It is for a stream, which
// is too long to be raced. The errors are those of Call.
func Once[T any](ctx context.Context, r *Router, call func(context.Context, *connect.Client) (T, error)) (T, error) {
	target, _, _ := r.current()
	a := callAt(ctx, r, target, call)
	if isFinal(a.err) {
		return a.value, a.err
	}
	r.failed(target, a.err)
	var failures failureLog
	failures.add(target, a.err)
	return a.value, failures.noAnswer([]string{target}, cmp.Or(ctx.Err(), ErrNoAnswer))
}

// race tries the router's target and, if that stays silent, whoever the other
// jobtrackers say leads. It returns the first final answer, or the last failure.
//
// The first try is never given up, so a call that is merely slow still ends.
func race[T any](ctx context.Context, r *Router, patience time.Duration, failures *failureLog, call func(context.Context, *connect.Client) (T, error)) answer[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers, trying := make(chan answer[T]), map[string]bool{}
	try := func(addr string, after time.Duration) {
		if trying[addr] {
			return
		}
		trying[addr] = true
		go func() {
			if wait.For(ctx, after) {
				send(ctx, answers, callAt(ctx, r, addr, call))
			}
		}()
	}

	first, addrs, suggested := r.current()
	try(first, 0)
	stagger, spread := r.stagger()
	impatient := time.NewTimer(patience + stagger)
	defer impatient.Stop()
	rumours, asking, asks := make(chan rumour), map[string]bool{}, 0
	for {
		select {
		case a := <-answers:
			delete(trying, a.addr)
			if isFinal(a.err) || ctx.Err() != nil {
				return a
			}
			failures.add(a.addr, a.err)
			if len(trying) == 0 {
				return a
			}
		case <-impatient.C:
			asks++
			for _, addr := range addrs {
				// One question at a time, since each to a swamped jobtracker would dial anew.
				if !trying[addr] && !asking[addr] {
					asking[addr] = true
					go r.askWhoLeads(ctx, addr, rumours)
				}
			}
			impatient.Reset(Quick + spread)
		case heard := <-rumours:
			delete(asking, heard.from)
			if heard.leader != "" {
				try(heard.leader, 0)
			}
			// One of a crowd has waited its turn to ask, and has no time to ask again.
			if heard.answered && (asks > detourAfter || spread > Quick) {
				try(heard.from, 0)
			}
		case <-suggested:
			var target string
			target, addrs, suggested = r.current()
			try(target, stagger)
		case <-ctx.Done():
			return answer[T]{addr: first, err: ctx.Err()}
		}
	}
}

// A rumour is one jobtracker's word on who leads.
type rumour struct {
	from, leader string
	answered     bool
}

func (r *Router) askWhoLeads(ctx context.Context, addr string, rumours chan<- rumour) {
	res, err := api.NewClusterClient(Dial(r.http, addr)).Leader(ctx, &api.LeaderRequest{})
	send(ctx, rumours, rumour{from: addr, leader: res.GetAddress(), answered: err == nil})
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
