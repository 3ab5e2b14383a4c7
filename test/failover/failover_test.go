// Package failover_test injects one fault at a time into clusters of real
// processes, and checks Drover's promises through the command line.
package failover_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

type scene struct {
	*scenario.Scene
	t *testing.T
}

// newScene lays out three jobtrackers and some trackers, and starts none.
func newScene(t *testing.T, trackers int, jobtrackerFlags ...string) *scene {
	t.Helper()
	t.Parallel()
	return &scene{scenario.NewScene(t, harness.Config{Jobtrackers: 3, Trackers: trackers, Metrics: true, JobtrackerFlags: jobtrackerFlags}), t}
}

func startScene(t *testing.T, trackers int, jobtrackerFlags ...string) *scene {
	t.Helper()
	s := newScene(t, trackers, jobtrackerFlags...)
	s.StartAll()
	return s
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
