package upgrade_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestLongRunsAndPipelinesSayWhatAnOldDaemonCannotDo(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, release: harness.Release(t), current: harness.Build(t)}
	c.Cluster = harness.Start(t, harness.Config{Binary: c.release, Jobtrackers: 3, Trackers: 1, JobtrackerFlags: []string{scenario.SteadyRaft}})
	c.CLI = c.current
	says := func(code int, phrase string, args ...string) {
		t.Helper()
		if said := c.Go(args...).Expect(code).Stderr; !strings.Contains(said, phrase) {
			t.Errorf("%q says %q, without %q", args, said, phrase)
		}
	}
	job := c.Submit("--time-limit", "1d", "--env", `JSON={"plain": 1}`, "--", "sleep", "600")
	scenario.WaitFor(t, "the job's state", func() string { return c.Job(job).State }, "RUNNING")
	const keepsItsLimit = "still hold for 1 running attempt"
	inFormat1 := func() {
		t.Helper()
		says(0, keepsItsLimit, "job", "update", job, "--time-limit", "2d")
		says(2, "upgrade", "submit", "--after-each", job, "--", "true")
		says(2, "upgrade", "submit", "--kill-grace", "1m", "--", "true")
		says(2, "upgrade", "submit", "--array", "1", "--env", "N={}", "--", "true")
		says(2, "upgrade", "job", "signal", job, "USR1")
		says(2, "upgrade", "job", "requeue", job)
		says(2, "upgrade", "job", "retry", job, "--downstream")
		scenario.ExpectEqual(t, "the number of jobs", len(c.Jobs()), 1)
	}
	inFormat1()
	c.restartJobtracker(c.Node("jt2"), c.current)
	c.lead(c.Node("jt2"))
	inFormat1()

	// Only the tracker is old now.
	c.restartJobtracker(c.Node("jt1"), c.current)
	c.restartJobtracker(c.Node("jt3"), c.current)
	c.awaitCurrentFormat()
	says(0, keepsItsLimit, "job", "update", job, "--time-limit", "3d")
	says(2, "too old to pass on a signal", "job", "signal", job, "USR1")
	follower := c.Submit("--after-each", job, "--", "true")
	says(0, follower+" skips 1", "job", "kill", job)
}
