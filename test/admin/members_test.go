package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// waitForVoters waits until these, and no others, vote in a healthy cluster.
func (s *scene) waitForVoters(nodes ...*harness.Node) {
	s.t.Helper()
	var want []string
	for _, n := range nodes {
		want = append(want, n.Name)
	}
	slices.Sort(want)
	harness.Eventually(s.t, func() error {
		if status := s.Status(); !status.Healthy || len(status.Jobtrackers) != len(want) || !slices.Equal(status.Voters(), want) {
			return fmt.Errorf("want a healthy cluster of the voters %v, got %+v", want, status)
		}
		return nil
	})
}

func without(nodes []*harness.Node, n *harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *harness.Node) bool { return other == n })
}

func TestGrowToFiveAndShrinkToOne(t *testing.T) {
	t.Parallel()
	const steps = 7
	s := startScene(t, 1, 1) // the tracker is given the first jobtracker's address alone
	for range 4 {
		s.AddJobtracker()
	}
	s.PointAt(s.Jobtrackers...)
	client := s.RunSweep(slots + steps)
	started := len(s.Ledger.Wait(slots))
	// After each step, a task ends and another starts.
	expectWorking := func(voters []*harness.Node) {
		t.Helper()
		s.waitForVoters(voters...)
		s.Gate.Admit(1)
		started = len(s.Ledger.Wait(started + 1))
		s.Check()
	}

	for _, size := range []int{3, 5} {
		s.Jobtrackers[size-2].Start()
		s.Jobtrackers[size-1].Start()
		expectWorking(s.Jobtrackers[:size])
	}
	voters := s.Jobtrackers
	for _, leading := range []bool{true, false, false, true} {
		leaving := s.Leader()
		if !leading {
			leaving = without(voters, leaving)[0]
		}
		s.Run("cluster", "remove", leaving.Name)
		leaving.ExpectExit(2)
		voters = without(voters, leaving)
		expectWorking(voters)
	}
	s.expectActors("jobtracker_removed", "admin", "admin", "admin", "admin")

	last := voters[0]
	s.refuse("cluster", "remove", last.Name)
	last.Stop()
	last.Start()
	expectWorking(voters)
	s.Gate.Admit(slots)
	s.ExpectResults(client, slots+steps)
	s.ExpectUndisturbed(slots + steps)
}

func TestStepThatWouldLoseQuorumIsRefused(t *testing.T) {
	t.Parallel()
	s := startScene(t, 3, 0)
	leader, followers := s.Leader(), s.Followers()
	sound, unfit := followers[0], followers[1]
	for _, n := range s.Jobtrackers {
		s.Run("cluster", "ok-to-stop", n.Name)
		s.refuse("cluster", "ok-to-stop", n.Name, without(s.Jobtrackers, n)[0].Name)
	}
	expectBothNeeded := func() {
		t.Helper()
		s.refuse("cluster", "remove", sound.Name) // first, while gossip has the other as up
		s.refuse("cluster", "remove", leader.Name)
		s.refuse("cluster", "ok-to-stop", sound.Name)
		s.refuse("cluster", "ok-to-stop", leader.Name)
		s.Run("cluster", "ok-to-stop", unfit.Name)
		scenario.ExpectEqual(t, "the voters", strings.Join(s.Status().Voters(), " "), "jt1 jt2 jt3")
	}

	harness.Freeze(unfit)
	expectBothNeeded()
	harness.Thaw(unfit)
	s.WaitHealthy(0)
	s.Run("cluster", "ok-to-stop", sound.Name)

	harness.Kill(unfit)
	expectBothNeeded()
	s.Run("cluster", "remove", unfit.Name)
	s.waitForVoters(leader, sound)
	s.refuse("cluster", "ok-to-stop", sound.Name)

	// One that was removed while it was down learns so, and does not come back.
	unfit.Start()
	unfit.ExpectExit(2)
	s.waitForVoters(leader, sound)
	s.expectActors("jobtracker_removed", "admin")
}

func TestStatusLooksPastAJobtrackerWithNoLeader(t *testing.T) {
	t.Parallel()
	s := startScene(t, 1, 0)
	waiting := harness.New(t, harness.Config{Jobtrackers: 3, Keys: s.Keys}).Jobtrackers[0]
	waiting.Start()
	scenario.ExpectEqual(t, "the leader that it knows of", s.Status("--addr", waiting.Addr).Leader, "")

	s.PointAt(waiting, s.Jobtrackers[0])
	scenario.ExpectEqual(t, "the leader", s.Status().Leader, "jt1")
}

func TestRollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	s := startScene(t, 3, 2)
	long := s.RunSweep(slots)
	s.Ledger.Wait(slots)
	load := s.startLoad()

	// Each is made to lead first, the hardest order; then the followers have their turn.
	for i := range 5 {
		load.advance()
		n := s.Jobtrackers[i%3]
		if i < 3 {
			s.ExpectToLead(n)
		}
		s.Run("cluster", "ok-to-stop", n.Name)
		n.Stop()
		load.advance()
		n.Start()
		s.Run("cluster", "wait")
	}
	s.Run("cluster", "check")

	jobs := load.stop()
	s.Gate.Admit(slots)
	s.ExpectResults(long, slots)
	scenario.ExpectEqual(t, "the number of jobs", len(s.Jobs()), len(jobs)+1)
	s.ExpectUndisturbed(len(jobs) + slots)
}
