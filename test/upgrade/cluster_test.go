package upgrade_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

// slots is how many tasks a tracker runs at once.
const slots = 5

// A cluster begins on the release, and is under load until expectNothingLostOrRerun. Its
// methods from the harness use this tree's command line.
type cluster struct {
	*harness.Cluster
	t                *testing.T
	release, current string // the two binaries
	load             *load
	kept             *kept
}

func startRelease(t *testing.T, jobtrackers, trackers int) *cluster {
	t.Helper()
	c := &cluster{t: t, release: harness.Release(t), current: harness.Build(t)}
	c.Cluster = harness.Start(t, harness.Config{
		Binary: c.release, Jobtrackers: jobtrackers, Trackers: trackers, Metrics: true,
		JobtrackerFlags: []string{scenario.SteadyRaft, "--snapshot-bytes=8KiB"},
		TrackerFlags:    []string{fmt.Sprint("--slots=", slots)},
	})
	c.Set(scenario.RetireAtOnce...)
	c.kept = newKept(c)
	c.CLI = c.current
	c.load = startLoad(c)
	return c
}

// goWith starts a command of either binary. Any goroutine may call it.
func (c *cluster) goWith(binary string, args ...string) *harness.Process {
	return c.Spawn(exec.Command(binary, args...))
}

// using has the harness run the commands of a binary while do runs.
func (c *cluster) using(binary string, do func()) {
	c.t.Helper()
	defer func(usual string) { c.CLI = usual }(c.CLI)
	c.CLI = binary
	do()
}

// step changes the cluster, and then has each jobtracker lead in turn. Under each leader the
// load must go on, the status must tell the format and what is left to upgrade, all that is
// kept must read the same, and the replicas must agree. Each also takes a snapshot, so that a
// later restart reads one that this binary wrote.
func (c *cluster) step(name string, format int, change func()) {
	c.t.Helper()
	c.t.Logf("%s step: %s", time.Now().Format(time.TimeOnly), name)
	change()
	c.WaitHealthy(len(c.Trackers))
	c.kept.addJob()
	for _, n := range c.Jobtrackers {
		c.lead(n)
		c.awaitSnapshots(n, 1)
		c.load.awaitProgress()
		c.expectFormat(format)
		c.expectVersions()
		c.expectUpgradeWarnings()
		c.kept.expectSame(2) // the jobs from before and after the change
		c.Check()
	}
}

func (c *cluster) lead(n *harness.Node) {
	c.t.Helper()
	// A follower that forwards the call cancels it when the election begins, and the client repeats it.
	// The release may refuse that second call as it ceases to lead. So we ask the leader itself.
	scenario.ExpectEqual(c.t, "the new leader", c.Run("cluster", "transfer", n.Name, "--addr", c.Leader().Addr), n.Name+"\n")
}

func (c *cluster) restart(n *harness.Node, binary string) {
	c.t.Helper()
	n.Stop()
	n.Binary = binary
	n.Start()
}

// restartJobtracker is one turn of the runbook's first loop.
func (c *cluster) restartJobtracker(n *harness.Node, binary string) {
	c.t.Helper()
	c.Run("cluster", "ok-to-stop", n.Name)
	c.restart(n, binary)
	c.Run("cluster", "wait")
}

// restartTracker is one turn of the changelog's loop for trackers that cannot hand their tasks to a
// successor. It lets those of the waiting run's tasks end that the drain waits for.
func (c *cluster) restartTracker(n *harness.Node, binary string, waiting *waitingRun) {
	c.t.Helper()
	drain := c.Go("tracker", "drain", n.Name, "--wait")
	scenario.WaitFor(c.t, n.Name+" takes work", func() bool {
		return slices.ContainsFunc(c.ListTrackers(), func(t harness.Tracker) bool { return t.Name == n.Name && t.State == "active" })
	}, false)
	waiting.letGo(n)
	drain.Expect(0)
	waiting.hold(n)
	c.restart(n, binary)
	c.Run("tracker", "resume", n.Name)
}

// startFromSnapshot starts a jobtracker once the leader's log no longer reaches back to it.
func (c *cluster) startFromSnapshot(n *harness.Node) {
	c.t.Helper()
	// A leader keeps about a snapshot's size of log, and takes one for each quarter of that.
	c.awaitSnapshots(c.Leader(), 8)
	n.Start()
	c.WaitHealthy(0)
	if n.Metrics()["drover_raft_rpc_installSnapshot_count"] == 0 {
		c.t.Fatalf("%s caught up without a snapshot", n.Name)
	}
}

