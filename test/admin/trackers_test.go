package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// startHosts starts a cluster with a tracker on each of the named hosts.
func startHosts(t *testing.T, jobtrackers int, hosts ...string) *scene {
	t.Helper()
	s := newScene(t, harness.Config{Jobtrackers: jobtrackers, Trackers: len(hosts)})
	for i, n := range s.Trackers {
		n.Flags = append(n.Flags, "--host", hosts[i])
	}
	s.StartAll()
	return s
}

// waitForTrackers waits for the trackers' states, in the form "t1 active, t2 drained".
func (s *scene) waitForTrackers(want string) {
	s.t.Helper()
	scenario.WaitFor(s.t, "the trackers", func() string {
		var states []string
		for _, tracker := range s.ListTrackers() {
			states = append(states, tracker.Name+" "+tracker.State)
		}
		return strings.Join(states, ", ")
	}, want)
}

// expectStartsOn requires that the ledger has more than so many entries, and that all of
// the later ones are on the named trackers.
func (s *scene) expectStartsOn(after int, trackers ...string) {
	s.t.Helper()
	for _, e := range s.Ledger.Wait(after + 1)[after:] {
		if !slices.Contains(trackers, e.Tracker) {
			s.t.Fatalf("want tasks to start only on %v, got %+v", trackers, e)
		}
	}
}

func on(tracker string, entries []harness.Entry) []harness.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e harness.Entry) bool { return e.Tracker != tracker })
}

func (s *scene) waitForDeath(tasks ...harness.Entry) {
	s.t.Helper()
	for _, e := range tasks {
		scenario.WaitFor(s.t, fmt.Sprintf("whether the process of %+v lives", e), func() bool { return harness.Alive(e.PID) }, false)
	}
}

func (s *scene) expectAlive(tasks ...harness.Entry) {
	s.t.Helper()
	for _, e := range tasks {
		scenario.ExpectEqual(s.t, fmt.Sprintf("whether the process of %+v lives", e), harness.Alive(e.PID), true)
	}
}

func TestDrainLosesNoWorkAndOutlastsRestarts(t *testing.T) {
	t.Parallel()
	const all, tasks = 3 * slots, 10
	s := startHosts(t, 3, "east", "east", "west")
	client := s.RunSweep(tasks)
	running := s.Ledger.Wait(all)

	s.Run("tracker", "drain", "east", "--host")
	drained := s.Go("tracker", "drain", "t1", "--wait")
	s.waitForTrackers("t1 draining, t2 draining, t3 active")
	leader := s.Leader()
	harness.Kill(leader)
	leader.Start()
	s.WaitHealthy(1)
	s.expectAlive(running...)
	scenario.ExpectEqual(t, "whether the wait for the drain has ended", drained.Exited(), false)

	s.Gate.Admit(tasks)
	s.ExpectResults(client, tasks)
	drained.Expect(0)
	s.expectStartsOn(all, "t3")

	s.Trackers[0].Stop()
	s.Trackers[0].Start()
	s.waitForTrackers("t1 drained, t2 drained, t3 active")
	s.RunToEnd(all)
	s.expectStartsOn(all, "t3")

	s.Run("tracker", "resume", "t1")
	s.waitForTrackers("t1 active, t2 drained, t3 active")
	s.Run("tracker", "resume", "t1", "--host")
	client = s.RunSweep(all)
	s.Ledger.Wait(tasks + 2*all) // it takes every slot
	s.Gate.Admit(all)
	s.ExpectResults(client, all)
	s.Ledger.ExpectOnce(tasks + 2*all)
	s.Check()
}

func TestDrainThatIsTakenBackStartsNothingAgain(t *testing.T) {
	t.Parallel()
	s := startScene(t, 1, 2)
	client := s.RunSweep(slots)
	busy := s.Ledger.Wait(slots)[0].Tracker
	s.Run("tracker", "drain", busy)
	s.Run("tracker", "resume", busy)
	s.Gate.Admit(slots)
	s.ExpectResults(client, slots)
	s.ExpectUndisturbed(slots)
}

func TestDrainNowMovesAttemptsAtNoCharge(t *testing.T) {
	t.Parallel()
	const tasks = 2 * slots
	s := startScene(t, 1, 2)
	client := s.RunSweep(tasks) // with no retries
	running := s.Ledger.Wait(tasks)

	s.Run("tracker", "drain", "t1", "--now", "--wait")
	for _, e := range on("t1", running) {
		scenario.ExpectEqual(t, fmt.Sprintf("whether %+v lives once the wait has ended", e), harness.Alive(e.PID), false)
	}
	s.expectAlive(on("t2", running)...)
	s.Gate.Admit(tasks)
	s.ExpectResults(client, tasks)
	s.expectStartsOn(tasks, "t2")
	scenario.ExpectEqual(t, "the number of starts", s.Ledger.Len(), tasks+slots)
}

