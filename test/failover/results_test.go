package failover_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// leavesResults prints 5 KB, and leaves a file and a log.
const leavesResults = `yes "$DROVER_TASK" | head -c 5000; echo "file $DROVER_TASK" >"$DROVER_OUT/f"; echo "log $DROVER_TASK" >&2`

// submitResults returns a job whose tasks each wait for the gate.
func (s *scene) submitResults(tasks int, flags ...string) string {
	return s.Submit(slices.Concat(flags, []string{"--array", fmt.Sprint("1-", tasks), "--"}, s.Ledger.Before(s.Gate.Before("sh", "-c", leavesResults)...))...)
}

func (s *scene) expectWholeResults(job string, tasks int) {
	s.t.Helper()
	dir := filepath.Join(s.t.TempDir(), "results")
	s.Run("job", "output", job, "--to", dir)
	for task := 1; task <= tasks; task++ {
		stdout, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("part-%05d", task)))
		file, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%05d/f", task)))
		if want := strings.Repeat(fmt.Sprintln(task), 2500)[:5000]; string(stdout) != want || string(file) != fmt.Sprintln("file", task) {
			s.t.Fatalf("task %d has left %d bytes of stdout, and the file %q", task, len(stdout), file)
		}
	}
	for _, task := range []int{1, 2, tasks - 1, tasks} {
		scenario.ExpectEqual(s.t, "a log", s.Run("job", "logs", job, fmt.Sprint(task)), fmt.Sprintln("log", task))
	}
}

func destroy(n *harness.Node) {
	harness.Kill(n)
	n.Wipe()
}

func TestResultsSurviveOneMachineAfterAnother(t *testing.T) {
	s := startScene(t, 2)
	s.Set("tracker.grace="+shortGrace.String(), "retire.after=1s", "retire.check=1s")
	job := s.submitResults(40)
	s.Gate.Admit(40)
	s.Run("job", "wait", job)

	destroy(s.Node("t1"))
	s.expectWholeResults(job, 40)

	// The lost copies are made again, also of a job that has left memory, and under a new leader.
	s.AddTracker().Start()
	harness.Kill(s.Leader())
	scenario.WaitFor(t, "the job's place", func() bool { return s.Job(job).Source == "memory" }, false)
	s.Run("tracker", "drain", "t2", "--wait")
	destroy(s.Node("t2"))
	s.expectWholeResults(job, 40)
	s.Ledger.ExpectOnce(40)
}

func TestResultsSurviveAMachineThatDiesDuringTheJob(t *testing.T) {
	s := startScene(t, 2)
	s.Set("tracker.grace=" + shortGrace.String())
	job := s.submitResults(40)
	s.Gate.Admit(20)
	s.Ledger.Wait(24)
	destroy(s.Node("t2"))
	s.Gate.Admit(40)
	s.Run("job", "wait", job)
	s.expectWholeResults(job, 40)
}

func TestResultWaitsForItsCopyWithoutASlot(t *testing.T) {
	s := startScene(t, 2)
	s.Set("tracker.grace=60s")
	job := s.submitResults(6, "--hold")
	after := s.Submit("--after", job, "--", "true")
	harness.Freeze(s.Node("t2"))
	s.Run("job", "update", job, "--release")
	s.Gate.Admit(6)

	s.Ledger.Wait(4) // t1 has two slots, and at most two tasks went to t2
	harness.Eventually(t, func() error {
		if why := s.Run("job", "why", job); !strings.Contains(why, "for a copy of the output on another tracker") {
			return fmt.Errorf("job why says:\n%s", why)
		}
		return nil
	})
	scenario.ExpectEqual(t, "the tasks that count", s.Job(job).Tasks.Succeeded, 0)
	harness.Thaw(s.Node("t2"))
	s.Run("job", "wait", after)
	s.expectWholeResults(job, 6)
}