// awaitSnapshots waits until a jobtracker has stored so many more snapshots.
func (c *cluster) awaitSnapshots(n *harness.Node, count int) {
	c.t.Helper()
	stored := func() (names []string) {
		entries, err := os.ReadDir(filepath.Join(n.Data, "snapshots"))
		harness.Must(c.t, err)
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) != ".tmp" {
				names = append(names, entry.Name())
			}
		}
		return names
	}
	for range count {
		before := stored()
		scenario.WaitFor(c.t, n.Name+" has a new snapshot", func() bool {
			return slices.ContainsFunc(stored(), func(name string) bool { return !slices.Contains(before, name) })
		}, true)
	}
}

// awaitSweep waits until the leader has retired a job that was submitted just now. That takes
// over a second, in which the leader has done each of its periodic checks.
func (c *cluster) awaitSweep() {
	c.t.Helper()
	c.awaitRetired(c.Submit("--", "true"))
}

func (c *cluster) awaitRetired(job string) {
	c.t.Helper()
	scenario.WaitFor(c.t, "the source of "+job, func() string { return c.Job(job).Source }, "history")
}

func (c *cluster) awaitCurrentFormat() {
	c.t.Helper()
	scenario.WaitFor(c.t, "the active format", func() int { return c.Status().Format }, currentFormat)
}

func (c *cluster) expectFormat(format int) {
	c.t.Helper()
	leader := c.Leader()
	if leader.Binary == c.release {
		format = 0 // it does not tell
	}
	scenario.ExpectEqual(c.t, "the active format under "+leader.Name, c.Status().Format, format)
}

// expectFormatStays gives the leader time to raise the format, and requires that it does not.
func (c *cluster) expectFormatStays(format int) {
	c.t.Helper()
	// After three, a jobtracker that has just stopped has been silent for longer than any timeout of Raft's.
	for range 3 {
		c.awaitSweep()
	}
	c.expectFormat(format)
}

// expectVersions requires the leader to know which binary each daemon runs.
func (c *cluster) expectVersions() {
	c.t.Helper()
	leaderIsOld := c.Leader().Binary == c.release
	check := func(name, version string, format int) error {
		isOld, want := c.Node(name).Binary == c.release, currentFormat
		if isOld {
			want = releaseFormat
		}
		// The release tells no tracker's format.
		if isOld != (version == harness.ReleaseVersion) || format != want && (format != 0 || !leaderIsOld) {
			return fmt.Errorf("%s runs %s, but is shown with version %q and format %d", name, c.Node(name).Binary, version, format)
		}
		return nil
	}
	harness.Eventually(c.t, func() (err error) {
		for _, m := range c.Status().Jobtrackers {
			err = errors.Join(err, check(m.Name, m.Version, m.Format))
		}
		for _, t := range c.ListTrackers() {
			err = errors.Join(err, check(t.Name, t.Version, t.Format))
		}
		return err
	})
}

var daemonName = regexp.MustCompile(`\bj?t\d+\b`)

// expectUpgradeWarnings requires a new leader to name every daemon of the release, and no other.
func (c *cluster) expectUpgradeWarnings() {
	c.t.Helper()
	if c.Leader().Binary == c.release {
		return
	}
	var old []string
	for _, n := range c.Nodes() {
		if n.Binary == c.release {
			old = append(old, n.Name)
		}
	}
	scenario.WaitFor(c.t, "the daemons that the status says to upgrade", func() string {
		var named []string
		for _, warning := range c.Status().Warnings {
			if strings.Contains(warning, "upgrade") {
				named = append(named, daemonName.FindAllString(warning, -1)...)
			}
		}
		slices.Sort(named)
		return strings.Join(named, " ")
	}, strings.Join(old, " "))

	pages := ui.Start(c.t, c.Cluster, c.current)
	defer pages.Stop()
	scenario.WaitFor(c.t, "the daemons that the web UI says to upgrade", func() string {
		var marked []string
		for row := range strings.SplitSeq(pages.Get("/").Body+pages.Get("/trackers").Body, "<tr") {
			if strings.Contains(row, ">to upgrade<") {
				marked = append(marked, daemonName.FindString(row))
			}
		}
		return strings.Join(marked, " ")
	}, strings.Join(old, " "))
}

// expectNothingLostOrRerun ends the load and checks its jobs, and all that is kept. No
// tracker may have left the cluster, except by being stopped.
func (c *cluster) expectNothingLostOrRerun() {
	c.t.Helper()
	c.load.finish()
	c.Check()
	for _, n := range c.Jobtrackers {
		c.lead(n)
		c.kept.expectSame(len(c.kept.jobs))
		for line := range strings.Lines(n.Log()) {
			if strings.Contains(line, scenario.TrackerLost) && !strings.Contains(line, "it was stopped") {
				c.t.Errorf("%s gave up a tracker: %s", n.Name, line)
			}
		}
	}
}
