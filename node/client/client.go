// Package client submits and watches jobs on a Drover cluster.
//
// A Client finds the leader, gets past one that is dead or frozen, and repeats
// calls through a failover without ever creating a job twice. Most methods give
// up after Config.Timeout without an answer. Those documented as waits outlast
// any outage, and end only with their context.
//
// A job is named by its id, or by its number alone. Branch on errors with
// errors.Is and this package's Err values, never on their wording.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/internal/route"
)

// DefaultTimeout is the Timeout of a Config that gives none.
const DefaultTimeout = 30 * time.Second

const (
	// holdMs is how long a jobtracker may hold a wait's call when there is no
	// news, and so how stale a report of progress can be.
	holdMs = 500
	// outageAfter is the silence that a wait reports. A failover is shorter.
	outageAfter = 5 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// Addrs holds the HOST:PORT of one or more jobtrackers. Give them all, so
	// that the client can do without any one.
	Addrs []string
	Key   *identity.Key
	// Timeout is how long one call is repeated for want of an answer.
	Timeout time.Duration
	// OnOutage, if set, is told why a wait has had no answer for some seconds.
	// The wait goes on.
	OnOutage func(error)
}

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	router   *route.Router
	timeout  time.Duration
	onOutage func(error)
	absences absences
}

// New returns a client. It makes no connection until the first call.
func New(config Config) (*Client, error) {
	if config.Key == nil {
		return nil, errors.New("no key was given; read one with identity.Load")
	}
	router, err := route.New(config.Addrs, config.Key)
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(config.Timeout, DefaultTimeout)
	return &Client{
		router: router, timeout: timeout, onOutage: config.OnOutage,
		absences: absences{grace: min(restartGrace, timeout/3), byTracker: map[string]absence{}},
	}, nil
}

// Close releases the client's connections.
func (c *Client) Close() { c.router.Close() }

// An rpc is a call that is ready to be made.
type rpc[Res any] struct {
	request proto.Message
	// try may be run many times, also at once.
	try func(context.Context, *connect.Client) (Res, error)
}

// bind makes an rpc of a service's constructor, one of its methods and a request.
func bind[Service any, Req proto.Message, Res any](service func(*connect.Client) Service, method func(Service, context.Context, Req) (Res, error), req Req) rpc[Res] {
	return rpc[Res]{req, func(ctx context.Context, conn *connect.Client) (Res, error) {
		return method(service(conn), ctx, req)
	}}
}

// once has a call take effect once at most, however late a try of it arrives.
func once[Res any](call rpc[Res]) rpc[Res] {
	id := rand.Text()
	return rpc[Res]{call.request, func(ctx context.Context, conn *connect.Client) (Res, error) {
		info, _ := connect.CallInfoForClientContext(ctx) // route gives each try its own
		info.RequestHeader().Set(route.RequestHeader, id)
		return call.try(ctx, conn)
	}}
}

// ask repeats a call until it is answered or the client's timeout has passed.
func ask[Res any](ctx context.Context, c *Client, call rpc[Res]) (Res, error) {
	return askWithin(ctx, c, c.timeout, route.Quick, call)
}

// await repeats a call, which the server may hold, for as long as ctx lasts.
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

func askWithin[Res any](ctx context.Context, c *Client, timeout, patience time.Duration, call rpc[Res]) (Res, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return repeat(ctx, c, patience, call)
}

func repeat[Res any](ctx context.Context, c *Client, patience time.Duration, call rpc[Res]) (res Res, err error) {
	if err := checkText(call.request.ProtoReflect()); err != nil {
		return res, err
	}
	res, err = route.Call(ctx, c.router, patience, call.try)
	return res, translate(err)
}
