package upgrade_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// In format 1 the state machine takes a second kill for a discard, and knows no other.
func TestRepeatedKillIsHarmlessBeforeTheFormatRises(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, release: harness.Release(t), current: harness.Build(t)}
	c.Cluster = harness.Start(t, harness.Config{
		Binary: c.release, Jobtrackers: 3, Trackers: 1, JobtrackerFlags: []string{scenario.SteadyRaft}, TrackerFlags: []string{"--slots=4"},
	})
	c.CLI = c.current
	c.restartJobtracker(c.Node("jt2"), c.current)
	c.lead(c.Node("jt2"))

	halfDone := func(output string) string {
		job := c.Submit("--array", "1-2", "--output", filepath.Join(c.Dir, output), "--shell", "--", "echo {}; test {} = 1 || sleep 600")
		scenario.WaitFor(t, "a task has succeeded", func() bool { return strings.Contains(c.Run("job", "status", job), "1 succeeded") }, true)
		return job
	}
	kept, discarded := halfDone("kept"), halfDone("discarded")
	c.Run("tracker", "drain", "t1") // so that nothing can publish
	c.Run("job", "kill", discarded, "--discard")
	scenario.ExpectEqual(t, "the discarded job", c.Job(discarded).State, "KILLED")
	for range 2 {
		c.Go("job", "kill", kept, "--timeout", "2s").Expect(4)
	}
	scenario.ExpectEqual(t, "whether it is stopping", strings.Contains(c.Run("job", "status", kept), "stopping:"), true)

	c.Run("tracker", "resume", "t1")
	c.Go("job", "wait", kept).Expect(3)
	_, err := os.Stat(filepath.Join(c.Dir, "kept", "part-00001"))
	harness.Must(t, err)
	c.expectFormat(releaseFormat)
}
