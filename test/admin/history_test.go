package admin_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

func expectPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%.2000s", phrase, text)
		}
	}
}

// runLargeJob runs a job whose items alone take over 1 MiB, even compressed. Tasks 2, 3 and 4
// fail, and the items of 3 and 4 do not both fit in a reduced record.
func (s *scene) runLargeJob() string {
	s.t.Helper()
	var items strings.Builder
	items.WriteString("good\nbad\n")
	for task := 3; task <= 32; task++ {
		if task <= 4 {
			items.WriteString("bad")
		}
		for range 2300 {
			items.WriteString(rand.Text())
		}
		items.WriteString("\n")
	}
	path := filepath.Join(s.Dir, "items")
	harness.Must(s.t, os.WriteFile(path, []byte(items.String()), 0o600))
	job := s.Submit("--each-line", path, "--retries", "0", "--shell", "--", `case $DROVER_ITEM in bad*) echo "it broke" >&2; exit 7 ;; esac; echo fine`)
	s.Go("job", "wait", job).Expect(1)
	return job
}

// expectReduced requires every answer about runLargeJob's job to be whole, or to be refused.
func (s *scene) expectReduced(job string) {
	s.t.Helper()
	const why = "history.max-bytes (1.0 MiB)"
	expectPhrases(s.t, s.Run("job", "status", job), why, "29 succeeded", "the first 2 of the 3 that failed", "DROVER_ITEM")
	scenario.ExpectEqual(s.t, "whether the record is reduced", s.isReduced(job), true)
	expectPhrases(s.t, s.Run("job", "events", job), "job failed")
	expectPhrases(s.t, s.Run("job", "why", job), why, "2 tasks: ", "it broke")
	expectPhrases(s.t, s.Run("job", "logs", job, "2"), "it broke")
	expectPhrases(s.t, s.Go("job", "wait", job).Expect(1).Stderr, "task 2 failed", "and 1 more")

	for _, command := range []string{
		"job output JOB", "job output JOB --json", "job tasks JOB", "job tasks JOB --state succeeded", "job tasks JOB --state failed",
		"job results JOB", "job logs JOB 1", "job logs JOB 4", "job retry JOB",
	} {
		expectPhrases(s.t, s.Go(strings.Fields(strings.Replace(command, "JOB", job, 1))...).Expect(2).Stderr, job, why)
	}
	for _, args := range [][]string{{"-events", job, "0", "10"}, {"-list-attempt-ids", job, "map", "completed"}} {
		if result := s.Go(append([]string{"hadoop", "job"}, args...)...).Wait(); result.Code == 0 || !strings.Contains(result.Stderr, why) {
			s.t.Errorf("got %s", result)
		}
	}
}

func (s *scene) isReduced(job string) bool {
	s.t.Helper()
	var status struct {
		Reduced bool `json:"record_reduced"`
	}
	harness.Must(s.t, json.Unmarshal([]byte(s.Run("job", "status", job, "--json")), &status))
	return status.Reduced
}

func TestRecordOverTheBudgetIsReducedAndOthersStay(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"built-in", "file"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			s := startScene(t, 1, 1)
			if s.Set("history.max-bytes=1MiB"); store == "file" {
				s.Set("history.dir=file://" + t.TempDir())
			}
			small, large := s.RunToEnd(1), s.runLargeJob()
			retry := strings.TrimSpace(s.Go("job", "retry", large, "--wait").Expect(1).Stdout)
			s.Set(scenario.RetireAtOnce...)
			scenario.WaitRetired(t, s.Cluster)

			scenario.ExpectEqual(t, "the records", s.Status().History.Jobs, 3)
			s.ExpectResults(s.Go("job", "output", small), 1)
			scenario.ExpectEqual(t, "whether the small record is reduced", s.isReduced(small), false)
			s.expectReduced(large)
			s.Go("job", "output", retry).Expect(2)
			page := ui.Start(t, s.Cluster, harness.Build(t)).Get("/jobs/" + large).Body
			expectPhrases(t, page, "history.max-bytes", "Failures by cause", "Latest events")
			if strings.Contains(page, `id="retry"`) {
				t.Error("the page offers a retry")
			}

			restored := newScene(t, harness.Config{Jobtrackers: 1, Keys: s.Keys})
			restored.StartAll()
			restored.Run("cluster", "restore", s.backUp())
			expectPhrases(t, restored.Run("job", "why", large), "history.max-bytes", "it broke")
		})
	}
}

func TestRetryDoesNotHideThatItsInheritanceIsGone(t *testing.T) {
	t.Parallel()
	s := startScene(t, 1, 1)
	s.Set("history.max-bytes=1MiB")
	// What the first job prints is too much for the budget. The retry runs only task 1.
	large := s.Submit("--array", "1-150", "--retries", "0", "--shell", "--", "test {} != 1 && head -c 4000 /dev/urandom")
	s.Go("job", "wait", large).Expect(1)
	retry := strings.TrimSpace(s.Go("job", "retry", large, "--wait").Expect(1).Stdout)
	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)

	scenario.ExpectEqual(t, "whether the retry's record is reduced", s.isReduced(retry), false)
	for _, args := range [][]string{{"output", retry}, {"results", retry}, {"tasks", retry}, {"logs", retry, "2"}} {
		expectPhrases(t, s.Go(append([]string{"job"}, args...)...).Expect(2).Stderr, "task 2 of "+retry+" is inherited", large, "history.max-bytes")
	}
	// The only failure was kept, so this list is whole.
	expectPhrases(t, s.Run("job", "tasks", large, "--state", "failed"), "FAILED")
}

func TestRestoredCopyLeavesItsOriginalsRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	records := func() string {
		names, err := filepath.Glob(dir + "/*/*/*/*.record")
		harness.Must(t, err)
		return fmt.Sprint(len(names), names)
	}
	original := startScene(t, 1, 1)
	original.Set(append([]string{"history.dir=file://" + dir}, scenario.RetireAtOnce...)...)
	retired := original.RunToEnd(1)
	scenario.WaitRetired(t, original.Cluster)
	shared := original.Submit(original.Sweep(1)...) // which both clusters will finish
	backup := original.backUp()
	original.Gate.Admit(1)
	original.Run("job", "wait", shared)
	scenario.WaitRetired(t, original.Cluster)
	before := records()
	expectPhrases(t, before, "2 [", retired, shared)

	restored := newScene(t, harness.Config{Jobtrackers: 1, Keys: original.Keys})
	restored.StartAll()
	restored.Run("cluster", "restore", backup)
	restored.Run("cluster", "safemode", "leave")
	restored.Run("job", "kill", shared)
	scenario.WaitRetired(t, restored.Cluster)
	restored.ExpectResults(restored.Go("job", "output", retired), 1)
	expectPhrases(t, records(), "3 [")

	// The copy's own record is its newest, so it is the last to be deleted.
	restored.Set("history.retain=1s")
	scenario.WaitFor(t, "the records", records, before)
	scenario.ExpectEqual(t, "the copy's records", restored.Status().History.Jobs, 0)
	for _, job := range []string{retired, shared} {
		original.ExpectResults(original.Go("job", "output", job), 1)
	}
}
