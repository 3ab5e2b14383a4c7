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
	"errors"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/internal/route"
)

// DefaultTimeout is the Timeout of a Config that gives none.
const DefaultTimeout = 30 * time.Second

const (
	// holdMs is how long a jobtracker may hold a long poll when nothing changes. It is also how
	// old a report of progress can be.
	holdMs = 500
	// outageAfter is how long a wait goes unanswered before OnOutage is called. A failover is
	// shorter.
	outageAfter = 5 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// Addrs holds the HOST:PORT of one or more jobtrackers. Give them all, so
	// that the client can do without any one.
	Addrs []string
	Key   *identity.Key
	// Timeout is how long a call is retried while no jobtracker answers.
	Timeout time.Duration
	// OnOutage, if set, is told why a wait has had no answer for some seconds.
	// The wait goes on.
	OnOutage func(error)
}

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	router         *route.Router
	timeout        time.Duration
	onOutage       func(error)
	trackerOutages trackerOutages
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
		trackerOutages: trackerOutages{grace: min(restartGrace, timeout/3), byTracker: map[string]trackerOutage{}},
	}, nil
}

// Close releases the client's connections.
func (c *Client) Close() { c.router.Close() }
