// Package upgrade_test upgrades a cluster of the last release to this tree, and runs each
// version's command line against the other's cluster.
//
// It builds the release from git history, so `make test-upgrade` runs it, and `make test`
// does not. When you add to Drover, add here too:
//
//   - State that must outlast an upgrade goes in kept_test.go, which reads it back from
//     each leader after each step.
//   - A feature that needs the new format goes in TestRollingUpgrade: refused while the
//     cluster is mixed, and working after that.
//   - A command that the release has goes in cli_test.go.
package upgrade_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// The formats of stored data that the release and this tree support.
const releaseFormat, currentFormat = 1, 2

// TestRollingUpgrade follows "Upgrade" in docs/operations.md under load, with some
// detours that an operator may take. See [cluster.step] for what must hold after each step.
func TestRollingUpgrade(t *testing.T) {
	t.Parallel()
	c := startRelease(t, 3, 2)
	jt1, jt2, jt3, t1, t2 := c.Node("jt1"), c.Node("jt2"), c.Node("jt3"), c.Node("t1"), c.Node("t2")
	waiting, count := c.startWaitingRun(), c.startWordCount()

	c.step("jt1 is upgraded while it leads", releaseFormat, func() {
		c.lead(jt1)
		c.restartJobtracker(jt1, c.current)
	})
	c.lead(jt1)
	c.Set("idempotency.per-user=50000") // which the release must replicate, though it does not know it
	c.expectSharingRefused(jt1, jt2)
	c.expectBackupRestoresIntoRelease()
	c.step("jt2 is upgraded while it follows", releaseFormat, func() {
		c.lead(jt3)
		c.restartJobtracker(jt2, c.current)
		count.finishMaps()
	})
	c.step("the last old jobtracker is down, and returns to a new leader's snapshot", releaseFormat, func() {
		c.Run("cluster", "ok-to-stop", jt3.Name)
		jt3.Stop()
		for _, n := range []*harness.Node{jt1, jt2} {
			c.lead(n)
			c.expectFormatStays(releaseFormat)
		}
		c.startFromSnapshot(jt3)
	})
	c.step("jt1, which has led on the new binary, goes back to the release", releaseFormat, func() {
		c.lead(jt1)
		c.awaitSnapshots(jt1, 1)
		c.restartJobtracker(jt1, c.release)
	})
	// Each has now run the new binary, but not all at once.
	c.step("jt3 is upgraded", releaseFormat, func() { c.restartJobtracker(jt3, c.current) })
	c.step("jt1 is upgraded again, and the format rises", currentFormat, func() {
		c.restartJobtracker(jt1, c.current)
		c.awaitCurrentFormat()
	})
	c.expectOldJobtrackerRefused()

	// A drain would wait for this job, whose map output is on both trackers.
	count.finish()
	c.expectSharingWorks()
	c.step("t1 is upgraded", currentFormat, func() { c.restartTracker(t1, c.current, waiting) })
	// An old and a new tracker fetch each other's map output.
	count = c.startWordCount()
	count.finishMaps()
	count.finish()
	c.step("t2 is upgraded", currentFormat, func() { c.restartTracker(t2, c.current, waiting) })

	waiting.finish()
	c.expectNothingLostOrRerun()
	scenario.ExpectEqual(t, "the warnings", c.Status().Warnings, []string{})
}

