package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/chaos/evidence"
	"github.com/drover/drover/test/chaos/faults"
	"github.com/drover/drover/test/chaos/workload"
	"github.com/drover/drover/test/harness"
)

const (
	grace = 3 * time.Second
	// retain is history.retain in the runs that prune. Each record must be read before it
	// goes, so this is well over the longest round of faults.
	retain = 25 * time.Second
)

// These are small, so that faults outlast the deadlines, and so that jobs are retired
// and snapshots installed while they do.
var (
	settings = []string{
		"tracker.grace=" + grace.String(), "tracker.expiry=8s", "launch.timeout=8s",
		"retire.after=2s", "retire.check=1s", "retire.cache=20",
	}
	jobtrackerFlags = []string{"--log-json", "--snapshot-bytes=64KiB"}
	trackerFlags    = []string{"--log-json", "--slots=4", "--stop-timeout=300ms"}
)

// exercise runs a cluster under faults, and fills in the run as far as it gets. It
// hands each daemon's log to keep.
func exercise(t harness.T, o options, run *evidence.Run, keep func(name, log string)) {
	c := harness.New(t, harness.Config{
		Binary: o.binary, Jobtrackers: run.Jobtrackers, Trackers: run.Trackers, JobtrackerFlags: jobtrackerFlags, TrackerFlags: trackerFlags,
	})
	founders := c.Nodes()
	c.AddJobtracker()
	c.PointAt(c.Jobtrackers...)
	site := faults.NewSite(t, c, o.machine)
	t.Cleanup(func() {
		for _, n := range c.Nodes() {
			readLog(n, run)
			keep(n.Name, n.Log())
		}
	})
	for _, n := range founders {
		if run.Upgrades {
			n.Binary = o.machine.Release
		}
		n.Start()
	}
	c.WaitHealthy(run.Trackers)
	c.Set(settings...)
	if run.Retain > 0 {
		c.Set("history.retain=" + run.Retain.String())
	}

	key, err := identity.Load(c.KeyFile(identity.Admin))
	harness.Must(t, err)
	run.Began = time.Now()
	load, err := workload.Start(t.Context(), workload.Config{Addrs: c.Addrs(), Key: key, Dir: c.Dir, Seed: run.Seed, Prunes: run.Retain > 0})
	harness.Must(t, err)
	t.Cleanup(func() { _ = load.Stop(0, run) }) // for the history of a run that is cut short

	faults.Inject(t, faults.Config{Cluster: c, Site: site, Kinds: o.kinds, Duration: o.duration}, run)
	harness.Must(t, load.Stop(harness.Patience, run))
	run.Ended = time.Now()
	harness.Must(t, load.Collect(t.Context(), c.Client(), harness.Patience, run))
	run.Collected = true
	c.Check()

	// Trackers clean up with their next heartbeats, and jobtrackers soon after they prune.
	for deadline := time.Now().Add(2 * grace); ; time.Sleep(50 * time.Millisecond) {
		if run.Litter = litter(c, run); len(run.Litter) == 0 || time.Now().After(deadline) {
			break
		}
	}

	// What the last release has written gets its copies only after the upgrade.
	harness.Eventually(t, func() error {
		status, err := c.Client().Status(t.Context())
		if holders := status.GetOutput().GetSoleHolders(); len(holders) > 0 {
			return fmt.Errorf("%v have the only copy of some output", holders)
		}
		return err
	})
	harness.Kill(c.Trackers[run.Seed%uint64(len(c.Trackers))])
	harness.Must(t, workload.ReadKept(t.Context(), c.Client(), run))
}

func readLog(n *harness.Node, run *evidence.Run) {
	for line := range strings.Lines(n.Log()) {
		var entry struct {
			Message string    `json:"@message"`
			At      time.Time `json:"@timestamp"`
			Leader  string
			Term    uint64
		}
		_ = json.Unmarshal([]byte(line), &entry) // last words are not JSON
		switch {
		case entry.Message == "the cluster has a leader" && entry.Leader == n.Name:
			run.Leaders = append(run.Leaders, evidence.Leader{Name: n.Name, Term: entry.Term, At: entry.At})
		case entry.Message == "sent a snapshot":
			run.SnapshotInstalls++
		case entry.Message == "tracker returned, and keeps a lost attempt":
			run.Reclaims++
		}
	}
}

// lasting matches the files that a daemon with no job may have.
var lasting = regexp.MustCompile(`^(lock|node\.json|raft\.db|snapshots/[\d-]+/(meta\.json|state\.bin)` +
	`|history/(catalog\.db|\d+/\d+/job_[\d_]+\.record)|journal|tasks/spool/.*|tasks/runners/(patience|\w+|\w+\.sock))$`)

// litter lists the processes and files of a cluster whose jobs have all ended.
func litter(c *harness.Cluster, run *evidence.Run) (found []string) {
	pruned := map[string]bool{}
	for _, job := range run.Jobs {
		pruned[job.Id+".record"] = !job.Missed.IsZero()
	}
	for _, n := range c.Nodes() {
		_ = filepath.WalkDir(n.Data, func(path string, file fs.DirEntry, err error) error {
			if name, _ := filepath.Rel(n.Data, path); err == nil && !file.IsDir() && (!lasting.MatchString(name) || pruned[file.Name()]) {
				found = append(found, fmt.Sprintf("%s has the file %s", n.Name, name))
			}
			return nil // one that has just gone is no litter
		})
	}
	for _, pid := range harness.TaskProcesses(c.Dir) {
		found = append(found, fmt.Sprintf("process %d outlives its task", pid))
	}
	return found
}
