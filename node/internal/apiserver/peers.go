package apiserver

import (
	"context"
	"net/http"
	"time"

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
func (p *Peers) Client(m cluster.Member) api.ReplicaClient {
	return api.NewReplicaClient(route.Dial(pinned{p.http, p.cluster()}, m.Address))
}

// HasHistory reports whether a member's catalog is complete through a place.
func (p *Peers) HasHistory(ctx context.Context, m cluster.Member, through uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	catalog, err := p.Client(m).ListCatalog(ctx, new(api.ListCatalogRequest))
	return err == nil && catalog.Through >= through
}

type pinned struct {
	*http.Client
	cluster string
}

func (p pinned) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set(route.ClusterHeader, p.cluster)
	return p.Client.Do(r)
}