func TestExcludedHostIsRemovedAndRefused(t *testing.T) {
	t.Parallel()
	const tasks = 3 * slots
	s := startHosts(t, 3, "east", "east", "west")
	alice := s.AddUser("alice", identity.User)
	client := s.RunSweep(tasks)
	running := s.Ledger.Wait(tasks)
	expectCounts := func(trackers, hosts uint32) {
		t.Helper()
		status, err := s.Client().Status(t.Context())
		harness.Must(t, err)
		scenario.ExpectEqual(t, "trackers, hosts and slots", []uint32{status.Trackers, status.Hosts, status.Slots}, []uint32{trackers, hosts, trackers * slots})
	}

	s.refuse("cluster", "config", "set", "hosts.exclude", "east", "--key", alice)
	expectCounts(3, 2)
	s.Set("hosts.exclude=EAST")
	s.waitForTrackers("t3 active")
	expectCounts(1, 1)
	s.waitForDeath(slices.Concat(on("t1", running), on("t2", running))...)
	s.expectAlive(on("t3", running)...)

	// Neither a new leader nor a new process of the tracker changes that.
	harness.Kill(s.Trackers[0])
	s.ExpectToLead(s.Followers()[0])
	refusals := strings.Count(s.Trackers[0].Log(), "hosts.exclude")
	s.Trackers[0].Start()
	scenario.WaitFor(t, "whether t1 has been refused again", func() bool { return strings.Count(s.Trackers[0].Log(), "hosts.exclude") > refusals }, true)
	s.Gate.Admit(tasks)
	s.ExpectResults(client, tasks)
	s.expectStartsOn(tasks, "t3")
	expectCounts(1, 1)

	// Exclusion wins over inclusion.
	s.Set("hosts.include=east")
	s.waitForTrackers("")
	s.Set("hosts.exclude=")
	s.waitForTrackers("t1 active, t2 active")
	s.Set("hosts.include=127.0.0.1")
	s.waitForTrackers("t1 active, t2 active, t3 active")
	expectCounts(3, 2)
	s.Check()
}

func TestSafeModePausesAJob(t *testing.T) {
	t.Parallel()
	const tasks = 2 * slots
	s := startScene(t, 3, 1)
	job := s.Submit(s.Sweep(tasks)...)
	s.Ledger.Wait(slots)

	s.Run("cluster", "safemode", "enter")
	s.Gate.Admit(tasks)
	scenario.WaitFor(t, "the tasks that have succeeded", func() int { return s.Job(job).Tasks.Succeeded }, slots)
	s.ExpectToLead(s.Followers()[0])
	s.refuse("submit", "--", "true")
	// A leader assigns in the very entry that frees a slot, so it would have by now.
	s.ExpectAttempts(job, "SUCCEEDED on t1", "SUCCEEDED on t1", "", "")

	s.Run("cluster", "safemode", "leave")
	s.ExpectResults(s.Go("job", "output", job), tasks)
	s.ExpectUndisturbed(tasks)
	scenario.ExpectEqual(t, "the number of jobs", len(s.Jobs()), 1)
}

func TestKillingATaskOrAnAttemptEndsItsProcess(t *testing.T) {
	t.Parallel()
	s := startScene(t, 1, 1)
	start := func(flags ...string) (job string, first, second harness.Entry) {
		before := s.Ledger.Len()
		job = s.Submit(s.Sweep(slots, flags...)...)
		running := s.Ledger.Wait(before + slots)[before:]
		slices.SortFunc(running, func(a, b harness.Entry) int { return a.Task - b.Task })
		return job, running[0], running[1]
	}

	job, first, second := start()
	s.Run("job", "kill", job, "1", "--attempt", "0")
	s.waitForDeath(first)
	again := s.Ledger.Wait(slots + 1)[slots]
	scenario.ExpectEqual(t, "the task and attempt that start next", [2]int{again.Task, again.Attempt}, [2]int{1, 1})
	s.Run("job", "kill", job, "1", "--attempt", "0") // repeated, it spares the next
	s.Run("job", "kill", job, "2")
	s.waitForDeath(second)
	s.expectAlive(again)
	s.Gate.Admit(1)
	s.Go("job", "wait", job).Expect(3)
	s.ExpectAttempts(job, "KILLED on t1, SUCCEEDED on t1", "KILLED on t1")

	job, first, _ = start("--on-lost", "fail")
	s.Run("job", "kill", job, "1", "--attempt", "0")
	s.waitForDeath(first)
	s.Gate.Admit(1)
	s.Go("job", "wait", job).Expect(1)
	scenario.ExpectEqual(t, "the number of starts", s.Ledger.Len(), 2*slots+1)
	s.Check()
}

func TestSlotsInUseLeaveOutQueuedTasksAndIncludeDrainingTrackers(t *testing.T) {
	t.Parallel()
	s := startHosts(t, 1, "east", "west")
	api := s.Client()
	sweep := s.Submit("--array", "1-1000000", "--", "true")
	harness.Eventually(t, func() error {
		status, err := api.Status(t.Context())
		if err != nil || status.QueuedTasks == 0 {
			return fmt.Errorf("no task is queued yet: %w", err)
		}
		if share := status.Shares[0]; status.UsedSlots != 2*slots && status.UsedSlots != slots || share.UsedSlots != status.UsedSlots || share.QueuedTasks != status.QueuedTasks {
			return fmt.Errorf("queued tasks are not counted apart: %v", status)
		}
		return nil
	})
	s.Run("job", "kill", sweep)

	s.Submit(s.Sweep(2 * slots)...)
	s.Ledger.Wait(2 * slots)
	s.Run("tracker", "drain", "t1")
	s.Run("tracker", "drain", "t2")
	if status, err := api.Status(t.Context()); err != nil || status.UsedSlots != 2*slots || status.UsableSlots != 0 {
		t.Errorf("want %d slots in use and none usable, got %v, %v", 2*slots, status, err)
	}
}
