package failover_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

const (
	expireTrackers       = "ExpireTrackers"
	expireLaunchingTasks = "ExpireLaunchingTasks"
	retireJobs           = "RetireJobs"
	completedJobStore    = "CompletedJobStore"
)

var sweepers = []string{expireTrackers, expireLaunchingTasks, retireJobs, completedJobStore}

// sweeps returns how often a sweeper has run on a jobtracker since it started.
func sweeps(sweeper string, n *harness.Node) int {
	return int(n.Metrics()[fmt.Sprintf("drover_sweep_ms_count{sweeper=%q}", sweeper)])
}

// swept returns how many things a sweeper has dealt with on some jobtrackers.
func swept(sweeper string, nodes ...*harness.Node) (sum int) {
	for _, n := range nodes {
		sum += int(n.Metrics()[fmt.Sprintf("drover_swept{sweeper=%q}", sweeper)])
	}
	return sum
}

func waitForSweeps(t *testing.T, leader *harness.Node, sweeper string, more int) {
	t.Helper()
	enough := sweeps(sweeper, leader) + more
	scenario.WaitFor(t, "the runs of "+sweeper, func() int { return min(sweeps(sweeper, leader), enough) }, enough)
}

// sweepsOn returns how often each sweeper has run on each of some jobtrackers.
func sweepsOn(nodes ...*harness.Node) map[string]int {
	runs := map[string]int{}
	for _, n := range nodes {
		for _, sweeper := range sweepers {
			runs[sweeper+" on "+n.Name] = sweeps(sweeper, n)
		}
	}
	return runs
}

func expectNothingSwept(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	for _, sweeper := range sweepers {
		scenario.ExpectEqual(t, "what "+sweeper+" has swept", swept(sweeper, nodes...), 0)
	}
}

func waitUntilDeposed(t *testing.T, n *harness.Node) {
	t.Helper()
	scenario.WaitFor(t, "drover_leader on "+n.Name, func() float64 { return n.Metrics()["drover_leader"] }, 0)
}

// finishJobSoonDue runs a job until it is stored. The channel tells when, by the wall
// clock, it is overdue for retirement and a tracker lost now is overdue too.
func (s *scene) finishJobSoonDue() (job string, overdue <-chan time.Time) {
	s.t.Helper()
	const life = 2 * shortGrace // ample for the caller's next few steps
	s.Set("retire.check=1s", "retire.after="+life.String(), "tracker.grace="+shortGrace.String())
	job = s.RunToEnd(1)
	overdue = time.After(life + 2*time.Second)
	scenario.WaitFor(s.t, "the unstored jobs", func() int { return s.Status().History.Unstored }, 0)
	return job, overdue
}

func TestFollowerAndDeposedLeaderNeverSweep(t *testing.T) {
	s := startScene(t, 1)
	old, others := s.Leader(), s.Followers()
	job, overdue := s.finishJobSoonDue()
	harness.Freeze(old)
	s.Set("retire.after=1h")

	// It wakes with settings and a clock by which the job and the tracker must go.
	<-overdue
	harness.Thaw(old)
	waitUntilDeposed(t, old)
	s.Check()
	scenario.ExpectEqual(t, "the source of the job", s.Job(job).Source, "memory")
	scenario.ExpectEqual(t, "the retirements", s.Events("jobs_retired"), []harness.Event{})

	leader := s.Leader()
	followers := append(slices.DeleteFunc(others, func(n *harness.Node) bool { return n == leader }), old)
	before := sweepsOn(followers...)
	s.Set("retire.after=1s")
	for _, sweeper := range sweepers {
		waitForSweeps(t, leader, sweeper, 1)
	}
	s.expectEvent("jobs_retired", retireJobs, job, "retire.after")
	scenario.ExpectEqual(t, "the jobs that the leader retired", swept(retireJobs, leader), 1)
	scenario.ExpectEqual(t, "the sweeps on followers", sweepsOn(followers...), before)
	expectNothingSwept(t, followers...)
	s.ExpectUndisturbed(1)
}

func TestNothingIsSweptWithoutAQuorum(t *testing.T) {
	s := startScene(t, 1)
	survivor, others := s.Leader(), s.Followers()
	job, overdue := s.finishJobSoonDue()
	harness.Kill(append(others, s.Node("t1"))...)
	waitUntilDeposed(t, survivor)
	s.expectNoQuorum()
	before := sweepsOn(survivor)

	<-overdue
	scenario.ExpectEqual(t, "the sweeps without a quorum", sweepsOn(survivor), before)
	expectNothingSwept(t, survivor)
	status := s.Status()
	scenario.ExpectEqual(t, "the jobs and trackers that it holds", []int{status.FinishedJobs, status.Trackers}, []int{1, 1})

	// Both are swept once there is a quorum again, and not as of earlier.
	mended := time.Now()
	for _, n := range others {
		n.Start()
	}
	s.Set("retire.after=1s", "tracker.grace=1s")
	for _, e := range []harness.Event{s.expectEvent("jobs_retired", retireJobs, job), s.expectEvent("tracker_lost", expireTrackers, "t1", "gone from gossip")} {
		if e.Time.Before(mended) {
			t.Errorf("there was no quorum until %s, yet: %+v", mended, e)
		}
	}
	s.Check()
}