func TestLogAndStdoutOfALostAttemptOutliveItsMachine(t *testing.T) {
	s := startScene(t, 2)
	s.Set("tracker.grace=" + shortGrace.String())
	job := s.Submit(append([]string{"--array", "1-2", "--max-running", "1", "--on-lost", "fail", "--"}, s.Ledger.Before("sh", "-c", "echo out; echo log >&2; exec sleep 600")...)...)
	victim := s.Node(s.Ledger.Wait(1)[0].Tracker)
	scenario.WaitFor(t, "the copies", func() int {
		copies, _ := filepath.Glob(filepath.Join(s.Dir, "*/tasks/spool", job, "@"+victim.Name, "0.0.std*"))
		return len(copies)
	}, 2)

	destroy(victim)
	s.Ledger.Wait(2)
	scenario.ExpectEqual(t, "its log", s.Run("job", "logs", job, "1"), "log\n")
	scenario.ExpectEqual(t, "its stdout", s.Run("job", "logs", job, "1", "--stdout"), "out\n")
	scenario.WaitFor(t, "a running task's stdout", func() string { return s.Run("job", "logs", job, "2", "--stdout") }, "out\n")
	s.Run("job", "kill", job)
	s.Run("tracker", "drain", s.Ledger.Wait(2)[1].Tracker, "--now", "--wait")
	scenario.ExpectEqual(t, "a killed task's stdout", s.Run("job", "logs", job, "2", "--stdout"), "out\n")
}

func TestOneTrackerHasOneCopyAndARetryRerunsWhatIsGone(t *testing.T) {
	s := startScene(t, 1)
	job := s.submitResults(4)
	s.Gate.Admit(4)
	s.Run("job", "wait", job)
	expectText(t, s.Run("cluster", "status"), "one copy")
	expectText(t, s.Go("tracker", "drain", "t1", "--wait").Expect(0).Stderr, "the only copy")
	s.Run("tracker", "resume", "t1")
	expectText(t, s.Go("job", "retry", job).Expect(2).Stderr, "nothing to retry")

	spool := filepath.Join(s.Node("t1").Data, "tasks/spool", job)
	harness.Must(t, os.Remove(spool+"/1.0.files"))
	harness.Must(t, os.Truncate(spool+"/3.0.stdout", 4500))
	expectText(t, s.Run("job", "why", job), "tasks 2, 4", "drover job retry")
	s.Gate.Admit(2)
	s.expectWholeResults(strings.TrimSpace(s.Run("job", "retry", job, "--wait")), 4)
	scenario.ExpectEqual(t, "the starts", s.Ledger.Len(), 6)
}

func TestOutputDirOutlivesAllTrackersUntilTheRetention(t *testing.T) {
	s := startScene(t, 1)
	dir := filepath.Join(s.Dir, "outputs")
	expectText(t, s.Go("cluster", "config", "set", "output.dir", "file://"+dir).Expect(2).Stderr, "does not exist")
	harness.Must(t, os.Mkdir(dir, 0o755))
	s.Set("output.dir=file://" + dir)

	// The leader makes the cluster's folder again whenever it has gone, and not only when it first sees the setting.
	markers := func() []string {
		found, _ := filepath.Glob(dir + "/*/drover-output")
		return found
	}
	harness.Must(t, os.Remove(markers()[0]))
	scenario.WaitFor(t, "the folders that are marked", func() int { return len(markers()) }, 1)
	harness.Must(t, os.Rename(dir, dir+".gone"))
	job := s.submitResults(4)
	s.Gate.Admit(4)
	s.Ledger.Wait(4)
	harness.Eventually(t, func() error {
		if why := s.Run("job", "why", job); !strings.Contains(why, "to be stored in output.dir, which fails") {
			return fmt.Errorf("job why says:\n%s", why)
		}
		return nil
	})

	harness.Must(t, os.Mkdir(dir, 0o755))
	s.Run("job", "wait", job)
	s.Run("tracker", "drain", "t1", "--wait")
	destroy(s.Node("t1"))
	s.expectWholeResults(job, 4)
	s.Ledger.ExpectOnce(4)

	s.Set("output.retain=1s")
	scenario.WaitFor(t, "the stored jobs", func() int {
		jobs, _ := filepath.Glob(dir + "/*/job_*")
		return len(jobs)
	}, 0)
}
