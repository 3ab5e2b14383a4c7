package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/lifecycle"
)

func TestMain(m *testing.M) {
	if code, isRunner := RunnerMain(os.Args); isRunner {
		os.Exit(code)
	}
	goleak.VerifyTestMain(m)
}

func newHooks(t *testing.T) *lifecycle.Hooks {
	hooks := lifecycle.NewHooks(hclog.NewNullLogger())
	t.Cleanup(func() {
		if err := hooks.Run(); err != nil {
			t.Error(err)
		}
	})
	return hooks
}

type keyDir string

func newKeys(t *testing.T) keyDir {
	dir := t.TempDir()
	if err := identity.Init(dir); err != nil {
		t.Fatal(err)
	}
	return keyDir(dir)
}

func (d keyDir) key(t *testing.T, role identity.Role) *identity.Key {
	key, err := identity.Load(filepath.Join(string(d), role.File()))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// post makes a call in JSON as curl would, until the answer is not "unavailable".
func post(t *testing.T, key *identity.Key, addr, procedure, body string, header http.Header) (*http.Response, string) {
	t.Helper()
	client := &http.Client{Transport: transport.NewHTTPTransport(key, identity.Jobtracker)}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+addr+procedure, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		if header != nil {
			req.Header = header.Clone()
		}
		req.Header.Set("Content-Type", "application/json")
		res, err := client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		text, err := io.ReadAll(res.Body)
		if res.Body.Close(); err != nil {
			t.Fatal(err)
		}
		if res.StatusCode != http.StatusServiceUnavailable {
			return res, string(text)
		}
	}
}

//nolint:bodyclose // post has closed it
func TestEveryJobtrackerAuthorisesTheOriginalCaller(t *testing.T) {
	keys := newKeys(t)
	var addrs []string
	for i := range 2 {
		config := Config{Name: fmt.Sprint("jt", i), DataDir: t.TempDir(), Listen: "127.0.0.1:0", Join: addrs, Key: keys.key(t, identity.Jobtracker)}
		daemon, err := StartJobtracker(t.Context(), JobtrackerConfig{Config: config, Expect: 2, RaftTimeout: 2 * time.Second}, newHooks(t))
		if err != nil {
			t.Fatal(err)
		}
		addrs = append(addrs, daemon.Addr())
	}

	const submit = `{"idempotencyKey": "k", "spec": {"command": ["dHJ1ZQ=="], "env": ["Sz1zZWNyZXQ="]}}` // true, K=secret
	admin, tracker := keys.key(t, identity.Admin), keys.key(t, identity.Tasktracker)
	var forwarded int
	for _, addr := range addrs {
		if res, text := post(t, admin, addr, api.JobsSubmitProcedure, submit, nil); !strings.Contains(text, "_0001") {
			t.Fatalf("submit: %s", text)
		} else if res.Header.Get(route.LeaderHeader) != "" {
			forwarded++
		}
		if _, text := post(t, admin, addr, api.JobsGetJobProcedure, `{"job": "1", "withSpec": true}`, nil); !strings.Contains(text, `"admin"`) || !strings.Contains(text, `"Sw=="`) {
			t.Errorf("the job is not the admin's, or shows its environment: %s", text)
		}

		claim := http.Header{"Drover-Caller": {"name=admin&role=admin"}}
		for _, c := range []struct {
			key       *identity.Key
			procedure string
			body      string
			want      int
		}{
			{tracker, api.JobsSubmitProcedure, submit, http.StatusForbidden},
			{tracker, api.ClusterStatusProcedure, "{}", http.StatusForbidden},
			{tracker, api.ClusterLeaderProcedure, "{}", http.StatusOK},
			{admin, api.WorkHeartbeatProcedure, "{}", http.StatusForbidden},
			{admin, api.ReplicaDigestProcedure, "{}", http.StatusForbidden},
			{admin, "/drover.v1.Jobs/Nothing", "{}", http.StatusNotImplemented},
			{admin, "/", "{}", http.StatusNotFound},
			{tracker, api.WorkHeartbeatProcedure, "{}", http.StatusBadRequest},
			{admin, api.JobsSubmitProcedure, "{}", http.StatusBadRequest},
			{admin, api.JobsSubmitProcedure, `{"idempotencyKey": "x"}`, http.StatusBadRequest},
			{admin, api.JobsPutChunkProcedure, "{}", http.StatusBadRequest},
			{admin, api.JobsGetTaskProcedure, `{"job": "1", "number": 2}`, http.StatusNotFound},
			{admin, api.JobsListTasksProcedure, `{"job": "1", "from": 99, "follow": true, "holdMs": 9}`, http.StatusOK},
		} {
			if res, text := post(t, c.key, addr, c.procedure, c.body, claim); res.StatusCode != c.want {
				t.Errorf("%s of %s with %s: %s %s", c.procedure, c.key.Identity().Role, c.body, res.Status, text)
			}
		}
	}
	if forwarded != 1 {
		t.Errorf("%d of the two submits were forwarded", forwarded)
	}
}

func TestThrowawayLeavesNothingBehind(t *testing.T) {
	tmp, hooks := t.TempDir(), newHooks(t)
	t.Setenv("TMPDIR", tmp)
	if _, err := StartLocal(t.Context(), LocalConfig{Throwaway: true}, hooks); err != nil {
		t.Fatal(err)
	}
	if err := hooks.Run(); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(tmp); len(left) > 0 || err != nil {
		t.Errorf("left %v: %v", left, err)
	}
}

func TestFailedStartFreesWhatItTook(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	config := JobtrackerConfig{Config: Config{Name: "jt", DataDir: t.TempDir(), Listen: busy.Addr().String(), Key: newKeys(t).key(t, identity.Jobtracker)}}
	if _, err := StartJobtracker(t.Context(), config, newHooks(t)); err == nil {
		t.Fatal("started on a busy port")
	}
	config.Listen = "127.0.0.1:0"
	if _, err := StartJobtracker(t.Context(), config, newHooks(t)); err != nil {
		t.Error(err)
	}
}

func TestAdvertisedAddress(t *testing.T) {
	anywhere, one := &net.TCPAddr{IP: net.IPv6unspecified, Port: 7420}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 5), Port: 7420}
	for _, c := range []struct {
		config Config
		bound  *net.TCPAddr
		want   string
	}{
		{Config{}, one, "127.0.0.5:7420"},
		{Config{Join: []string{"127.0.0.1:1"}}, anywhere, "127.0.0.1:7420"},
		{Config{Advertise: "jt1.example"}, anywhere, "jt1.example:7420"},
		{Config{Advertise: "::1"}, anywhere, "[::1]:7420"},
		{Config{Advertise: "jt1.example:9"}, one, "jt1.example:9"},
		{Config{Advertise: "0.0.0.0:9"}, one, ""},
		{Config{Advertise: "jt1:http"}, one, ""},
		// A resolver fails a name with an empty label without sending a query.
		{Config{Join: []string{"127.0.0.1:1", "no..such:1"}}, anywhere, ""},
	} {
		got, err := "", c.config.checkAdvertise()
		if err == nil {
			got, err = c.config.advertised(c.bound)
		}
		if got != c.want || (err == nil) == (got == "") {
			t.Errorf("%+v on %s: %q, %v", c.config, c.bound, got, err)
		}
	}
}
