package failover_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
)

const (
	slots = 4 // of two trackers
	tasks = 3 * slots
	// trackerGrace is how long a leader bears with a silent tracker.
	trackerGrace = 10 * time.Second
	// shortGrace is for a test that waits it out. A busy tracker still keeps to it.
	shortGrace = 4 * time.Second
)

// midJob starts `drover run`, and returns when a third of the tasks have ended, a
// third are running and a third are yet to start.
func (s *scene) midJob() *harness.Process {
	s.t.Helper()
	client := s.RunSweep(tasks)
	s.Gate.Admit(slots)
	s.Ledger.Wait(2 * slots)
	return client
}

// finishJob lets the rest of midJob's tasks pass.
func (s *scene) finishJob(client *harness.Process) {
	s.t.Helper()
	s.Gate.Admit(tasks - slots)
	s.ExpectResults(client, tasks)
}

func TestKilledLeaderRerunsNothing(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	harness.Kill(s.Leader())
	// The running tasks end while nobody leads, so their reports must find the next.
	s.finishJob(client)

	s.StartAll()
	s.ExpectUndisturbed(tasks)
}

func TestNewLeaderGivesTrackersAFreshDeadline(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	leader, late := s.Leader(), s.Node("t1")
	harness.Freeze(late)
	harness.Kill(leader)
	// The new leader sweeps every second, and has never heard from this tracker.
	harness.Eventually(t, func() error {
		trackers := s.ListTrackers()
		if len(trackers) != 2 {
			t.Fatalf("the new leader has given a tracker up, leaving %+v", trackers)
		}
		if silent := trackers[0].SilentSeconds; silent < 2 || silent > trackerGrace.Seconds() {
			return fmt.Errorf("the silence of %s is put at %.1f s", trackers[0].Name, silent)
		}
		return nil
	})
	harness.Thaw(late)
	s.finishJob(client)

	s.StartAll()
	s.ExpectUndisturbed(tasks)
}

func TestTerminatedLeaderHandsOver(t *testing.T) {
	// With so long a timeout, no election can stand in for the handover.
	s := newScene(t, 2)
	for _, n := range s.Jobtrackers {
		n.Flags = append(n.Flags, "--raft-timeout", (2 * harness.Patience).String())
	}
	s.StartAll()
	client := s.midJob()

	old := s.Leader()
	old.Term()
	old.ExpectExit(0)
	expectText(t, old.Log(), "handed leadership over: to="+s.Leader().Name)
	s.finishJob(client)

	s.StartAll()
	s.ExpectUndisturbed(tasks)
}

func TestFrozenLeaderStrandsNobody(t *testing.T) {
	s := startScene(t, 2)
	s.Set("tracker.grace=" + shortGrace.String())
	client := s.midJob()

	old := s.Leader()
	others := slices.DeleteFunc(slices.Clone(s.Jobtrackers), func(n *harness.Node) bool { return n == old })
	harness.Freeze(old)
	overdue := time.After(shortGrace + 2*time.Second)

	// The frozen one keeps its connections open, and accepts new ones.
	frozenFirst := "--addr=" + old.Addr + "," + others[0].Addr + "," + others[1].Addr
	second := s.Submit(s.Sweep(slots, frozenFirst)...)
	s.Gate.Admit(slots)
	s.Ledger.Wait(tasks)
	s.Gate.Admit(slots)
	s.ExpectResults(client, tasks)
	s.Ledger.Wait(tasks + slots)

	// It wakes to a clock by which every tracker has expired, with tasks running on them.
	<-overdue
	harness.Thaw(old)
	expectText(t, s.Run("job", "list", "--addr", old.Addr), second) // which its own state lacks
	s.Check()

	s.Gate.Admit(slots)
	s.ExpectResults(s.Go("job", "output", second), slots)
	s.ExpectUndisturbed(tasks + slots)
}

func TestTwentyRestartsInAnyOrderRerunNothing(t *testing.T) {
	s := newScene(t, 2)
	for _, n := range s.Jobtrackers {
		n.Flags = append(n.Flags, "--raft-timeout=300ms") // more elections do no harm here
	}
	s.StartAll()
	client := s.midJob()
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		harness.Kill(s.Jobtrackers...)
		for _, i := range random.Perm(len(s.Jobtrackers)) {
			s.Jobtrackers[i].Start()
		}
		s.WaitHealthy(2)
	}
	s.Gate.Admit(tasks - slots)
	s.ExpectResults(client, tasks)
	s.ExpectUndisturbed(tasks)
}

func TestRestartOfAllJobtrackersRerunsNothing(t *testing.T) {
	s := startScene(t, 2)
	client := s.midJob()

	harness.Kill(s.Jobtrackers...)
	// Half of the running tasks end during the outage, and half outlast it.
	s.Gate.Admit(slots / 2)
	for _, tracker := range s.Trackers {
		tracker.WaitLog("cannot reach the leader")
	}
	s.StartAll()

	s.Gate.Admit(tasks - slots - slots/2)
	s.ExpectResults(client, tasks)
	s.ExpectUndisturbed(tasks)
}