func TestOldNonVoterHoldsTheFormatBack(t *testing.T) {
	t.Parallel()
	c := startRelease(t, 1, 1)
	voter, newcomer := c.Node("jt1"), c.AddJobtracker()

	// A newcomer gets no vote until it has the history. A file in the place of the
	// folder of records keeps it from storing any.
	records, err := fs.Glob(os.DirFS(voter.Data), "history/*/*/*.record")
	if len(records) == 0 {
		t.Fatalf("%s has stored no record (%v)", voter.Name, err)
	}
	obstacle := filepath.Join(newcomer.Data, filepath.Dir(filepath.Dir(records[0])))
	harness.Must(t, os.MkdirAll(filepath.Dir(obstacle), 0o700))
	harness.Must(t, os.WriteFile(obstacle, nil, 0o600))
	newcomer.Start()
	members := func() (all string) {
		for _, m := range c.Status().Jobtrackers {
			all += fmt.Sprintf("%s: %s, up %t; ", m.Name, m.Role, m.Up)
		}
		return all
	}
	const withNonVoter = "jt1: leader, up true; jt2: non-voter, up true; "
	scenario.WaitFor(t, "the jobtrackers", members, withNonVoter)

	c.restart(voter, c.current)
	scenario.WaitFor(t, "the jobtrackers", members, withNonVoter)
	c.expectFormatStays(releaseFormat)
	c.expectUpgradeWarnings()

	// This leader has never heard from the non-voter, and cannot know what it supports.
	newcomer.Stop()
	c.restart(voter, c.current)
	c.expectFormatStays(releaseFormat)

	c.step("the non-voter is upgraded, and the format rises", currentFormat, func() {
		newcomer.Binary = c.current
		newcomer.Start()
		c.awaitCurrentFormat()
		scenario.WaitFor(t, "the jobtrackers", members, withNonVoter)
		harness.Must(t, os.Remove(obstacle))
		c.Run("cluster", "wait", "--jobtrackers", "2")
	})
	c.expectNothingLostOrRerun()
}

func TestFeatureOfTheNewFormatNamesTheJobtrackersToUpgrade(t *testing.T) {
	t.Parallel()
	c := &cluster{t: t, release: harness.Release(t), current: harness.Build(t)}
	c.Cluster = harness.Start(t, harness.Config{Binary: c.release, Jobtrackers: 3, JobtrackerFlags: []string{scenario.SteadyRaft}})
	c.CLI = c.current
	backup := filepath.Join(t.TempDir(), "backup")
	c.Run("cluster", "backup", backup)

	c.restartJobtracker(c.Node("jt2"), c.current)
	c.lead(c.Node("jt2"))
	harness.Eventually(t, func() error {
		if refusal := c.Go("cluster", "restore", backup).Expect(2).Stderr; !strings.Contains(refusal, "upgrade jobtrackers jt1 and jt3") {
			return errors.New(refusal)
		}
		return nil
	})

	c.restartJobtracker(c.Node("jt1"), c.current)
	c.restartJobtracker(c.Node("jt3"), c.current)
	c.awaitCurrentFormat()
	c.Run("cluster", "restore", backup)
}

// expectBackupRestoresIntoRelease restores a backup from the leader into a second cluster.
func (c *cluster) expectBackupRestoresIntoRelease() {
	c.t.Helper()
	backup, before := filepath.Join(c.t.TempDir(), "backup"), c.Jobs()
	c.Run("cluster", "backup", backup)

	// With no trackers, and in safe mode, the copy runs nothing.
	restored := harness.Start(c.t, harness.Config{Binary: c.release, Keys: c.Keys, Jobtrackers: 1})
	restored.Run("cluster", "restore", backup)
	restored.Check()
	has := map[string]bool{}
	for _, job := range restored.Jobs() {
		has[job.ID] = true
	}
	for _, job := range before {
		if !has[job.ID] {
			c.t.Errorf("the restored cluster lacks %+v", job)
		}
	}
	c.kept.expectRecordsIn(restored)
	restored.Jobtrackers[0].Stop()
}

func (c *cluster) expectOldJobtrackerRefused() {
	c.t.Helper()
	members := len(c.Jobtrackers)
	old := c.AddJobtracker()
	old.Binary = c.release
	old.Start()
	old.WaitLog(fmt.Sprintf("the cluster is at format %d, and this build supports only format %d; upgrade this jobtracker", currentFormat, releaseFormat))

	c.awaitSweep()
	scenario.ExpectEqual(c.t, "the number of jobtrackers", len(c.Status().Jobtrackers), members)
	old.Stop()
	c.Jobtrackers = c.Jobtrackers[:len(c.Jobtrackers)-1]
}
