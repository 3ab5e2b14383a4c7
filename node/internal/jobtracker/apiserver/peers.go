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

// NewPeers returns Peers that call with the given key. cluster returns the cluster's id, which
// is unknown until the cluster has formed.
func NewPeers(key *identity.Key, cluster func() string) *Peers {
	return &Peers{&http.Client{Transport: transport.NewHTTPTransport(key, identity.Jobtracker)}, cluster}
}

// Close closes the idle connections.
func (p *Peers) Close() { p.http.CloseIdleConnections() }

// Client returns a client for a member. Should another cluster have taken its
// address, the calls fail.
func (p *Peers) Client(m cluster.Member) api.ReplicaClient { return api.NewReplicaClient(p.dial(m)) }

func (p *Peers) dial(m cluster.Member) *connect.Client {
	return route.Dial(clusterClient{retryingClient{p.http}, p.cluster()}, m.Address)
}

// HasHistory reports whether a member's catalog has every job up to a sequence number.
func (p *Peers) HasHistory(ctx context.Context, m cluster.Member, through uint64) bool {
	if through == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	catalog, err := p.Client(m).ListCatalog(ctx, new(api.ListCatalogRequest))
	return err == nil && catalog.Through >= through
}

// clusterClient sends our cluster's id with each call, so that a jobtracker of another cluster
// refuses it.
type clusterClient struct {
	retryingClient
	cluster string
}

func (p clusterClient) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set(route.ClusterHeader, p.cluster)
	return p.retryingClient.Do(r)
}

// retryingClient sends a request once more if it gets no response, since a pooled connection to
// a daemon that has restarted fails on its first use. Use it only for idempotent calls.
type retryingClient struct{ *http.Client }

func (p retryingClient) Do(r *http.Request) (*http.Response, error) {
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
