package telemetry_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"
	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/drover/drover/node/internal/telemetry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func alwaysReady() error { return nil }

func listen(t *testing.T, addr string, ready func() error) *telemetry.Server {
	t.Helper()
	s, err := telemetry.Listen(addr, ready, hclog.NewNullLogger())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// expect makes a request such as "GET /metrics", and checks the answer.
func expect(t *testing.T, s *telemetry.Server, request string, status int, texts ...string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.Addr()+path, nil)
	must(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	if resp.StatusCode != status {
		t.Errorf("%s: got status %d, want %d", request, resp.StatusCode, status)
	}
	for _, text := range texts {
		if !strings.Contains(string(body), text) {
			t.Errorf("%s: no %q in:\n%s", request, text, body)
		}
	}
}

func TestExposesRaftsMetrics(t *testing.T) {
	s := listen(t, "127.0.0.1:0", alwaysReady)

	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "only", hclog.NewNullLogger()
	config.HeartbeatTimeout, config.LeaderLeaseTimeout = 20*time.Millisecond, 20*time.Millisecond
	store := raft.NewInmemStore()
	addr, transport := raft.NewInmemTransport("")
	node, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), transport)
	must(t, err)
	defer func() { must(t, node.Shutdown().Error()) }()
	must(t, node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "only", Address: addr}}}).Error())
	<-node.LeaderCh()
	must(t, node.Apply([]byte("entry"), 0).Error())

	expect(t, s, "GET /metrics", http.StatusOK, "\ndrover_raft_apply ", "\ndrover_raft_state_leader ", "\ngo_goroutines ")
}

func TestServersShareOneSink(t *testing.T) {
	first := listen(t, "127.0.0.1:0", alwaysReady)
	metrics.SetGauge([]string{"test", "slots"}, 4)
	second := listen(t, "127.0.0.1:0", alwaysReady)
	for _, s := range []*telemetry.Server{first, second} {
		expect(t, s, "GET /metrics", http.StatusOK, "\ndrover_test_slots 4\n")
	}
}

func TestProbes(t *testing.T) {
	var hasLeader atomic.Bool
	s := listen(t, "127.0.0.1:0", func() error {
		if !hasLeader.Load() {
			return errors.New("no leader")
		}
		return nil
	})
	expect(t, s, "GET /healthz", http.StatusOK, "ok")
	expect(t, s, "GET /readyz", http.StatusServiceUnavailable, "no leader")
	hasLeader.Store(true)
	expect(t, s, "GET /readyz", http.StatusOK, "ok")
}

func TestServesNothingElse(t *testing.T) {
	s := listen(t, "127.0.0.1:0", alwaysReady)
	for _, path := range []string{"/", "/debug/pprof/", "/debug/vars", "/metrics/x"} {
		expect(t, s, "GET "+path, http.StatusNotFound)
	}
	expect(t, s, "POST /metrics", http.StatusMethodNotAllowed)
}

func TestPortIsHeldUntilClose(t *testing.T) {
	s := listen(t, "127.0.0.1:0", alwaysReady)
	_, err := telemetry.Listen(s.Addr(), alwaysReady, hclog.NewNullLogger())
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), "--metrics") || !strings.Contains(err.Error(), s.Addr()) {
		t.Errorf("got error %v, want one that names the address in use and --metrics", err)
	}
	must(t, s.Close())
	expect(t, listen(t, s.Addr(), alwaysReady), "GET /healthz", http.StatusOK)
}
