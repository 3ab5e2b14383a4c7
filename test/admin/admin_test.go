// Package admin_test administers clusters of real processes as an operator would,
// and checks who may do what to them. It tests behaviour; package cli has the wording.
package admin_test

import (
	"errors"
	"iter"
	"slices"
	"testing"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// slots is how many tasks a tracker of the harness runs at once.
const slots = 2

type scene struct {
	*scenario.Scene
	t *testing.T
}

func newScene(t *testing.T, config harness.Config) *scene {
	t.Helper()
	return &scene{scenario.NewScene(t, config), t}
}

func startScene(t *testing.T, jobtrackers, trackers int) *scene {
	t.Helper()
	s := newScene(t, harness.Config{Jobtrackers: jobtrackers, Trackers: trackers})
	s.StartAll()
	return s
}

// refuse runs a command that must be refused.
func (s *scene) refuse(args ...string) {
	s.t.Helper()
	s.Go(args...).Expect(2)
}

// acts returns the cluster's events, but for the elections that a busy machine may cause.
func (s *scene) acts() []*api.Event {
	s.t.Helper()
	events := collect(s.t, s.Client().ClusterEvents(s.t.Context(), false))
	return slices.DeleteFunc(events, func(e *api.Event) bool { return e.Kind == "leader_elected" })
}

// expectActors requires the cluster's events of one kind to be by these, in order.
func (s *scene) expectActors(kind string, want ...string) {
	s.t.Helper()
	var got []string
	for _, e := range s.Events(kind) {
		got = append(got, e.By)
	}
	scenario.ExpectEqual(s.t, "who is named in the events "+kind, got, want)
}

func collect[V any](t *testing.T, sequence iter.Seq2[V, error]) (all []V) {
	t.Helper()
	for value, err := range sequence {
		harness.Must(t, err)
		all = append(all, value)
	}
	return all
}

func expectRefused(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, client.ErrRefused) {
		t.Fatalf("%s: got %v, want a refusal", what, err)
	}
}
