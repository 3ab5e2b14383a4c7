package route

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/cluster/pkg/wait"
)

// Values for hedgeAfter: how long a call waits for its jobtracker before it asks the others who leads.
const (
	Quick = 250 * time.Millisecond
	Held  = 2 * time.Second // for a call that the server may hold
)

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
