package failover_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// startSpare starts another tracker. Until then, every task runs on t1.
func (s *scene) startSpare() {
	s.t.Helper()
	s.AddTracker()
	s.StartAll()
}

func waitUntilDead(t *testing.T, entries []harness.Entry) {
	t.Helper()
	harness.Eventually(t, func() error {
		for _, e := range entries {
			if harness.Alive(e.PID) {
				return fmt.Errorf("a process still lives: %+v", e)
			}
		}
		return nil
	})
}

// expectStarts requires the ledger to hold, in any order, just these starts of a job.
func (s *scene) expectStarts(job string, want ...string) {
	s.t.Helper()
	var got []string
	for _, e := range s.Ledger.Entries() {
		if e.Job == job {
			got = append(got, fmt.Sprintf("task %d on %s", e.Task, e.Tracker))
		}
	}
	slices.Sort(got)
	scenario.ExpectEqual(s.t, "the starts of "+job, got, want)
}

func TestKilledTrackersTasksRunElsewhereOrFail(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=" + shortGrace.String())
	rerun, fail := s.Submit(s.Sweep(1)...), s.Submit(s.Sweep(1, "--on-lost", "fail", "--retries", "3")...)
	doomed := s.Ledger.Wait(2)
	s.startSpare()

	harness.Kill(s.Node("t1"))
	waitUntilDead(t, doomed)
	s.Gate.Admit(2) // enough for a wrong rerun too

	s.ExpectResults(s.Go("job", "output", rerun), 1)
	s.ExpectAttempts(rerun, "LOST on t1, SUCCEEDED on t2")
	s.expectStarts(rerun, "task 1 on t1", "task 1 on t2")

	expectText(t, s.Go("job", "wait", fail).Expect(1).Stderr, "t1", "lost")
	s.ExpectAttempts(fail, "LOST on t1")
	s.expectStarts(fail, "task 1 on t1")

	if !s.Logged(scenario.TrackerLost) {
		t.Errorf("no leader logged %q, by whose absence other tests go", scenario.TrackerLost)
	}
	s.Check()
}

func TestKilledTrackerTakesEveryDescendantWithIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can a runner find a process that has left its session")
	}
	s := startScene(t, 1)
	s.Set("tracker.grace=" + shortGrace.String())
	// The task, a child, and an orphan in a session of its own. All ignore SIGTERM.
	const family = `trap "" TERM; "$@" & (setsid "$@" &); exec "$@"`
	s.Submit(append([]string{"--", "sh", "-c", family, "sh"}, s.Ledger.Before(s.Gate.Before("true")...)...)...)
	processes := s.Ledger.Wait(3)
	for _, e := range processes {
		if !harness.Alive(e.PID) {
			t.Fatalf("a process died before its tracker: %+v", e)
		}
	}

	harness.Kill(s.Node("t1"))
	waitUntilDead(t, processes)
	s.Check()
}

func TestRebootedTrackerLosesItsAttemptsAtOnce(t *testing.T) {
	s := startScene(t, 1)
	job := s.Submit(s.Sweep(2)...)
	old := s.Ledger.Wait(2)

	harness.Kill(s.Node("t1"))
	s.Node("t1").Reboot()
	s.Node("t1").Start()
	s.Ledger.Wait(4)
	waitUntilDead(t, old)
	s.Gate.Admit(2)

	s.ExpectResults(s.Go("job", "output", job), 2)
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t1", "LOST on t1, SUCCEEDED on t1")
	s.expectStarts(job, "task 1 on t1", "task 1 on t1", "task 2 on t1", "task 2 on t1")
	// The cause shows that it was not the grace that ran out.
	for _, task := range s.Tasks(job) {
		expectText(t, task.Attempts[0].Cause, "tracker t1 restarted")
	}
	s.Check()
}

func TestTerminatedTrackerLetsAttemptsFinish(t *testing.T) {
	s := newScene(t, 1)
	t1 := s.Node("t1")
	t1.Flags = append(t1.Flags, "--stop-timeout", "1h")
	s.StartAll()
	job := s.Submit(s.Sweep(3)...)
	s.Ledger.Wait(2)

	t1.Term()
	harness.Eventually(t, func() error {
		if trackers := s.ListTrackers(); len(trackers) != 1 || trackers[0].State != "stopping" {
			return fmt.Errorf("the trackers are %+v, want t1 stopping", trackers)
		}
		return nil
	})
	s.Gate.Admit(3)
	t1.ExpectExit(0)
	scenario.ExpectEqual(t, "the trackers after its goodbye", s.ListTrackers(), []harness.Tracker{})

	// It took no more work, though it had free slots and a task was waiting.
	s.AddTracker().Start()
	s.ExpectResults(s.Go("job", "output", job), 3)
	s.expectStarts(job, "task 1 on t1", "task 2 on t1", "task 3 on t2")
	s.Check()
}

func TestTerminatedTrackerEndsAttemptsAfterStopTimeout(t *testing.T) {
	s := newScene(t, 1)
	t1 := s.Node("t1")
	t1.Flags = append(t1.Flags, "--stop-timeout", "500ms")
	s.StartAll()
	job := s.Submit(s.Sweep(2)...)
	stopped := s.Ledger.Wait(2)
	s.startSpare()

	t1.Term()
	t1.ExpectExit(0)
	for _, e := range stopped {
		if harness.Alive(e.PID) {
			t.Errorf("a task outlives its tracker: %+v", e)
		}
	}
	s.Gate.Admit(2)

	s.ExpectResults(s.Go("job", "output", job), 2)
	s.ExpectAttempts(job, "STOPPED on t1, SUCCEEDED on t2", "STOPPED on t1, SUCCEEDED on t2")
	s.expectStarts(job, "task 1 on t1", "task 1 on t2", "task 2 on t1", "task 2 on t2")
	s.Check()
}

func TestOfTwoTrackersWithOneNameTheNewerStays(t *testing.T) {
	s := startScene(t, 1)
	job := s.Submit(s.Sweep(1)...)
	old := s.Ledger.Wait(1)

	first, twin := s.Node("t1"), s.AddTracker()
	twin.Flags = append(twin.Flags, "--name", first.Name)
	twin.Start()
	first.ExpectExit(2)
	expectText(t, lastWords(t, first), "another tracker has taken this one's name", twin.Addr, "--name")
	waitUntilDead(t, old)

	s.Gate.Admit(1)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t1")
	if trackers := s.ListTrackers(); len(trackers) != 1 || trackers[0].Address != twin.Addr {
		t.Errorf("the trackers are %+v, want only the one at %s", trackers, twin.Addr)
	}
	s.Check()
}
