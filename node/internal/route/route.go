// Package route gets a call to the leader, for clients and trackers alike.
//
// It repeats a call until the cluster gives a final answer. When a jobtracker is slow, it hedges: it sends
// the same call to another without giving up the first. Every call must therefore be safe to repeat, also
// concurrently.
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
// Two clusters can have the same keys, as when a backup is restored beside its original. So a Router
// sticks to the cluster that first answers it, and to any that is recovered from that one. It lets go only
// when most of its seeds, the addresses that it was given, turn out to be in another cluster.
type Router struct {
	http  *http.Client
	seeds int

	mu           sync.Mutex
	addrs        []string        // the seeds, and then leaders that we have learned of
	target       string          // where the next call goes
	lastHint     string          // the leader that a follower last named
	cluster      string          // the id of our cluster, once one has answered
	foreignSeeds map[string]bool // the seeds that are in another cluster
	// suggested is closed, and replaced, when Suggest changes the target.
	suggested      chan struct{}
	jitter         time.Duration
	notBefore      time.Time // the earliest time for the next try, after one has failed
	retryingTarget bool      // the target has refused one try, and gets one more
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
		http:         &http.Client{Transport: transport.NewHTTPTransport(key, identity.Jobtracker)},
		target:       addrs[0],
		foreignSeeds: map[string]bool{},
		suggested:    make(chan struct{}),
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

// SetJitter has the router wait a random time of up to d before it turns to another jobtracker. If
// thousands of trackers turned at once, they would bury it in TLS handshakes, time out, and turn again.
func (r *Router) SetJitter(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jitter = d
}

// largeCluster reports whether a jitter is that of more than a thousand trackers.
func largeCluster(jitter time.Duration) bool { return jitter > 2*time.Second }

// drawJitter returns a random delay within the jitter, and the jitter itself.
func (r *Router) drawJitter() (part, whole time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return rand.N(r.jitter + 1), r.jitter
}

// untilNextTry returns how long a call must wait before its next try.
func (r *Router) untilNextTry() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(time.Until(r.notBefore), r.jitter)
}

// Suggest names a new leader, as gossip has announced it. Calls in progress try it too. It might lead
// another cluster, so it is ignored until we know which cluster is ours.
func (r *Router) Suggest(addr string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cluster == "" {
		return
	}
	r.setTarget(addr)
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

// noteCluster records that the jobtracker at addr is in the cluster with the given id. served means that
// it gave a final answer.
func (r *Router) noteCluster(addr, id string, served bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case id == "":
	case r.cluster == "" && served, transport.RecoveredFrom(id, r.cluster):
		r.cluster = id
	case transport.RecoveredFrom(r.cluster, id): // it is a node of the cluster from before a recovery
	case r.cluster == "" || r.cluster == id:
		delete(r.foreignSeeds, addr)
	case slices.Contains(r.addrs[:r.seeds], addr):
		if r.foreignSeeds[addr] = true; len(r.foreignSeeds) > r.seeds/2 {
			// Forget the learned addresses too, so that only a seed can decide which cluster is ours next.
			r.cluster, r.addrs, r.target = "", r.addrs[:r.seeds], addr
			clear(r.foreignSeeds)
		}
	}
}

// answered records that the jobtracker at addr works. hint is the leader that it forwarded the call to, if
// it did.
func (r *Router) answered(addr, hint string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Go straight to the leader next time, but try that only once for each leader: we may be able to reach
	// only followers.
	if hint != "" && hint != r.lastHint {
		addr, r.lastHint = hint, hint
	}
	r.setTarget(addr)
	r.retryingTarget = false
}

// failed moves on to the next jobtracker, unless another call has done so.
func (r *Router) failed(addr string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// In a large cluster the jitter is longer than an election. A jobtracker that answered "no leader"
	// will have one by our next try, so we keep the connection and spare another a handshake.
	r.retryingTarget = !r.retryingTarget && largeCluster(r.jitter) && fromServer(err) != nil
	if r.target == addr && !r.retryingTarget {
		r.target = r.addrs[(slices.Index(r.addrs, addr)+1)%len(r.addrs)]
	}
	if now := time.Now(); now.After(r.notBefore) {
		r.notBefore = now.Add(rand.N(r.jitter + 1))
	}
}

// setTarget directs calls to addr, and adds it to the known addresses.
func (r *Router) setTarget(addr string) {
	r.target = addr
	if !slices.Contains(r.addrs, addr) {
		learned := r.addrs[max(r.seeds, len(r.addrs)-maxLearned+1):]
		r.addrs = slices.Concat(r.addrs[:r.seeds], learned, []string{addr})
	}
}
