// Package route gets a call to the leader, for clients and trackers alike.
//
// It repeats a call until the cluster gives a final answer, and when a
// jobtracker is slow it tries another alongside. Every call must therefore be
// safe to repeat, also concurrently.
package route

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
)

const (
	// LeaderHeader is set on a forwarded call's response, to the leader's address.
	LeaderHeader = "Drover-Leader"
	// ClusterHeader holds a cluster's id: on a response the jobtracker's, and on a
	// request the only one that may serve it.
	ClusterHeader = "Drover-Cluster"
	// RequestHeader holds a text that is the same in all tries of one call, and in no other.
	RequestHeader = "Drover-Request-Id"
)

// maxLearned bounds the addresses that a router keeps beyond its seeds.
const maxLearned = 8

// A Router remembers which jobtracker to call. It is safe for concurrent use.
//
// It keeps to the cluster that first answers it, since another may have the same
// keys. It follows that through a recovery, and lets go only when most of its seeds
// turn out to be in another.
type Router struct {
	http  *http.Client
	seeds int

	mu       sync.Mutex
	addrs    []string // the seeds, then leaders that we have heard of
	target   string
	lastHint string
	cluster  string
	rivals   map[string]bool // the seeds that are in another
	// suggested is closed, and replaced, when Suggest changes the target.
	suggested chan struct{}
	spread    time.Duration
	notBefore time.Time // of the next try, after one has failed
	lingering bool      // at a target that has refused us once
}

// New returns a router that starts from the jobtrackers at addrs.
func New(addrs []string, key *identity.Key) (*Router, error) {
	if len(addrs) == 0 {
		return nil, errors.New("no jobtracker address was given")
	}
	for _, addr := range addrs {
		if err := transport.CheckAddress(addr); err != nil {
			return nil, err
		}
	}
	r := &Router{
		http:      &http.Client{Transport: transport.NewHTTPTransport(key, identity.Jobtracker)},
		target:    addrs[0],
		rivals:    map[string]bool{},
		suggested: make(chan struct{}),
	}
	for _, addr := range addrs {
		if !slices.Contains(r.addrs, addr) {
			r.addrs = append(r.addrs, addr)
		}
	}
	r.seeds = len(r.addrs)
	return r, nil
}

// Close closes the router's idle connections.
func (r *Router) Close() { r.http.CloseIdleConnections() }

// SetSpread has the router wait up to d, at random, before it turns to another jobtracker.
// Thousands that turned at once would bury it in handshakes, time out, and turn again.
func (r *Router) SetSpread(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spread = d
}

// stagger returns a random part of the spread, and the whole.
func (r *Router) stagger() (part, whole time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return rand.N(r.spread + 1), r.spread
}

// untilTurn returns how long a call must wait before its next try.
func (r *Router) untilTurn() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(time.Until(r.notBefore), r.spread)
}

// Suggest names a new leader. Calls in progress try it too. It may lead another
// cluster, so it is ignored until the seeds have shown which is ours.
func (r *Router) Suggest(addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cluster == "" {
		return
	}
	r.aim(addr)
	close(r.suggested)
	r.suggested = make(chan struct{})
}

// Dial returns a client for the daemon at addr alone, with no retries.
func Dial(client connecthttp.HTTPClient, addr string) *connect.Client {
	return connect.NewClient(connecthttp.NewTransport(client, "https://"+addr,
		connecthttp.WithCompressors(),
		// Our own daemons bound what they send: orders, by the tracker's slots.
		connecthttp.WithReadMaxBytes(0),
	))
}

func (r *Router) current() (target string, addrs []string, suggested <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.target, r.addrs, r.suggested
}

func (r *Router) ownCluster() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cluster
}

// met records which cluster the jobtracker at addr is in, and whether it served us.
func (r *Router) met(addr, id string, served bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case id == "":
	case r.cluster == "" && served, transport.RecoveredFrom(id, r.cluster):
		r.cluster = id
	case transport.RecoveredFrom(r.cluster, id): // it was left behind
	case r.cluster == "" || r.cluster == id:
		delete(r.rivals, addr)
	case slices.Contains(r.addrs[:r.seeds], addr):
		if r.rivals[addr] = true; len(r.rivals) > r.seeds/2 {
			// Only the seeds may choose the next.
			r.cluster, r.addrs, r.target = "", r.addrs[:r.seeds], addr
			clear(r.rivals)
		}
	}
}

// answered records that addr works, and whom it forwarded to, if anyone.
func (r *Router) answered(addr, hint string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// We follow each hint once, since we may be able to reach only followers.
	if hint != "" && hint != r.lastHint {
		addr, r.lastHint = hint, hint
	}
	r.aim(addr)
	r.lingering = false
}

// failed moves on to the next jobtracker, unless another call has done so.
func (r *Router) failed(addr string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// An election is over before a crowd has waited its turn, so each keeps its connection for one more try.
	r.lingering = !r.lingering && r.spread > Held && fromServer(err) != nil
	if r.target == addr && !r.lingering {
		r.target = r.addrs[(slices.Index(r.addrs, addr)+1)%len(r.addrs)]
	}
	if now := time.Now(); now.After(r.notBefore) {
		r.notBefore = now.Add(rand.N(r.spread + 1))
	}
}

func (r *Router) aim(addr string) {
	r.target = addr
	if !slices.Contains(r.addrs, addr) {
		learned := r.addrs[max(r.seeds, len(r.addrs)-maxLearned+1):]
		r.addrs = slices.Concat(r.addrs[:r.seeds], learned, []string{addr})
	}
}
