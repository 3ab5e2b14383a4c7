package apiserver

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

// Peers calls the other jobtrackers of one cluster.
type Peers struct {
	http    *http.Client
	cluster func() string
}

// NewPeers takes a function that returns the cluster's id.
func NewPeers(key *identity.Key, cluster func() string) *Peers {
	return &Peers{&http.Client{Transport: transport.NewHTTPTransport(key, identity.Jobtracker)}, cluster}
}

// Close closes the idle connections.
func (p *Peers) Close() { p.http.CloseIdleConnections() }

// Client returns a client for a member. Should another cluster have taken its
// address, the calls fail.
func (p *Peers) Client(m cluster.Member) api.ReplicaClient { return api.NewReplicaClient(p.dial(m)) }

func (p *Peers) dial(m cluster.Member) *connect.Client {
	return route.Dial(pinned{persistent{p.http}, p.cluster()}, m.Address)
}

// HasHistory reports whether a member's catalog is complete through a place.
func (p *Peers) HasHistory(ctx context.Context, m cluster.Member, through uint64) bool {
	if through == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	catalog, err := p.Client(m).ListCatalog(ctx, new(api.ListCatalogRequest))
	return err == nil && catalog.Through >= through
}

type pinned struct {
	persistent
	cluster string
}

func (p pinned) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set(route.ClusterHeader, p.cluster)
	return p.persistent.Do(r)
}

// persistent makes a call that is safe to repeat a second time, if the first has no
// answer. A pooled connection to a daemon that has restarted fails once.
type persistent struct{ *http.Client }

func (p persistent) Do(r *http.Request) (*http.Response, error) {
	res, err := p.Client.Do(r)
	if err == nil || r.GetBody == nil || r.Context().Err() != nil {
		return res, err
	}
	again := r.Clone(r.Context())
	if again.Body, err = r.GetBody(); err != nil {
		return nil, err
	}
	return p.Client.Do(again)
}
