package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/test/harness"
)

// SteadyRaft keeps a busy machine from causing elections that no test asked for.
const SteadyRaft = "--raft-timeout=1s"

// TrackerLost is what a leader logs when it gives a tracker up.
const TrackerLost = "tracker lost"

// A Scene is a cluster whose tasks note their starts in a ledger and then wait at a
// gate. So a test decides what is running when it acts, and sees for itself what
// runs again.
type Scene struct {
	*harness.Cluster
	Ledger *harness.Ledger
	Gate   *harness.Gate
	t      *testing.T
}

// NewScene lays out a cluster with SteadyRaft, and starts none of its daemons.
func NewScene(t *testing.T, config harness.Config) *Scene {
	t.Helper()
	config.JobtrackerFlags = append(config.JobtrackerFlags, SteadyRaft)
	c := harness.New(t, config)
	return &Scene{c, c.NewLedger(), c.NewGate(), t}
}

// Sweep returns the arguments of a job whose tasks enter the ledger, wait at the
// gate and print their results.
func (s *Scene) Sweep(tasks int, flags ...string) []string {
	args := append([]string{"--array", fmt.Sprint("1-", tasks)}, flags...)
	return append(append(args, "--"), s.Ledger.Before(s.Gate.Before("echo", "result", "{}")...)...)
}

// RunSweep starts `drover run` on such a job.
func (s *Scene) RunSweep(tasks int, flags ...string) *harness.Process {
	return s.Go(append([]string{"run"}, s.Sweep(tasks, flags...)...)...)
}

// RunToEnd runs such a job with the gate open, and returns its id.
func (s *Scene) RunToEnd(tasks int) string {
	s.t.Helper()
	s.Gate.Admit(tasks)
	job := s.Submit(s.Sweep(tasks)...)
	s.ExpectResults(s.Go("job", "output", job), tasks)
	return job
}

// ExpectResults requires a client to print the results of such a job, and exit 0.
func (s *Scene) ExpectResults(client *harness.Process, tasks int) {
	s.t.Helper()
	var want strings.Builder
	for task := range tasks {
		fmt.Fprintln(&want, "result", task+1)
	}
	ExpectEqual(s.t, "the job's output", client.Expect(0).Stdout, want.String())
}

// ExpectAttempts requires each task of a job to have this history, in the form
// "LOST on t1, SUCCEEDED on t2".
func (s *Scene) ExpectAttempts(job string, want ...string) {
	s.t.Helper()
	var got []string
	for _, task := range s.Tasks(job) {
		var attempts []string
		for _, a := range task.Attempts {
			attempts = append(attempts, a.State+" on "+a.Tracker)
		}
		got = append(got, strings.Join(attempts, ", "))
	}
	ExpectEqual(s.t, "the attempts of "+job, got, want)
}

// ExpectToLead hands leadership to a jobtracker, so that it answers from its own state.
func (s *Scene) ExpectToLead(n *harness.Node) {
	s.t.Helper()
	ExpectEqual(s.t, "the new leader", s.Run("cluster", "transfer", n.Name), n.Name+"\n")
}

// Logged reports whether any jobtracker's log holds text.
func (s *Scene) Logged(text string) bool {
	for _, n := range s.Jobtrackers {
		if strings.Contains(n.Log(), text) {
			return true
		}
	}
	return false
}

// ExpectUndisturbed requires that so many tasks started once each, that no tracker
// was given up, and that the replicas agree.
func (s *Scene) ExpectUndisturbed(tasks int) {
	s.t.Helper()
	s.Check()
	s.Ledger.ExpectOnce(tasks)
	if s.Logged(TrackerLost) {
		s.t.Error("a leader gave up a tracker that was alive")
	}
}

// ExpectEqual ends the test if got is not what is wanted.
func ExpectEqual[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// WaitFor waits until get returns what is wanted.
func WaitFor[V comparable](t *testing.T, what string, get func() V, want V) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s: got %v, want %v", what, got, want)
		}
		return nil
	})
}
