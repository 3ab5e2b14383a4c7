package failover_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestFollowerCatchesUpFromSnapshot(t *testing.T) {
	const many = 100
	s := startScene(t, 1, "--snapshot-bytes", "1KiB")
	follower := s.Followers()[0]
	harness.Kill(follower)
	job := s.RunToEnd(many)

	s.StartAll()
	s.Leader().WaitLog("sent a snapshot: to=" + follower.Name)
	s.Check()

	// What it installed also outlasts a restart.
	harness.Kill(follower)
	s.StartAll()
	s.ExpectToLead(follower)
	s.ExpectResults(s.Go("job", "output", job), many)
	s.ExpectUndisturbed(many)
}

func TestFourthJobtrackerIsPromoted(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	fourth := s.AddJobtracker()
	fourth.Start()
	harness.Eventually(t, func() error {
		if status := s.Status(); !slices.Contains(status.Voters(), fourth.Name) || !status.Healthy {
			return fmt.Errorf("%s is not a voter of a healthy cluster: %+v", fourth.Name, status)
		}
		return nil
	})

	// Neither the client nor the trackers were given its address.
	s.ExpectToLead(fourth)
	s.finishJob(client)
	s.ExpectUndisturbed(tasks)
}

// If a wiped voter could vote, it and a stale one would elect a leader that lacks
// an acknowledged job.
func TestWipedVoterCannotVoteUntilRemoved(t *testing.T) {
	s := startScene(t, 1)
	leader, followers := s.Leader(), s.Followers()
	stale, wiped := followers[0], followers[1]
	harness.Kill(stale)
	job := s.RunToEnd(1)

	harness.Kill(leader, wiped)
	wiped.Wipe()
	wiped.Start()
	stale.Start()
	wiped.WaitLog("the cluster has a jobtracker " + wiped.Name + " with another data directory")
	stuck := s.expectNoQuorum("--addr", stale.Addr)
	expectText(t, stuck.Stderr, wiped.Name)

	// With a quorum it is still refused, and the job is still there.
	leader.Start()
	s.ExpectResults(s.Go("job", "output", job), 1)
	status := s.Status("--addr", leader.Addr)
	scenario.ExpectEqual(t, "the voters", status.Voters(), []string{"jt1", "jt2", "jt3"})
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
	scenario.WaitFor(t, "the voters", func() string { return strings.Join(s.Status().Voters(), " ") }, "jt1 jt2 jt3")
	scenario.ExpectEqual(t, "the records that it has when promoted", wiped.Records(), 1)
	s.Check()

	s.ExpectToLead(wiped)
	harness.Kill(leader)
	s.expectFromHistory(wiped, job)
	s.StartAll()
	s.ExpectUndisturbed(1)
}

func TestClustersWithTheSameKeysRefuseEachOther(t *testing.T) {
	s := startScene(t, 1)
	job := s.RunToEnd(1)
	other := harness.New(t, harness.Config{Jobtrackers: 1, Keys: s.Keys, JobtrackerFlags: []string{scenario.SteadyRaft, "--name", "stranger"}})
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

	second := s.RunToEnd(1)
	s.ExpectUndisturbed(2)
	other.Check()
	scenario.ExpectEqual(t, "our members", len(s.Status().Jobtrackers), 3)
	scenario.ExpectEqual(t, "their members", other.Status().Voters(), []string{"stranger"})
	scenario.ExpectEqual(t, "their trackers", other.ListTrackers(), []harness.Tracker{})
	if jobs := s.Jobs(); len(jobs) != 2 || jobs[0].ID != second || jobs[1].ID != job {
		t.Errorf("our jobs are %+v, want %s and %s", jobs, second, job)
	}
	if jobs := other.Jobs(); len(jobs) != 1 || jobs[0].Name != "foreign" || jobs[0].State != "PENDING" {
		t.Errorf("their jobs are %+v, want only their own, with no tracker to run it", jobs)
	}
}
