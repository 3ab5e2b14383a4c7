package failover_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// Without --join it founds a cluster of its own, just where the trackers are calling.
func TestEmptyJobtrackerAtAnOldAddressExits(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	old := s.Leader()
	harness.Kill(old)
	squatter := s.Go("jobtracker", "--name", old.Name, "--listen", old.Addr,
		"--data", filepath.Join(s.Dir, "empty"), "--key", filepath.Join(s.Keys, "jobtracker.key"))
	expectText(t, squatter.Expect(2).Stderr, "drover: this address belongs to another cluster", "--data", "--join")

	s.finishJob(client)
	s.StartAll()
	s.ExpectUndisturbed(tasks)
}

// Such a tracker joins the two pools of gossip, so all hear of both leaders.
func TestTrackerOfTwoClustersLeadsNoOtherAstray(t *testing.T) {
	s := startScene(t, 1)
	s.Set("tracker.grace=" + shortGrace.String()) // so that t1 soon misses its leader
	client := s.RunSweep(2)
	s.Ledger.Wait(2)
	other := harness.Start(t, harness.Config{Jobtrackers: 1, Keys: s.Keys, Metrics: true, JobtrackerFlags: []string{scenario.SteadyRaft, "--name", "stranger"}})
	expectNoDefectors := func() {
		t.Helper()
		joined := slices.DeleteFunc(other.Events("tracker_joined"), func(e harness.Event) bool { return e.Tracker == "bridge" })
		scenario.ExpectEqual(t, "our trackers that joined their cluster", joined, []harness.Event{})
	}

	bridge := other.AddTracker()
	bridge.Flags = append(bridge.Flags, "--name", "bridge", "--join", s.Leader().Addr)
	var starts int
	restartBridge := func() {
		if starts++; starts > 1 {
			bridge.Term()
			bridge.ExpectExit(0)
		}
		bridge.Start()
		scenario.WaitFor(t, "the bridge's joins", func() int { return strings.Count(bridge.Log(), "joined the cluster") }, starts)
	}
	scenario.WaitFor(t, "whether their jobtracker knows all of ours", func() bool {
		restartBridge() // the gauge is set when a member joins
		return int(other.Jobtrackers[0].Metrics()[`drover_memberlist_node_instances{node_state="alive"}`]) > len(s.Nodes())
	}, true)

	// Now theirs is the only leader, both for a tracker at work and for one that starts.
	leader := s.Leader()
	harness.Kill(s.Followers()...)
	waitUntilDeposed(t, leader)
	s.AddTracker().Start()
	for _, tracker := range s.Trackers {
		scenario.WaitFor(t, "whether "+tracker.Name+" has missed its leader", func() bool {
			expectNoDefectors()
			return strings.Contains(tracker.Log(), "cannot reach the leader")
		}, true)
	}

	s.StartAll()
	s.Trackers[1].WaitLog("joined the cluster")
	s.Gate.Admit(2)
	s.ExpectResults(client, 2)
	expectNoDefectors()
	s.Ledger.ExpectOnce(2)
	s.Check()
	other.Check()
}
