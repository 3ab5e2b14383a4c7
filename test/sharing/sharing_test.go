// Package sharing_test runs schedules on clusters of real processes, and holds their users to caps and
// time limits, as a team that shares one does. It tests behaviour; package cli has the wording.
package sharing_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

type scene struct {
	*scenario.Scene
	t *testing.T
}

// startScene starts a cluster with one tracker.
func startScene(t *testing.T, jobtrackers int, trackerFlags ...string) *scene {
	t.Helper()
	t.Parallel()
	s := &scene{scenario.NewScene(t, harness.Config{Jobtrackers: jobtrackers, Trackers: 1, TrackerFlags: trackerFlags, Metrics: true}), t}
	s.StartAll()
	return s
}

// user adds one, and returns the flag by which a command runs as them.
func (s *scene) user(name string) string {
	s.t.Helper()
	return "--key=" + s.AddUser(name, identity.User)
}

// query runs a command with --json.
func query[V any](s *scene, args ...string) (value V) {
	s.t.Helper()
	harness.Must(s.t, json.Unmarshal([]byte(s.Run(append(args, "--json")...)), &value))
	return value
}

// refuse runs a command that must be refused, with a message that has a phrase.
func (s *scene) refuse(phrase string, args ...string) {
	s.t.Helper()
	if refusal := s.Go(args...).Expect(2); !strings.Contains(refusal.Stderr, phrase) {
		s.t.Fatalf("want %q: %s", phrase, refusal)
	}
}

// await repeats a command until its stdout has a phrase.
func (s *scene) await(phrase string, args ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if got := s.Run(args...); !strings.Contains(got, phrase) {
			return fmt.Errorf("want %q from %q:\n%s", phrase, args, got)
		}
		return nil
	})
}

func (s *scene) timeLimit(job string) float64 {
	s.t.Helper()
	return query[struct {
		Seconds float64 `json:"time_limit_seconds"`
	}](s, "job", "status", job).Seconds
}
