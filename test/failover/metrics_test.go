package failover_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/drover/drover/test/harness"
)

// expectPage waits until a URL gives this status, and a body with a line for each pattern.
func expectPage(t *testing.T, url string, status int, lines ...string) {
	t.Helper()
	client := http.Client{Timeout: harness.Patience}
	harness.Eventually(t, func() error {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		if response.StatusCode != status {
			return fmt.Errorf("%s gives %s, want %d: %q", url, response.Status, status, body)
		}
		for _, line := range lines {
			if !regexp.MustCompile("(?m)^" + line + "$").Match(body) {
				return fmt.Errorf("%s has no line like %q:\n%s", url, line, body)
			}
		}
		return nil
	})
}

func TestMetricsAndProbesFollowTheCluster(t *testing.T) {
	s := newScene(t, 1)
	site := map[*harness.Node]string{}
	for _, n := range s.Nodes() {
		addr := harness.ReserveAddr(t)
		n.Flags, site[n] = append(n.Flags, "--metrics", addr), "http://"+addr
	}

	// Daemons without a cluster are alive, but not ready.
	tracker := s.Node("t1")
	for _, n := range []*harness.Node{s.Node("jt1"), tracker} {
		n.Start()
		expectPage(t, site[n]+"/healthz", http.StatusOK, "ok")
		expectPage(t, site[n]+"/readyz", http.StatusServiceUnavailable)
	}
	s.StartAll()
	for _, n := range s.Nodes() {
		expectPage(t, site[n]+"/readyz", http.StatusOK, "ok")
	}

	s.RunToEnd(3)
	const positive = ` [1-9].*`
	leader := s.Leader()
	expectPage(t, site[leader]+"/metrics", http.StatusOK,
		`drover_raft_apply`+positive,
		`drover_raft_commitTime_count`+positive,
		`drover_memberlist_\w+`+positive,
		`drover_leader 1`,
		`drover_slots 2`,
		`drover_jobs_ended\{state="succeeded"\} 1`,
		`drover_attempts_ended\{outcome="succeeded"\} 3`,
	)
	expectPage(t, site[tracker]+"/metrics", http.StatusOK, `drover_memberlist_\w+`+positive, `drover_tracker_attempts 0`)

	harness.Kill(s.Followers()...)
	expectPage(t, site[leader]+"/readyz", http.StatusServiceUnavailable, "no leader")
	expectPage(t, site[leader]+"/healthz", http.StatusOK, "ok")
	expectPage(t, site[leader]+"/metrics", http.StatusOK, `drover_leader 0`)

	s.StartAll()
	s.ExpectUndisturbed(3)
}
