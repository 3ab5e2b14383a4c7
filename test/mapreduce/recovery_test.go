package mapreduce_test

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

func TestLostTrackersMapsRunAgainIfReducesNeedThem(t *testing.T) {
	s := newScene(t, harness.Config{Jobtrackers: 3, Trackers: 1, TrackerFlags: []string{"--slots", "3"}})
	s.StartAll()
	s.Set("tracker.grace=2s")
	count, mapOnly := s.count("out", "held.sh"), s.count("mapped", "held.sh", "-numReduceTasks", "0")
	counting, mapping := s.held("out"), s.held("mapped")
	for name := range s.files("mapped") {
		if !strings.HasPrefix(name, "_temporary/") {
			t.Errorf("%s has its final name before the job's end", name)
		}
	}
	s.AddTracker()
	s.AddTracker()
	s.StartAll()

	harness.Kill(s.Node("t1"), s.Leader())
	harness.Eventually(t, func() error {
		if slices.Contains(slices.Concat(s.attempts(counting), s.attempts(mapping)), "RUNNING on t1") {
			return fmt.Errorf("t1 is not lost yet")
		}
		return nil
	})
	s.gate.Admit(2)
	expectText(t, count.Expect(0).Stderr, "Running job: "+counting, "map 100% reduce 100%", "\t\twords=6000\n")
	mapOnly.Expect(0)

	s.expectCount("out", counting)
	for i, got := range s.attempts(counting)[:maps] {
		expectText(t, got, []string{"OBSOLETE", "OBSOLETE", "LOST"}[i]+" on t1, SUCCEEDED on t")
	}
	scenario.ExpectEqual(t, "the finished maps of the map-only job", s.attempts(mapping)[:2], []string{"SUCCEEDED on t1", "SUCCEEDED on t1"})
	mapped := map[string]string{"_SUCCESS": ""}
	for i, text := range s.texts {
		mapped[fmt.Sprintf("part-%05d", i)] = strings.Join(strings.Fields(text), "\t1\n") + "\t1\n"
	}
	scenario.ExpectEqual(t, "the map-only output", s.files("mapped"), mapped)
	s.expectGone("t2/tasks/shuffle", "t3/tasks/shuffle")
}

func TestRestartedTrackerRunsNoMapAgain(t *testing.T) {
	s := startScene(t, 1)
	count := s.count("out", "held.sh")
	job := s.held("out")

	s.Trackers[0].Restart()
	scenario.WaitFor(t, "the restarts", func() int { return len(s.Events("tracker_restarted")) }, 1)
	s.gate.Admit(1)
	count.Expect(0)
	s.expectCount("out", job)
	scenario.ExpectEqual(t, "the attempts", s.attempts(job), slices.Repeat([]string{"SUCCEEDED on t1"}, maps+reduces))
	s.expectGone("t1/tasks/shuffle")
}

func TestMapsWhoseOutputCannotBeFetchedRunAgain(t *testing.T) {
	s := startScene(t, 2)
	count := s.count("out", "held.sh", "-D", "mapred.map.max.attempts=1", "-D", "mapred.reduce.max.attempts=1")
	job := s.held("out")
	harness.Eventually(t, func() error {
		if tasks := s.Run("job", "tasks", job); !strings.Contains(tasks, "held") {
			return fmt.Errorf("the running map's status is not in:\n%s", tasks)
		}
		return nil
	})

	outputs, err := filepath.Glob(filepath.Join(s.Dir, "t?/tasks/shuffle/*"))
	harness.Must(t, err)
	outputs = slices.DeleteFunc(outputs, func(path string) bool { info, _ := os.Stat(path); return info.Size() == 0 })
	scenario.ExpectEqual(t, "the finished outputs", len(outputs), maps-1)
	harness.Must(t, os.Remove(outputs[0]))
	damaged, err := os.ReadFile(outputs[1])
	harness.Must(t, err)
	damaged[len(damaged)/3] ^= 1
	harness.Must(t, os.WriteFile(outputs[1], damaged, 0))

	s.gate.Admit(1)
	count.Expect(0)
	s.expectCount("out", job)
	for _, got := range s.attempts(job)[:maps-1] {
		expectText(t, got, "FAILED on t", ", SUCCEEDED on t")
	}
	s.Check()
}

func TestOnlyWinnersCountAndAFailedJobLeavesNothing(t *testing.T) {
	s := startScene(t, 2)
	s.write("twice.sh", `awk -f map.awk
case $mapred_task_id in *_0) echo wrong; echo wrong >"${mapred_work_output_dir#file:}/side"; exit 1;; esac`)
	s.count("out", "twice.sh").Expect(0)
	s.expectCount("out", s.Jobs()[0].ID)

	s.write("picky.sh", `[ "$mapred_task_partition" -ge "$BAD" ] || { echo "KeyError: user" >&2; exit 7; }; exec awk -f map.awk`)
	tolerant := []string{"-D", "mapred.max.map.failures.percent=34", "-D", "mapred.map.max.attempts=2", "-cmdenv"}
	expectText(t, s.count("some", "picky.sh", append(tolerant, "BAD=2")...).Expect(1).Stderr,
		"2 of 3 maps failed", filepath.Join(s.Dir, "in"), "status 7", "KeyError: user")
	s.expectGone("some")

	// The same output can be asked for again.
	s.count("some", "picky.sh", append(tolerant, "BAD=1")...).Expect(0)
	scenario.ExpectEqual(t, "the output without a map", s.files("some"), scenario.WordCount(reduces, s.texts[1:]...))
	s.Check()
}

func TestKilledJobLeavesNothingAndShowsNoSecret(t *testing.T) {
	s := startScene(t, 1)
	const secret = "wJalrXUtnFEMI"
	s.write("keyed.sh", `[ ${#fs_s3a_secret_key} = 13 ] && exec sh held.sh`)
	options := []string{"-file", "held.sh", "-numReduceTasks", "0", "-background", "-D", "fs.s3a.access.key=AKID", "-D", "fs.s3a.secret.key=" + secret}
	s.count("out", "keyed.sh", options...).Expect(0)
	job := s.held("out")
	expectText(t, s.count("out", "held.sh").Expect(5).Stderr, "is the output of "+job)

	shown := s.Run("job", "status", job) + s.Run("job", "status", job, "--json")
	s.Run("job", "kill", job)
	s.expectGone("out")
	if expectText(t, shown, "fs_s3a_secret_key"); strings.Contains(shown, secret) {
		t.Errorf("the secret is shown in:\n%s", shown)
	}
}
