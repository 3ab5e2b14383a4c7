// Package scenario holds what black-box tests share: a scene to act in, and the tests
// that run in more than one setting.
package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/drover/drover/test/harness"
)

// RetireAtOnce are the settings that leave a finished job to the history alone, as
// soon as it is stored.
var RetireAtOnce = []string{"retire.cache=0", "retire.after=1s", "retire.check=1s"}

// WaitRetired waits until no finished job is in memory or in the retired cache.
func WaitRetired(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Eventually(t, func() error {
		if status := c.Status(); status.Leader == "" || status.FinishedJobs+status.RetiredJobs > 0 {
			return fmt.Errorf("not every finished job has been retired: %+v", status)
		}
		return nil
	})
}

// RetiredJobIsReadBackWhole requires all that can be asked about a job to be the
// same from the history as from memory. An empty historyDir is the built-in store.
func RetiredJobIsReadBackWhole(t *testing.T, historyDir string) {
	c := harness.Start(t, harness.Config{Jobtrackers: 3, Trackers: 1, JobtrackerFlags: []string{SteadyRaft}})
	c.Set("history.dir=" + historyDir)
	job := RunVariedJob(t, c)
	want := ReadBack(t, c, job, "memory")
	expectSame := func(when string) {
		t.Helper()
		if diff := cmp.Diff(want, ReadBack(t, c, job, "history")); diff != "" {
			t.Fatalf("%s, the history differs (-memory +history):\n%s", when, diff)
		}
	}

	c.Set(RetireAtOnce...)
	WaitRetired(t, c)
	harness.Kill(c.Leader())
	expectSame("after a change of leader")

	c.StartAll()
	harness.Kill(c.Nodes()...)
	c.StartAll()
	expectSame("after a restart of everything")

	var copies int
	for _, n := range c.Jobtrackers {
		copies += n.Records()
	}
	if (copies == 0) == (historyDir == "") {
		t.Errorf("with history.dir %q, the jobtrackers' disks hold %d records", historyDir, copies)
	}
	c.Check()
}

// RunVariedJob runs a job with a task of each kind that a record treats differently.
func RunVariedJob(t *testing.T, c *harness.Cluster) string {
	t.Helper()
	const script = `case $DROVER_ITEM in
		text) echo "$GREETING" ;;
		binary) printf '\377\000\n' ;;
		long) seq 3000 ;; # stays on the tracker
		flaky) test "$DROVER_ATTEMPT" = 1 && echo mended ;;
		broken) echo "it broke" >&2; exit 7 ;;
	esac`
	items := filepath.Join(c.Dir, "items")
	harness.Must(t, os.WriteFile(items, []byte("text\nbinary\nlong\nflaky\nbroken\nmuët\n"), 0o600))
	job := c.Submit("--name", "varied", "--each-line", items, "--file", items, "--env", "GREETING=hello", "--retries", "1", "--shell", "--", script)

	output := c.Go("job", "output", job).Expect(1).Stdout
	if !strings.HasPrefix(output, "hello\n\xff\x00\n1\n2\n") || !strings.HasSuffix(output, "\n3000\nmended\n") {
		t.Fatalf("the job printed %q", output)
	}
	return job
}

// ReadBack returns the answer to each question about RunVariedJob's job, which must
// come from the given source.
func ReadBack(t *testing.T, c *harness.Cluster, job, source string) map[string]string {
	t.Helper()
	spec, err := c.Client().Spec(t.Context(), job)
	harness.Must(t, err)
	answers := map[string]string{
		"status":   c.Run("job", "status", job, "--json"),
		"spec":     prototext.Format(spec),
		"counters": c.Run("job", "counters", job, "--json"),
		"events":   c.Run("job", "events", job, "--json"),
		"tasks":    c.Run("job", "tasks", job, "--json"),
		"output":   c.Go("job", "output", job).Expect(1).Stdout,
		"failure":  c.Go("job", "wait", job).Expect(1).Stderr,
	}
	origin := `"source": *"` + source + `"`
	for question, pattern := range map[string]string{
		"status": origin, "spec": "GREETING", "counters": `(?i)"failed": *3`, "events": "job failed", "tasks": "muët", "failure": "it broke",
	} {
		if !regexp.MustCompile(pattern).MatchString(answers[question]) {
			t.Fatalf("want %s in the job's %s:\n%s", pattern, question, answers[question])
		}
	}
	answers["status"] = regexp.MustCompile(origin).ReplaceAllString(answers["status"], "")
	return answers
}
