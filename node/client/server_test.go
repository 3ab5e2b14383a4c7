package client_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const jobID = "job_202612251200_0007"

var errNoLeader = connect.NewError(connect.CodeUnavailable, "there is no leader")

// A jobtracker gives the answers that a test scripts, over real TLS on loopback.
type jobtracker struct {
	api.UnimplementedJobsHandler
	api.UnimplementedClusterHandler

	putChunk   func(*api.PutChunkRequest) (*api.PutChunkResponse, error)
	submit     func(*api.SubmitRequest) (*api.SubmitResponse, error)
	getJob     func(*api.GetJobRequest) (*api.GetJobResponse, error)
	listJobs   func(*api.ListJobsRequest) (*api.ListJobsResponse, error)
	listTasks  func(*api.ListTasksRequest) (*api.ListTasksResponse, error)
	getTask    func(*api.GetTaskRequest) (*api.GetTaskResponse, error)
	readOutput func(*api.ReadOutputRequest) (*api.ReadOutputResponse, error)
	transfer   func(*api.TransferRequest) (*api.TransferResponse, error)
	jobEvents  func(*api.ListJobEventsRequest) (*api.ListEventsResponse, error)
	trackers   func() []*api.Tracker
	status     *api.StatusResponse
}

func (j *jobtracker) PutChunk(_ context.Context, req *api.PutChunkRequest) (*api.PutChunkResponse, error) {
	return j.putChunk(req)
}

func (j *jobtracker) Submit(_ context.Context, req *api.SubmitRequest) (*api.SubmitResponse, error) {
	return j.submit(req)
}

func (j *jobtracker) GetJob(_ context.Context, req *api.GetJobRequest) (*api.GetJobResponse, error) {
	if j.getJob == nil { // the client only wants a pause
		return &api.GetJobResponse{}, nil
	}
	return j.getJob(req)
}

func (j *jobtracker) ListJobs(_ context.Context, req *api.ListJobsRequest) (*api.ListJobsResponse, error) {
	return j.listJobs(req)
}

func (j *jobtracker) ListTasks(_ context.Context, req *api.ListTasksRequest) (*api.ListTasksResponse, error) {
	return j.listTasks(req)
}

func (j *jobtracker) GetTask(_ context.Context, req *api.GetTaskRequest) (*api.GetTaskResponse, error) {
	return j.getTask(req)
}

func (j *jobtracker) ReadOutput(_ context.Context, req *api.ReadOutputRequest) (*api.ReadOutputResponse, error) {
	return j.readOutput(req)
}

func (j *jobtracker) ListJobEvents(_ context.Context, req *api.ListJobEventsRequest) (*api.ListEventsResponse, error) {
	return j.jobEvents(req)
}

func (j *jobtracker) Transfer(_ context.Context, req *api.TransferRequest) (*api.TransferResponse, error) {
	return j.transfer(req)
}

func (j *jobtracker) Status(context.Context, *api.StatusRequest) (*api.StatusResponse, error) {
	return cmp.Or(j.status, &api.StatusResponse{Leader: "jt1"}), nil
}

func (j *jobtracker) ListTrackers(context.Context, *api.ListTrackersRequest) (*api.ListTrackersResponse, error) {
	if j.trackers == nil {
		return &api.ListTrackersResponse{}, nil
	}
	return &api.ListTrackersResponse{Trackers: j.trackers()}, nil
}

// dial serves j, and returns a client of it. The client has the cluster's admin
// key unless config brings another.
func (j *jobtracker) dial(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	own, admin := newKeys(t)
	services, mux := connect.NewServer(), http.NewServeMux()
	api.RegisterJobsHandler(services, j)
	api.RegisterClusterHandler(services, j)
	connecthttp.Mount(mux, services)
	server := httptest.NewUnstartedServer(mux)
	server.TLS, server.EnableHTTP2 = own.ServerTLS(), true
	server.StartTLS()
	t.Cleanup(server.Close)

	config.Addrs = []string{server.Listener.Addr().String()}
	if config.Key == nil {
		config.Key = admin
	}
	c, err := client.New(config)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func newKeys(t *testing.T) (jobtracker, admin *identity.Key) {
	t.Helper()
	dir := t.TempDir()
	must(t, identity.Init(dir))
	jobtracker, err := identity.Load(filepath.Join(dir, identity.Jobtracker.File()))
	must(t, err)
	admin, err = identity.Load(filepath.Join(dir, identity.Admin.File()))
	must(t, err)
	return jobtracker, admin
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
