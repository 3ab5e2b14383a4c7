package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/node/internal/route"
)

// An rpc is a call that is ready to be made.
type rpc[Res any] struct {
	request proto.Message
	// try makes one attempt at the call. It may be run many times, and concurrently.
	try func(context.Context, *connect.Client) (Res, error)
}

// bind makes an rpc of a service's constructor, one of its methods and a request.
func bind[Service any, Req proto.Message, Res any](service func(*connect.Client) Service, method func(Service, context.Context, Req) (Res, error), req Req) rpc[Res] {
	return rpc[Res]{req, func(ctx context.Context, conn *connect.Client) (Res, error) {
		return method(service(conn), ctx, req)
	}}
}

// ask repeats a call until it is answered or the client's timeout has passed.
func ask[Res any](ctx context.Context, c *Client, call rpc[Res]) (Res, error) {
	return askWithin(ctx, c, c.timeout, route.Quick, call)
}

// await makes a long poll, and repeats it through any outage until it is answered or ctx ends.
func await[Res any](ctx context.Context, c *Client, call rpc[Res]) (Res, error) {
	if c.onOutage != nil {
		res, err := askWithin(ctx, c, min(outageAfter, max(c.timeout, route.Held)), route.Held, call)
		if !errors.Is(err, ErrNoAnswer) || ctx.Err() != nil {
			return res, err
		}
		c.onOutage(err)
	}
	return repeat(ctx, c, route.Held, call)
}

// askWithin is ask with its own timeout. patience is how long one jobtracker may stay silent
// before the client looks for another leader.
func askWithin[Res any](ctx context.Context, c *Client, timeout, hedgeAfter time.Duration, call rpc[Res]) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return repeat(ctx, c, hedgeAfter, call)
}

func repeat[Res any](ctx context.Context, c *Client, hedgeAfter time.Duration, call rpc[Res]) (res Res, err error) {
	if err := checkText(call.request.ProtoReflect()); err != nil {
		return res, err
	}
	// All tries carry one request id, so that a try which arrives late cannot undo a later call.
	id := rand.Text()
	res, err = route.Call(ctx, c.router, hedgeAfter, func(ctx context.Context, conn *connect.Client) (Res, error) {
		info, _ := connect.CallInfoForClientContext(ctx) // route gives each try its own
		info.RequestHeader().Set(route.RequestHeader, id)
		return call.try(ctx, conn)
	})
	return res, translate(err)
}

// yieldPage yields err, or else each item. It reports whether to go on.
func yieldPage[T any](yield func(*T, error) bool, items []*T, err error) bool {
	if err != nil {
		yield(nil, err)
		return false
	}
	for _, item := range items {
		if !yield(item, nil) {
			return false
		}
	}
	return true
}
