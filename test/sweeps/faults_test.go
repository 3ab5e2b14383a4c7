package sweeps_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestMaxRunningHoldsWhileLeadersDie(t *testing.T) {
	const rounds, perRound = 4, 10
	s := newScene(t, 3, 2)
	for _, n := range s.Jobtrackers {
		n.Flags = append(n.Flags, "--raft-timeout=300ms") // elections are what we are here for
	}
	s.StartAll()
	// A task that finds the lock taken fails.
	alone := append([]string{"sh", "-c", `mkdir lock || exit; echo "log $DROVER_TASK" >&2; "$@" && rmdir lock`, "sh"}, s.Gate.Before("echo", "result", "{}")...)
	job := s.Submit(slices.Concat([]string{"--array", fmt.Sprint("1-", rounds*perRound), "--max-running", "1", "--"}, s.Ledger.Before(alone...))...)
	output, follower := s.Go("job", "output", job), s.Go("job", "logs", job, strconv.Itoa(rounds*perRound), "--follow")

	for round := range rounds {
		// In every other round the leader dies while tasks come and go, and else while one runs.
		leader := s.Leader()
		s.Ledger.Wait(round*perRound + 1)
		s.Gate.Admit(perRound * (round % 2))
		harness.Kill(leader)
		leader.Start()
		s.Leader()
		s.Gate.Admit(perRound * (1 - round%2))
	}
	s.ExpectResults(output, rounds*perRound)
	scenario.ExpectEqual(t, "the last task's log", follower.Expect(0).Stdout, fmt.Sprintln("log", rounds*perRound))
	s.ExpectUndisturbed(rounds * perRound)
}

func TestTaskThatKillsItsTrackersFails(t *testing.T) {
	const losses = 5
	s := startScene(t, 1, 1)
	// It kills the process that this file names, which is the test's own tracker, and its runner.
	tracker := s.Trackers[0]
	const script = `echo "attempt $DROVER_ATTEMPT" >&2; "$@"; kill -KILL "$(cat tracker.pid)" $PPID; exec sleep 600`
	job := s.Submit(append([]string{"--", "sh", "-c", script, "sh"}, s.Ledger.Before(s.Gate.Before("true")...)...)...)
	for loss := range losses {
		s.Ledger.Wait(loss + 1)
		s.write("tracker.pid", strconv.Itoa(tracker.PID()))
		s.Gate.Admit(1)
		tracker.ExpectExit(-1)
		tracker.Start()
	}

	s.Go("job", "wait", job).Expect(1)
	expectText(t, s.Run("job", "why", job), "1 task: lost 5 times, so it may be what kills its trackers", "after 5 attempts")
	scenario.ExpectEqual(t, "the output of the next job", s.Run("run", "--", "echo", "alive"), "alive\n")
	scenario.ExpectEqual(t, "its starts", s.Ledger.Len(), losses)
}