func TestLaunchOnFrozenTrackerExpiresAndItsLateStartIsKilled(t *testing.T) {
	s := startScene(t, 0)
	s.Set("tracker.grace=1h", "tracker.expiry=1h", "launch.timeout=1s")
	s.startSpare()
	// The leader must be holding its heartbeat, or there is no way to give it the task.
	scenario.WaitFor(t, "whether t1 waits for work", func() bool {
		silent := s.ListTrackers()[0].SilentSeconds
		return silent > 0.5 && silent < 5
	}, true)
	t1 := s.Node("t1")
	harness.Freeze(t1)
	job := s.Submit(s.Sweep(1, "--retries", "0")...)
	s.expectEvent("launches_expired", expireLaunchingTasks, "t1", "launch.timeout")
	scenario.ExpectEqual(t, "the launches swept", swept(expireLaunchingTasks, s.Jobtrackers...), 1)

	s.Set("launch.timeout=1h")
	s.AddTracker().Start()
	rerun := s.Ledger.Wait(1)[0]

	// It wakes to its old orders, and nobody can call them off before the task runs.
	harness.Freeze(s.Jobtrackers...)
	harness.Thaw(t1)
	late := s.Ledger.Wait(2)[1:]
	harness.Thaw(s.Jobtrackers...)
	waitUntilDead(t, late)
	if !harness.Alive(rerun.PID) {
		t.Errorf("the rerun was killed too: %+v", rerun)
	}

	s.Gate.Admit(1)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.ExpectAttempts(job, "FAILED on t1, SUCCEEDED on t2")
	s.expectStarts(job, "task 1 on t1", "task 1 on t2")
	expectText(t, s.Tasks(job)[0].Attempts[0].Cause, "Error launching task")
	expectText(t, s.Run("job", "events", job), expireLaunchingTasks)
	scenario.ExpectEqual(t, "the trackers lost", s.Events("tracker_lost"), []harness.Event{})
	s.Check()
}

func TestExpiryIsTheBackstop(t *testing.T) {
	s := startScene(t, 1)
	job := s.Submit(s.Sweep(1)...)
	stranded := s.Ledger.Wait(1)
	s.startSpare()
	s.Set("tracker.grace=1h", "tracker.expiry="+shortGrace.String())

	harness.Freeze(s.Node("t1"))
	s.Ledger.Wait(2)
	s.Set("tracker.expiry=1h")
	s.expectEvent("tracker_lost", expireTrackers, "t1", "tracker.expiry")
	scenario.ExpectEqual(t, "the trackers swept", swept(expireTrackers, s.Jobtrackers...), 1)

	// It learns that it was given up, ends its attempt and joins again.
	harness.Thaw(s.Node("t1"))
	waitUntilDead(t, stranded)
	s.WaitHealthy(2)
	s.Gate.Admit(1)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t2")
	s.Check()
}

func TestTrackersThatVanishTogetherGetTheFullExpiry(t *testing.T) {
	const trackers, tasks = 3, 6
	s := startScene(t, trackers)
	s.Set("tracker.grace="+shortGrace.String(), "tracker.expiry=1h")
	client := s.RunSweep(tasks)
	s.Ledger.Wait(tasks)

	harness.Freeze(s.Trackers...)
	harness.Eventually(t, func() error {
		listed := s.ListTrackers()
		scenario.ExpectEqual(t, "the number of trackers", s.Status().Trackers, trackers)
		if slices.ContainsFunc(listed, func(t harness.Tracker) bool { return t.InGossip || t.SilentSeconds < shortGrace.Seconds() }) {
			return fmt.Errorf("a tracker alone would not be given up yet: %+v", listed)
		}
		return nil
	})
	waitForSweeps(t, s.Leader(), expireTrackers, 2)
	scenario.ExpectEqual(t, "the number of trackers", s.Status().Trackers, trackers)

	harness.Thaw(s.Trackers...)
	s.Gate.Admit(tasks)
	s.ExpectResults(client, tasks)
	s.ExpectUndisturbed(tasks)

	harness.Freeze(s.Trackers...)
	s.Set("tracker.grace=1s", "tracker.expiry=2s")
	scenario.WaitFor(t, "the number of trackers", func() int { return s.Status().Trackers }, 0)
	s.Check()
}
