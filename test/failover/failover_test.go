// Package failover_test injects one fault at a time into clusters of real
// processes, and checks Drover's promises through the command line.
//
// Tasks note their starts in a ledger and then wait at a gate, so a test decides
// what is running when the fault comes, and sees for itself what runs again.
package failover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/test/harness"
)

// steadyRaft keeps a busy machine from causing elections that no test asked for.
const steadyRaft = "--raft-timeout=1s"

// A scene is a cluster, with a ledger and a gate for its tasks.
type scene struct {
	*harness.Cluster
	t      *testing.T
	ledger *harness.Ledger
	gate   *harness.Gate
}

// newScene lays out three jobtrackers and some trackers, and starts none.
func newScene(t *testing.T, trackers int, jobtrackerFlags ...string) *scene {
	t.Helper()
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: 3, Trackers: trackers, Metrics: true, JobtrackerFlags: append(jobtrackerFlags, steadyRaft)})
	return &scene{c, t, c.NewLedger(), c.NewGate()}
}

func startScene(t *testing.T, trackers int, jobtrackerFlags ...string) *scene {
	t.Helper()
	s := newScene(t, trackers, jobtrackerFlags...)
	s.StartAll()
	return s
}

// job returns the arguments of a job whose tasks enter the ledger, wait at the
// gate and print their results.
func (s *scene) job(tasks int, flags ...string) []string {
	args := append([]string{"--array", fmt.Sprint("1-", tasks)}, flags...)
	return append(append(args, "--"), s.ledger.Before(s.gate.Before("echo", "result", "{}")...)...)
}

// run starts `drover run` on such a job.
func (s *scene) run(tasks int, flags ...string) *harness.Process {
	return s.Go(append([]string{"run"}, s.job(tasks, flags...)...)...)
}

// expectResults requires a client to print the results of such a job, and exit 0.
func (s *scene) expectResults(client *harness.Process, tasks int) {
	s.t.Helper()
	var want strings.Builder
	for task := range tasks {
		fmt.Fprintln(&want, "result", task+1)
	}
	expectEqual(s.t, "the job's output", client.Expect(0).Stdout, want.String())
}

// expectAttempts requires each task of a job to have this history, in the form
// "LOST on t1, SUCCEEDED on t2".
func (s *scene) expectAttempts(job string, want ...string) {
	s.t.Helper()
	var got []string
	for _, task := range s.Tasks(job) {
		var attempts []string
		for _, a := range task.Attempts {
			attempts = append(attempts, a.State+" on "+a.Tracker)
		}
		got = append(got, strings.Join(attempts, ", "))
	}
	expectEqual(s.t, "the attempts of "+job, got, want)
}

// logged reports whether any jobtracker's log holds text.
func (s *scene) logged(text string) bool {
	for _, n := range s.Jobtrackers {
		if strings.Contains(n.Log(), text) {
			return true
		}
	}
	return false
}

// expectUndisturbed requires that so many tasks started once each, that no tracker
// was given up, and that the replicas agree.
func (s *scene) expectUndisturbed(tasks int) {
	s.t.Helper()
	s.Check()
	s.ledger.ExpectOnce(tasks)
	if s.logged(trackerLost) {
		s.t.Error("a leader gave up a tracker that was alive")
	}
}

// trackerLost is what a leader logs when it gives a tracker up.
const trackerLost = "tracker lost"

func expectEqual[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// waitFor waits until get returns what is wanted.
func waitFor[V comparable](t *testing.T, what string, get func() V, want V) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s: got %v, want %v", what, got, want)
		}
		return nil
	})
}

func expectText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("want %q in:\n%s", want, got)
		}
	}
}

// lastWords returns the reason that a daemon last gave for exiting.
func lastWords(t *testing.T, n *harness.Node) string {
	t.Helper()
	messages := strings.Split("\n"+n.Log(), "\ndrover: ")
	if len(messages) == 1 {
		t.Fatalf("%s gave no reason for exiting", n.Name)
	}
	reason, _, _ := strings.Cut(messages[len(messages)-1], "\n")
	return reason
}
