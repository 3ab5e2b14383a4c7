package failover_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// runToEnd runs a job with the gate open, and returns its id.
func (s *scene) runToEnd(tasks int) string {
	s.t.Helper()
	s.gate.Admit(tasks)
	job := s.Submit(s.job(tasks)...)
	s.expectResults(s.Go("job", "output", job), tasks)
	return job
}

// expectToLead hands leadership to a jobtracker, so that it answers from its own state.
func (s *scene) expectToLead(n *harness.Node) {
	s.t.Helper()
	expectEqual(s.t, "the new leader", s.Run("cluster", "transfer", n.Name), n.Name+"\n")
}

func voters(status harness.Status) []string {
	var names []string
	for _, m := range status.Jobtrackers {
		if m.Role != "non-voter" {
			names = append(names, m.Name)
		}
	}
	return names
}

func TestFollowerCatchesUpFromSnapshot(t *testing.T) {
	const many = 100
	s := startScene(t, 1, "--snapshot-bytes", "1KiB")
	follower := s.Followers()[0]
	harness.Kill(follower)
	job := s.runToEnd(many)

	s.StartAll()
	s.Leader().WaitLog("sent a snapshot: to=" + follower.Name)
	s.Check()

	// What it installed also outlasts a restart.
	harness.Kill(follower)
	s.StartAll()
	s.expectToLead(follower)
	s.expectResults(s.Go("job", "output", job), many)
	s.expectUndisturbed(many)
}

func TestFourthJobtrackerIsPromoted(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	fourth := s.AddJobtracker()
	fourth.Start()
	harness.Eventually(t, func() error {
		if status := s.Status(); !slices.Contains(voters(status), fourth.Name) || !status.Healthy {
			return fmt.Errorf("%s is not a voter of a healthy cluster: %+v", fourth.Name, status)
		}
		return nil
	})

	// Neither the client nor the trackers were given its address.
	s.expectToLead(fourth)
	s.finishJob(client)
	s.expectUndisturbed(tasks)
}

// If a wiped voter could vote, it and a stale one would elect a leader that lacks
// an acknowledged job.
func TestWipedVoterCannotVoteUntilRemoved(t *testing.T) {
	s := startScene(t, 1)
	leader, followers := s.Leader(), s.Followers()
	stale, wiped := followers[0], followers[1]
	harness.Kill(stale)
	job := s.runToEnd(1)

	harness.Kill(leader, wiped)
	wiped.Wipe()
	wiped.Start()
	stale.Start()
	wiped.WaitLog("the cluster has a jobtracker " + wiped.Name + " with another data directory")
	stuck := s.expectNoQuorum("--addr", stale.Addr)
	expectText(t, stuck.Stderr, wiped.Name)

	// With a quorum it is still refused, and the job is still there.
	leader.Start()
	s.expectResults(s.Go("job", "output", job), 1)
	status := s.Status("--addr", leader.Addr)
	expectEqual(t, "the voters", voters(status), []string{"jt1", "jt2", "jt3"})
	if status.Healthy || slices.ContainsFunc(status.Jobtrackers, func(m harness.Member) bool { return m.Name == wiped.Name && m.Up }) {
		t.Errorf("the wiped %s counts as up: %+v", wiped.Name, status)
	}

	// So the check fails, for that one alone.
	check := s.Go("cluster", "check").Expect(1).Stdout
	for line := range strings.Lines(check) {
		if strings.Contains(line, "down") != strings.HasPrefix(line, wiped.Name) || strings.Contains(line, "differs") {
			t.Errorf("want only %s down, and the others to agree:\n%s", wiped.Name, check)
		}
	}

	// Once its name is free it joins as a newcomer, and fetches what has been retired.
	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)
	s.Run("cluster", "remove", wiped.Name)
	waitFor(t, "the voters", func() string { return strings.Join(voters(s.Status()), " ") }, "jt1 jt2 jt3")
	expectEqual(t, "the records that it has when promoted", wiped.Records(), 1)
	s.Check()

	s.expectToLead(wiped)
	harness.Kill(leader)
	s.expectFromHistory(wiped, job)
	s.StartAll()
	s.expectUndisturbed(1)
}

func TestClustersWithTheSameKeysRefuseEachOther(t *testing.T) {
	s := startScene(t, 1)
	job := s.runToEnd(1)
	other := harness.New(t, harness.Config{Jobtrackers: 1, Keys: s.Keys, JobtrackerFlags: []string{steadyRaft, "--name", "stranger"}})
	other.StartAll()
	other.Submit("--name", "foreign", "--", "true")

	// Each is pointed at the other, as by a slip in a configuration file.
	ours, theirs := s.Followers()[0], other.Jobtrackers[0]
	harness.Kill(ours, theirs)
	ours.Flags = append(ours.Flags, "--join", theirs.Addr)
	theirs.Flags = append(theirs.Flags, "--join", ours.Addr)
	ours.Start()
	theirs.Start()
	ours.WaitLog("clusters never merge")
	theirs.WaitLog("clusters never merge")

	second := s.runToEnd(1)
	s.expectUndisturbed(2)
	other.Check()
	expectEqual(t, "our members", len(s.Status().Jobtrackers), 3)
	expectEqual(t, "their members", voters(other.Status()), []string{"stranger"})
	expectEqual(t, "their trackers", other.ListTrackers(), []harness.Tracker{})
	if jobs := s.Jobs(); len(jobs) != 2 || jobs[0].ID != second || jobs[1].ID != job {
		t.Errorf("our jobs are %+v, want %s and %s", jobs, second, job)
	}
	if jobs := other.Jobs(); len(jobs) != 1 || jobs[0].Name != "foreign" || jobs[0].State != "PENDING" {
		t.Errorf("their jobs are %+v, want only their own, with no tracker to run it", jobs)
	}
}
