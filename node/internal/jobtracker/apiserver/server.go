// Package apiserver answers a jobtracker's HTTP calls.
//
// Any jobtracker takes any call. It is authorised by the caller's certificate,
// and then served if this jobtracker leads, or forwarded to the one that does.
// Reads are linearizable, except Cluster.Status, which must answer without a
// leader.
package apiserver

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/history"
	"github.com/drover/drover/node/internal/jobtracker/leader"
	"github.com/drover/drover/node/internal/outputstore"
	"github.com/drover/drover/node/internal/route"
)

const (
	// maxRequestBytes leaves room for the largest log entry, spelled in JSON.
	maxRequestBytes = 2 << 20
	// bodyTimeout limits how long a stalled request holds on to resources. It equals a client's
	// default timeout.
	bodyTimeout = 30 * time.Second
)

// Config is what a Server answers from.
type Config struct {
	// Name is this jobtracker's.
	Name    string
	Key     *identity.Key
	Cluster *cluster.Node
	FSM     *fsm.FSM
	Leader  *leader.Leader
	History *history.Store
	Peers   *Peers
	// TCPOnly names the daemons that get no UDP packets, so that gossip reaches them only over
	// TCP.
	TCPOnly func() []string
	Log     hclog.Logger
}

// A Server is the http.Handler of a jobtracker's port.
type Server struct {
	Config
	mux         *http.ServeMux
	errors      *connecthttp.ErrorWriter
	trackers    *http.Client
	open        connections
	outputs     outputstore.Store
	outputFault atomic.Pointer[error] // why output.dir cannot be tended
	// These semaphores let only one check, and one restore, run at a time.
	checking, restoring chan struct{}
	// killing is held while a job is killed in format 1.
	killing sync.Mutex
}

// New returns a server.
func New(config Config) *Server {
	s := &Server{
		Config:    config,
		mux:       http.NewServeMux(),
		errors:    connecthttp.NewErrorWriter(),
		trackers:  &http.Client{Transport: transport.NewHTTPTransport(config.Key, identity.Tasktracker)},
		open:      connections{byConn: map[net.Conn]identity.Identity{}},
		checking:  make(chan struct{}, 1),
		restoring: make(chan struct{}, 1),
	}
	services := connect.NewServer(s.mapErrors)
	api.RegisterJobsHandler(services, jobsService{s})
	api.RegisterClusterHandler(services, clusterService{s})
	api.RegisterUsersHandler(services, usersService{s})
	api.RegisterSchedulesHandler(services, schedulesService{s})
	api.RegisterUsageHandler(services, usageService{s})
	api.RegisterWorkHandler(services, workService{s})
	api.RegisterReplicaHandler(services, replicaService{s})
	// JSON is typed by people, and a misspelt field must not change what a call does.
	strictJSON := connectproto.NewJSONCodec()
	strictJSON.UnmarshalOptions.DiscardUnknown = false
	connecthttp.Mount(s.mux, services, connecthttp.WithCodecs(connectproto.NewBinaryCodec(), strictJSON),
		connecthttp.WithCompressors(), connecthttp.WithReadMaxBytes(maxRequestBytes))
	return s
}

// Close closes the server's connections to trackers and stores.
func (s *Server) Close() {
	s.trackers.CloseIdleConnections()
	s.outputs.Close()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != api.ClusterRestoreProcedure {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // our server supports it
	}
	if _, pattern := s.mux.Handler(r); pattern == "" {
		http.NotFound(w, r)
		return
	}
	from := callerOf(r)
	if err := s.authorise(from, r.URL.Path); err != nil {
		s.refuse(w, r, err)
		return
	}
	own := s.Cluster.ID()
	w.Header().Set(route.ClusterHeader, own)
	if wanted := r.Header.Get(route.ClusterHeader); wanted != "" && wanted != own {
		s.refuse(w, r, connect.Errorf(connect.CodeUnavailable,
			"jobtracker %s belongs to another cluster than the jobtracker that answered before; list only the jobtrackers of one cluster", s.Name))
		return
	}
	r = r.WithContext(context.WithValue(r.Context(), callerKey{}, from))

	switch r.URL.Path {
	case api.ClusterLeaderProcedure, api.ClusterStatusProcedure,
		api.ReplicaDigestProcedure, api.ReplicaListCatalogProcedure, api.ReplicaReadRecordProcedure:
		s.mux.ServeHTTP(w, r)
	default:
		s.serveAtLeader(w, r, from)
	}
}

// acquire takes a semaphore, unless ctx ends first.
func acquire(ctx context.Context, semaphore chan struct{}) (release func(), err error) {
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
