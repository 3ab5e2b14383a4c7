package sweeps_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestBrokenHostDoesNotEatASweep(t *testing.T) {
	const tasks = 60
	s := startScene(t, 1, 2)
	// On t2 every task fails at once, so it is forever free for the next.
	job := s.Submit(slices.Concat([]string{"--array", fmt.Sprint("1-", tasks), "--retries", "1", "--"}, s.Ledger.Before(append(
		[]string{"sh", "-c", `test $DROVER_TRACKER != t2 && exec "$@"`, "sh"}, s.Gate.Before("echo", "result", "{}")...)...))...)
	blacklists := func() (all string) {
		for _, tracker := range s.ListTrackers() {
			all += fmt.Sprint(tracker.Name, tracker.BlacklistedBy)
		}
		return all
	}
	scenario.WaitFor(t, "the blacklists", blacklists, "t1[]t2["+job+"]")
	if list := s.Run("tracker", "list"); !regexp.MustCompile(`(?m)^t1 +active +h1 .* 2/2 .* ok\nt2 +active +h2 .* blacklisted by ` + job + `$`).MatchString(list) {
		t.Errorf("the list does not show it:\n%s", list)
	}
	expectText(t, s.Run("tracker", "show", "t2"), "blacklisted by:", job)
	expectText(t, s.Run("job", "why", job), "it avoids host h2", "running:", " on t1, for ")

	// Only that job avoids it.
	scenario.ExpectEqual(t, "where another job ran", s.Run("run", "--shell", "--", "echo $DROVER_TRACKER"), "t2\n")

	s.Gate.Admit(tasks)
	s.ExpectResults(s.Go("job", "output", job), tasks)
	// The fifth may have started before the fourth had failed.
	if eaten := s.Ledger.Len() - tasks; eaten < 4 || eaten > 5 {
		t.Errorf("%d attempts went to the broken host", eaten)
	}
	expectText(t, s.Run("job", "why", job), "succeeded", "attempts failed or got lost")
	expectText(t, s.Run("tracker", "show", "t2"), "1 job blacklisted it")
}

func TestListShowsGraylistAndGPUs(t *testing.T) {
	s := newScene(t, 1, 2)
	s.Trackers[0].Flags = append(s.Trackers[0].Flags, "--gpus", "0,1")
	s.StartAll()
	expectList := func(rows string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if list := s.Run("tracker", "list"); !regexp.MustCompile(`(?m)^` + rows + `$`).MatchString(list) {
				return fmt.Errorf("want %s in:\n%s", rows, list)
			}
			return nil
		})
	}
	// The gate keeps t1 busy until t2 has failed its four.
	const jobs, tasks = 4, 8
	for range jobs {
		expectList(`t2 .* ok`)
		gate := s.NewGate()
		job := s.Submit(append([]string{"--array", fmt.Sprint("1-", tasks), "--retries", "1", "--",
			"sh", "-c", `test $DROVER_TRACKER != t2 && exec "$@"`, "sh"}, gate.Before("true")...)...)
		expectList(`t2 .* blacklisted by ` + job)
		gate.Admit(tasks)
		s.Run("job", "wait", job)
	}
	s.Submit(append([]string{"--cpus", "2", "--gpus", "1", "--"}, s.Gate.Before("true")...)...)
	expectList(`t1 +active +h1 +\S+ +2/2 +\S+ +1/2 .* ok\nt2 +active +h2 +\S+ +0/2 +\S+ +- .* graylisted`)
	expectText(t, s.Run("tracker", "list", "--json"), `"used_gpus": 1`, `"graylisted": true`, `"faults": 4`)
	scenario.ExpectEqual(t, "where a task runs when only t2 has room", s.Run("run", "--", "printenv", "DROVER_TRACKER"), "t2\n")
}

func TestSpeculationPublishesOneAttempt(t *testing.T) {
	s := startScene(t, 1, 2)
	s.Set("speculate.after=1s")
	// Both attempts at task 2 write their results, and wait. The first waits for good.
	const script = `echo "attempt $DROVER_ATTEMPT" | tee "$DROVER_OUT/by-$DROVER_ATTEMPT"; echo "log $DROVER_ATTEMPT" >&2
		case $DROVER_TASK.$DROVER_ATTEMPT in 2.0) exec sleep 600;; 2.1) exec "$@";; esac`
	job := s.Submit(slices.Concat([]string{"--array", "1-2", "--speculate", "--output", "out", "--"},
		s.Ledger.Before(append([]string{"sh", "-c", script, "sh"}, s.Gate.Before("true")...)...))...)
	starts := slices.DeleteFunc(s.Ledger.Wait(3), func(e harness.Entry) bool { return e.Task != 2 })
	slices.SortFunc(starts, func(a, b harness.Entry) int { return a.Attempt - b.Attempt })
	slow, quick := starts[0], starts[1]
	expectText(t, s.Run("job", "tasks", job), slow.Tracker+","+quick.Tracker)
	if running := s.Run("hadoop", "job", "-list-attempt-ids", job, "map", "running"); strings.Count(running, "\n") != 2 {
		t.Errorf("the running attempts are:\n%s", running)
	}

	s.Gate.Admit(1)
	scenario.ExpectEqual(t, "the output", s.Run("job", "output", job), "attempt 0\nattempt 1\n")
	scenario.ExpectEqual(t, "what is published", s.tree("out"), map[string]string{
		"_SUCCESS": "", "part-00001": "attempt 0\n", "00001/by-0": "attempt 0\n", "part-00002": "attempt 1\n", "00002/by-1": "attempt 1\n",
	})
	scenario.ExpectEqual(t, "the log", s.Run("job", "logs", job, "2"), "log 1\n")
	scenario.ExpectEqual(t, "the attempts", fmt.Sprint(s.Tasks(job)[1].Attempts),
		fmt.Sprintf("[{%s KILLED attempt 1 finished first} {%s SUCCEEDED }]", slow.Tracker, quick.Tracker))
	scenario.WaitFor(t, "whether the straggler lives", func() bool { return harness.Alive(slow.PID) }, false)
}

func TestFirstAttemptCountsThoughItsTwinEndedBefore(t *testing.T) {
	s := startScene(t, 1, 2)
	s.Set("speculate.after=1s")
	const script = `echo "attempt $DROVER_ATTEMPT"; echo "log $DROVER_ATTEMPT" >&2
		case $DROVER_TASK.$DROVER_ATTEMPT in 2.0) exec "$@";; 2.1) exit 1;; esac`
	job := s.Submit(append([]string{"--array", "1-2", "--speculate", "--", "sh", "-c", script, "sh"}, s.Gate.Before("true")...)...)
	follower := s.Go("job", "logs", job, "2", "--follow")
	scenario.WaitFor(t, "whether the twin has failed", func() bool {
		attempts := s.Tasks(job)[1].Attempts
		return len(attempts) == 2 && attempts[0].State == "FAILED"
	}, true)

	s.Gate.Admit(1)
	scenario.ExpectEqual(t, "the output", s.Run("job", "output", job), "attempt 0\nattempt 0\n")
	if log := follower.Expect(0).Stdout; !strings.HasSuffix(log, "log 0\n") {
		t.Errorf("the follower printed %q", log)
	}
	row := readCSV(t, s.Run("job", "results", job))[2]
	scenario.ExpectEqual(t, "its state, exit and last line", []string{row[2], row[3], row[6]}, []string{"SUCCEEDED", "0", "attempt 0"})
}
