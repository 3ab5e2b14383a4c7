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

// One reduce has finished with the first run of the maps, when their output is lost.
func TestFinishedReducesRunAgainOnlyIfARerunMapDiffers(t *testing.T) {
	for name, c := range map[string]struct{ key, firstReduce string }{
		"random keys": {"int(rand() * 1e9)", "OBSOLETE on t1, SUCCEEDED on t1"},
		"fixed keys":  {"NR", "SUCCEEDED on t1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startScene(t, 1)
			s.write("keys.sh", `exec awk -v seed=$$ -v map="$mapred_task_partition" 'BEGIN { srand(seed) } { print `+c.key+` "\t" map "." NR }'`)
			s.write("values.sh", fmt.Sprintf(`case $mapred_task_id in *_r_000001_0) read -r _ <%s;; esac; exec cut -f2`, s.gate.Before()[3]))
			run := s.Go("streaming", "-D", "mapreduce.reduce.speculative=false", "-D", "mapreduce.map.speculative=false", "-files", "keys.sh,values.sh",
				"-input", "in", "-output", "out", "-numReduceTasks", "2", "-mapper", "sh keys.sh", "-reducer", "sh values.sh")
			harness.Eventually(t, func() error {
				if jobs := s.Jobs(); len(jobs) == 0 || jobs[0].Tasks.Succeeded != maps+1 {
					return fmt.Errorf("the first reduce has not finished: %v", jobs)
				}
				return nil
			})
			harness.Kill(s.Trackers[0])
			s.Trackers[0].Reboot()
			s.Trackers[0].Start()
			run.Expect(0)

			var want []string
			for i := range maps * lines {
				want = append(want, fmt.Sprintf("%d.%d", i/lines, i%lines+1))
			}
			parts := s.files("out")
			got := strings.Fields(parts["part-00000"] + parts["part-00001"])
			scenario.ExpectEqual(t, "the records", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
			attempts := s.attempts(s.Jobs()[0].ID)
			expectText(t, attempts[0], ", SUCCEEDED on t1")
			scenario.ExpectEqual(t, "the first reduce", attempts[maps], c.firstReduce)
		})
	}
}

func TestInputThatChangesAfterTheSubmit(t *testing.T) {
	s := startScene(t, 1)
	// changed runs a word count whose second file gets other contents before any map has started.
	changed := func(output, text string, more ...string) (run *harness.Process, job string) {
		t.Helper()
		s.write("in/1", s.texts[1])
		s.Run("tracker", "drain", "t1")
		before := len(s.Jobs())
		run = s.count(output, "count.sh", more...)
		scenario.WaitFor(t, "the jobs", func() int { return len(s.Jobs()) }, before+1)
		s.write("in/1", text)
		s.Run("tracker", "resume", "t1")
		return run, s.Jobs()[0].ID
	}
	s.write("count.sh", "exec awk -f map.awk")
	file, tolerant := filepath.Join(s.Dir, "in/1"), []string{"-D", "mapred.max.map.failures.percent=100"}

	run, job := changed("grown", s.texts[1]+s.texts[0], "-D", "mapred.max.split.size=3000")
	run.Expect(0)
	s.expectCount("grown", job)

	run, job = changed("short", s.texts[1][:100], tolerant...)
	expectText(t, run.Expect(1).Stderr, file+" was cut short")
	scenario.ExpectEqual(t, "the map's attempts", s.attempts(job)[1], "FAILED on t1")
	s.expectGone("short")

	// A retry reads the same splits, so it needs files of the same size.
	run, job = changed("replaced", s.texts[0]+s.texts[2], tolerant...)
	expectText(t, run.Expect(1).Stderr, file+" was replaced")
	s.expectGone("replaced")
	if refusal := s.Go("job", "retry", job).Wait(); refusal.Code == 0 || !strings.Contains(refusal.Stderr, file+" changed its size") {
		t.Errorf("the retry: %v", refusal)
	}
	s.write("in/1", s.texts[1])
	s.Run("job", "retry", job, "--wait")
	s.expectCount("replaced", s.Jobs()[0].ID)
}

func TestASideFileThatIsALinkIsPublishedAsItsBytes(t *testing.T) {
	s := startScene(t, 1)
	s.write("link.sh", `echo bytes >result; ln -s "$PWD/result" "${mapred_work_output_dir#file:}/side-$mapred_task_partition"`)
	s.count("out", "link.sh").Expect(0)
	if info, err := os.Lstat(filepath.Join(s.Dir, "out/side-2")); err != nil || !info.Mode().IsRegular() || s.files("out")["side-2"] != "bytes\n" {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAMapFailsIfASideFileIsCutShort(t *testing.T) {
	s := startScene(t, 1)
	s.write("stray.sh", `exec 3>"${mapred_work_output_dir#file:}/side-$mapred_task_partition"; sleep 60 >/dev/null 2>&1 &`)
	if said := s.count("out", "stray.sh", "-D", "mapreduce.map.maxattempts=1").Expect(1).Stderr; !strings.Contains(said, "still writing its results") {
		t.Errorf("it said:\n%s", said)
	}
}
