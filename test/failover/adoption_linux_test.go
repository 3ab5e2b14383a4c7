package failover_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// replace ends a tracker's process in some way, starts another, and waits until the cluster has heard from that.
func (s *scene) replace(tracker *harness.Node, how func(*harness.Node)) {
	s.t.Helper()
	restarts := func() int { return len(s.Events("tracker_restarted")) }
	before := restarts()
	how(tracker)
	scenario.WaitFor(s.t, "the restarts", restarts, before+1)
}

func crash(n *harness.Node) {
	harness.Kill(n)
	n.Start()
}

func numbers(first, last int) string {
	var text strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func TestRestartedTrackerKeepsATaskAndAllItsOutput(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	// The task writes without a pause, so each restart finds output on its way. It counts the lines itself.
	const script = `i=0; until [ -e "$0/stop" ]; do seq $((i + 1)) $((i + 2000)) | tee /dev/stderr; i=$((i + 2000)); done; printf $i >"$0/last"`
	client := s.Go(append([]string{"run", "--on-lost", "fail", "--"}, s.Ledger.Before("sh", "-c", script, s.Dir)...)...)
	job := s.Ledger.Wait(1)[0].Job

	for range 2 {
		s.replace(s.Node("t1"), crash)
		s.replace(s.Node("t1"), (*harness.Node).Restart)
	}
	harness.Must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o600))

	streamed := client.Expect(0).Stdout
	last, err := os.ReadFile(filepath.Join(s.Dir, "last"))
	harness.Must(t, err)
	var lines int
	_, err = fmt.Sscan(string(last), &lines)
	harness.Must(t, err)
	for what, got := range map[string]string{"streamed": streamed, "stored": s.Run("job", "output", job)} {
		if want := numbers(1, lines); got != want {
			t.Errorf("the %s output is not what the task wrote: it has %d bytes of %d", what, len(got), len(want))
		}
	}
	if log := s.Run("job", "logs", job, "1"); !strings.HasSuffix(log, numbers(lines-1999, lines)) {
		t.Errorf("the log ends %q, and not with line %d", log[max(0, len(log)-50):], lines)
	}
	s.ExpectUndisturbed(1)
}

func TestTasksThatEndWhileTheirTrackerIsDownKeepTheirResults(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	good := s.Submit(s.Sweep(1)...)
	bad := s.Submit(append([]string{"--"}, s.Ledger.Before(s.Gate.Before("sh", "-c", "echo no such model >&2; exit 7")...)...)...)
	tasks, t1 := s.Ledger.Wait(2), s.Node("t1")

	harness.Kill(t1)
	s.Gate.Admit(2)
	waitUntilDead(t, tasks)
	scenario.WaitFor(t, "the runners", func() int { return len(t1.Runners()) }, 0)
	t1.Start()

	s.ExpectResults(s.Go("job", "output", good), 1)
	expectText(t, s.Go("job", "wait", bad).Wait().Stderr, "status 7", "no such model")
	s.ExpectUndisturbed(2)
}

func TestSuccessorThatCannotStartLeavesTheTasksToTheNext(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	client := s.RunSweep(2)
	s.Ledger.Wait(2)

	s.replace(s.Node("t1"), func(n *harness.Node) {
		harness.Kill(n)
		flags := n.Flags
		n.Flags = slices.Concat(flags, []string{"--run-as", "no-such-user"})
		n.Start()
		n.ExpectExit(1)
		n.Flags = flags
		n.Start()
	})
	s.Gate.Admit(2)
	s.ExpectResults(client, 2)
	s.ExpectUndisturbed(2)
}

func TestRestartsUnderShortTasksStartNoneTwice(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	const tasks, restarts = 900, 6
	// Only the second job's tasks are queued on the tracker.
	for i, onLost := range []string{"fail", "rerun"} {
		client := s.RunSweep(tasks, "--on-lost", onLost)
		for round := range restarts {
			s.Gate.Admit(tasks / restarts)
			s.Ledger.Wait(i*tasks + round*tasks/restarts + 30)
			s.replace(s.Node("t1"), crash)
		}
		s.ExpectResults(client, tasks)
	}
	s.ExpectUndisturbed(2 * tasks)
}

func TestAdoptedTaskCanBeKilledAndTimesOut(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=60s")
	killed, slow := s.Submit(s.Sweep(1)...), s.Submit(s.Sweep(1, "--time-limit", "3s")...)
	tasks, adopted := s.Ledger.Wait(2), s.Node("t1").Runners()
	s.replace(s.Node("t1"), (*harness.Node).Restart)

	s.Run("job", "kill", killed)
	expectText(t, s.Go("job", "wait", slow).Wait().Stderr, "--time-limit")
	waitUntilDead(t, tasks)
	scenario.WaitFor(t, "whether an adopted runner lives", func() bool { return slices.ContainsFunc(adopted, harness.Alive) }, false)
	s.ExpectUndisturbed(2)
}

func TestRunnerEndsItsTaskBeforeItStartsElsewhere(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=" + shortGrace.String())
	// The first attempt holds a lock for as long as it lives, and ignores SIGTERM.
	const script = `trap "" TERM; [ "$DROVER_TRACKER" = t2 ] || exec sleep 600; echo alone`
	job := s.Submit(append([]string{"--", "flock", "--nonblock", filepath.Join(s.Dir, "lock")}, s.Ledger.Before("sh", "-c", script)...)...)
	s.Ledger.Wait(1)
	s.startSpare()

	harness.Kill(s.Node("t1"))
	scenario.ExpectEqual(t, "the output", s.Run("job", "output", job), "alone\n")
	s.ExpectAttempts(job, "LOST on t1, SUCCEEDED on t2")
}

func TestSuccessorEndsWhatATrackerAndItsRunnerLeft(t *testing.T) {
	s := startScene(t, 1)
	const family = `trap "" TERM; "$@" & setsid "$@" & (env -i DROVER_JOB=x DROVER_TASK=1 DROVER_ATTEMPT=0 DROVER_TRACKER=t1 setsid "$@" &); exec "$@"`
	job := s.Submit(append([]string{"--on-lost", "fail", "--", "sh", "-c", family, "sh"}, s.Ledger.Before(s.Gate.Before("true")...)...)...)
	processes, t1 := s.Ledger.Wait(4), s.Node("t1")

	harness.Freeze(t1) // so that neither can clean up after the other
	for _, runner := range t1.Runners() {
		harness.Must(t, syscall.Kill(runner, syscall.SIGKILL))
	}
	crash(t1)

	s.Go("job", "wait", job).Expect(1)
	for _, e := range processes {
		if harness.Alive(e.PID) {
			t.Errorf("a process outlives its attempt: %+v", e)
		}
	}
	s.ExpectAttempts(job, "LOST on t1")
}

func TestTaskThatExitsCleanlyOnAShutdownsSignalHasNotSucceeded(t *testing.T) {
	s := newScene(t, 1)
	t1 := s.Node("t1")
	t1.Flags = append(t1.Flags, "--stop-timeout", "1ms")
	s.StartAll()
	const script = `trap "echo half; exit 0" TERM; "$@" & wait`
	job := s.Submit(append([]string{"--on-lost", "fail", "--", "sh", "-c", script, "sh"}, s.Ledger.Before("sleep", "600")...)...)
	s.Ledger.Wait(1)

	t1.Stop()
	s.Go("job", "wait", job).Expect(1)
	s.ExpectAttempts(job, "STOPPED on t1")
}
