package route

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
)

// Values for hedgeAfter: how long a call waits for its jobtracker before it asks the others who leads.
const (
	Quick = 250 * time.Millisecond
	Held  = 2 * time.Second // for a call that the server may hold
)

// detourAfter is how often we ask the others who leads before we send the call through them. If they keep
// naming a leader that does not answer us, then only we are cut off from it.
const detourAfter = 4

// Call runs call against the leader until it has a final answer or ctx ends. If a jobtracker is silent for
// hedgeAfter, it tries others as well.
//
// The error is the cluster's own *connect.Error, or wraps ErrNoAnswer, ErrForeignKey or ErrUnknownCall.
func Call[T any](ctx context.Context, r *Router, hedgeAfter time.Duration, call func(context.Context, *connect.Client) (T, error)) (T, error) {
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
			if !wait.For(ctx, r.untilNextTry()) {
				return none, failures.noAnswer(addrs, ctx.Err())
			}
			a := hedge(ctx, r, hedgeAfter, &failures, call)
			if isFinal(a.err) {
				r.answered(a.addr, a.hint)
				return a.value, a.err
			}
			if ctx.Err() != nil {
				return none, failures.noAnswer(addrs, ctx.Err())
			}
			r.failed(a.addr, a.err)
		}
		if err := failures.hopeless(); err != nil {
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
	r.noteCluster(addr, info.ResponseHeader().Get(ClusterHeader), isFinal(err))
	return answer[T]{addr, info.ResponseHeader().Get(LeaderHeader), value, err}
}

// Once makes one try, at the jobtracker that last answered. It is for a stream, which is too costly to
// send twice at once. The errors are those of Call.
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

// hedge tries the router's target. If that stays silent for hedgeAfter, it asks the other jobtrackers who
// leads, and tries that one too. It returns the first final answer, or the last failure.
//
// The first try is never given up, so a call that is merely slow still succeeds.
func hedge[T any](ctx context.Context, r *Router, hedgeAfter time.Duration, failures *failureLog, call func(context.Context, *connect.Client) (T, error)) answer[T] {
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
	delay, jitter := r.drawJitter()
	askTimer := time.NewTimer(hedgeAfter + delay)
	defer askTimer.Stop()
	hints, asking, asks := make(chan leaderHint), map[string]bool{}, 0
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
		case <-askTimer.C:
			asks++
			for _, addr := range addrs {
				// Ask each only one question at a time. Every further one would open a new connection to a
				// jobtracker that may be overloaded.
				if !trying[addr] && !asking[addr] {
					asking[addr] = true
					go r.askWhoLeads(ctx, addr, hints)
				}
			}
			askTimer.Reset(Quick + jitter)
		case hint := <-hints:
			delete(asking, hint.from)
			if hint.leader != "" {
				try(hint.leader, 0)
			}
			// Send the call through the follower that answered. In a large cluster do so at once, since
			// the jitter has used up the time for asking again.
			if hint.answered && (asks > detourAfter || jitter > Quick) {
				try(hint.from, 0)
			}
		case <-suggested:
			var target string
			target, addrs, suggested = r.current()
			try(target, delay)
		case <-ctx.Done():
			return answer[T]{addr: first, err: ctx.Err()}
		}
	}
}

// A leaderHint is one jobtracker's answer to the question of who leads.
type leaderHint struct {
	from, leader string
	answered     bool
}

func (r *Router) askWhoLeads(ctx context.Context, addr string, hints chan<- leaderHint) {
	res, err := api.NewClusterClient(Dial(r.http, addr)).Leader(ctx, &api.LeaderRequest{})
	send(ctx, hints, leaderHint{from: addr, leader: res.GetAddress(), answered: err == nil})
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
