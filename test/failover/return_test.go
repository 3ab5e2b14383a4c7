package failover_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// freezeUntilLost freezes t1, and waits until the cluster has given up the first task of a job.
func (s *scene) freezeUntilLost(job string) {
	s.t.Helper()
	s.Set("tracker.grace=2s", "tracker.expiry=2s")
	harness.Freeze(s.Node("t1"))
	scenario.WaitFor(s.t, "the attempt", func() string { return s.Tasks(job)[0].Attempts[0].State }, "LOST")
	s.Set("tracker.expiry=60s", "tracker.grace=60s")
}

func TestLateTrackerKeepsAttemptsThatStartedNowhereElse(t *testing.T) {
	s := startScene(t, 1)
	client := s.RunSweep(2)
	job := s.Ledger.Wait(2)[0].Job
	s.freezeUntilLost(job)

	s.Gate.Admit(1) // one ends while the tracker is away, and the other later
	harness.Thaw(s.Node("t1"))
	scenario.WaitFor(t, "the decisions on record", func() int { return strings.Count(s.Run("job", "events", job, "--json"), "attempt_reclaimed") }, 2)
	s.Gate.Admit(1)

	s.ExpectResults(client, 2)
	s.ExpectAttempts(job, "SUCCEEDED on t1", "SUCCEEDED on t1")
	s.Ledger.ExpectOnce(2)
	s.Check()
}

func TestLateTrackerEndsAnAttemptThatWasReplaced(t *testing.T) {
	s := startScene(t, 1)
	job := s.Submit(s.Sweep(1)...)
	first := s.Ledger.Wait(1)
	s.freezeUntilLost(job)
	s.AddTracker().Start()
	s.Ledger.Wait(2)

	harness.Thaw(s.Node("t1"))
	waitUntilDead(t, first)
	s.Gate.Admit(1)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t2")
	s.Check()
}

func TestForgottenTrackerKeepsNothing(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	job := s.Submit(s.Sweep(1)...)
	first := s.Ledger.Wait(1)
	expectText(t, s.Go("tracker", "forget", "t1").Expect(2).Stderr, "not silent", "drain t1 --now")
	harness.Freeze(s.Node("t1"))

	scenario.WaitFor(t, "t1 in gossip", func() bool { return s.ListTrackers()[0].InGossip }, false)
	s.Run("tracker", "forget", "t1")
	s.ExpectAttempts(job, "LOST on t1")
	harness.Thaw(s.Node("t1"))
	waitUntilDead(t, first)
	s.Gate.Admit(1)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t1")
	s.Check()
}
