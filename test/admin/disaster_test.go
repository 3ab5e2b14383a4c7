package admin_test

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func (s *scene) backUp() string {
	s.t.Helper()
	file := filepath.Join(s.Dir, "backup")
	s.Run("cluster", "backup", file)
	return file
}

// writeNoise writes a file called noise, which does not compress, and returns its path.
func (s *scene) writeNoise(size int) string {
	s.t.Helper()
	noise, path := make([]byte, size), filepath.Join(s.Dir, "noise")
	rand.Read(noise)
	harness.Must(s.t, os.WriteFile(path, noise, 0o600))
	return path
}

func (s *scene) expectSafeMode(want bool) {
	s.t.Helper()
	mode, err := s.Client().SafeMode(s.t.Context())
	harness.Must(s.t, err)
	scenario.ExpectEqual(s.t, "safe mode", mode.On, want)
}

// expectNoAttemptTwice requires that no two starts in the ledger had the same id.
func (s *scene) expectNoAttemptTwice() {
	s.t.Helper()
	seen := map[harness.Entry]bool{}
	for _, e := range s.Ledger.Entries() {
		id := harness.Entry{Job: e.Job, Task: e.Task, Attempt: e.Attempt}
		if seen[id] {
			s.t.Fatalf("attempt %d of task %d of %s started twice", e.Attempt, e.Task, e.Job)
		}
		seen[id] = true
	}
}

func TestBackupUnderLoadRestoresIntoAFreshCluster(t *testing.T) {
	t.Parallel()
	old := startScene(t, 3, 2)
	alice := old.AddUser("alice", identity.User)
	old.Set(scenario.RetireAtOnce...)
	retired := scenario.RunVariedJob(t, old.Cluster)
	scenario.WaitRetired(t, old.Cluster)
	old.Set("retire.after=1h", "retire.per-user=10000")
	recent := scenario.RunVariedJob(t, old.Cluster)
	fromHistory, fromMemory := scenario.ReadBack(t, old.Cluster, retired, "history"), scenario.ReadBack(t, old.Cluster, recent, "memory")

	// One task of this job has succeeded, and two are running. Its file is too large for
	// one message of a backup, or one entry of the log.
	const tasks = 3
	unfinished := old.Submit(old.Sweep(tasks, "--key", alice, "--file", old.writeNoise(2<<20))...)
	old.Gate.Admit(1)
	scenario.WaitFor(t, "the tasks that have succeeded", func() int { return old.Job(unfinished).Tasks.Succeeded }, 1)
	old.Ledger.Wait(tasks)
	load := old.startLoad()
	load.advance()
	acknowledged := load.finished()
	backup := old.backUp()

	// The old cluster goes on to give out ids that the backup knows nothing of.
	load.advance()
	used := load.stop()
	old.Run("tracker", "drain", "t1", "--now", "--wait")
	old.Run("tracker", "drain", "t2", "--now", "--wait") // or the old processes would take the passes
	old.Run("tracker", "resume", "t1", "--host")
	old.Gate.Admit(tasks - 1)
	old.ExpectResults(old.Go("job", "output", unfinished), tasks)
	latecomer := old.AddUser("bob", identity.User)
	harness.Kill(old.Nodes()...)

	// The trackers' disks have survived, with the output that was too long to replicate.
	s := newScene(t, harness.Config{Jobtrackers: 3, Trackers: 2, Keys: old.Keys})
	s.Ledger, s.Gate = old.Ledger, old.Gate
	for i, n := range s.Trackers {
		harness.Must(t, os.Rename(old.Trackers[i].Data, n.Data))
	}
	s.StartAll()
	s.Run("cluster", "restore", backup, "--addr", s.Followers()[0].Addr)
	restorer := s.Leader()
	harness.Kill(restorer)
	s.StartAll()
	s.expectSafeMode(true)
	s.refuse("submit", "--", "true")
	for _, n := range without(s.Jobtrackers, restorer) {
		s.ExpectToLead(n)
		scenario.ExpectEqual(t, "the job from the history of "+n.Name, scenario.ReadBack(t, s.Cluster, retired, "history"), fromHistory)
	}
	scenario.ExpectEqual(t, "the job from memory", scenario.ReadBack(t, s.Cluster, recent, "memory"), fromMemory)
	restored := s.Jobs()
	for _, id := range acknowledged {
		if !slices.ContainsFunc(restored, func(j harness.Job) bool { return j.ID == id && j.State == "SUCCEEDED" }) {
			t.Errorf("%s had succeeded before the backup, but the restored jobs are %v", id, restored)
		}
	}
	s.refuse("job", "list", "--key", latecomer)

	starts := s.Ledger.Len()
	s.Gate.Admit(tasks - 1)
	s.Run("cluster", "safemode", "leave")
	s.ExpectResults(s.Go("job", "output", unfinished, "--key", alice), tasks)
	reruns := slices.DeleteFunc(s.Ledger.Entries()[starts:], func(e harness.Entry) bool { return e.Job != unfinished })
	scenario.ExpectEqual(t, "the tasks that ran again", len(reruns), tasks-1)
	if job := s.RunToEnd(1); slices.Contains(used, job) {
		t.Errorf("both clusters have given out the id %s", job)
	}
	s.expectNoAttemptTwice()
	s.expectActors("backup_restored", "admin")
	s.Check()
}

func TestRestoreRevivesNoKeyUntilSafeModeIsLeft(t *testing.T) {
	t.Parallel()
	old := startScene(t, 1, 0)
	leaked, ann := old.AddUser("leaked", identity.Admin), old.AddUser("ann", identity.User)
	backup := old.backUp()
	old.Run("user", "revoke", "leaked")

	s := newScene(t, harness.Config{Jobtrackers: 1, Keys: old.Keys})
	s.StartAll()
	restorer := s.AddUser("restorer", identity.Admin)
	expectPhrases(t, s.Go("cluster", "restore", backup, "--key", restorer).Expect(0).Stderr, "when you leave safe mode: ann, leaked\n")
	for _, key := range []string{leaked, ann} {
		expectPhrases(t, s.Go("job", "list", "--key", key).Expect(2).Stderr, "safemode leave")
	}
	s.refuse("cluster", "safemode", "leave", "--key", leaked)

	expectPhrases(t, s.Go("cluster", "status").Wait().Stdout, "first revoke any that should not work")
	s.Run("user", "list") // with the founding key
	s.Run("user", "revoke", "leaked", "--key", restorer)
	s.Run("cluster", "safemode", "leave", "--key", restorer)
	s.Run("job", "list", "--key", ann)
	s.refuse("job", "list", "--key", leaked)
}

func TestRestoredCopiesGiveOutDifferentJobIDs(t *testing.T) {
	t.Parallel()
	original := startScene(t, 1, 0)
	original.Submit("--", "true")
	backup := original.backUp()
	ids := []string{original.Submit("--", "true")}
	for range 2 {
		restored := newScene(t, harness.Config{Jobtrackers: 1, Keys: original.Keys})
		restored.StartAll()
		restored.Run("cluster", "restore", backup)
		restored.Run("cluster", "safemode", "leave")
		if id := restored.Submit("--", "true"); slices.Contains(ids, id) {
			t.Errorf("the id %s was given out twice", id)
		} else {
			ids = append(ids, id)
		}
	}
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	source, stranger := startScene(t, 1, 1), startScene(t, 1, 0)
	job := source.RunToEnd(1)
	scenario.WaitFor(t, "the records", source.Jobtrackers[0].Records, 1)
	backup := source.backUp()
	info, err := os.Stat(backup)
	harness.Must(t, err)
	scenario.ExpectEqual(t, "the backup's mode", info.Mode(), 0o600)
	whole := readFile(t, backup)
	flipped := func(at int) []byte {
		altered := bytes.Clone(whole)
		altered[at] ^= 1
		return altered
	}

	s := newScene(t, harness.Config{Jobtrackers: 3, Keys: source.Keys})
	s.StartAll()
	expectUnchanged := func(s *scene, what string, content []byte) {
		t.Helper()
		jobs, acts := s.Jobs(), len(s.acts())
		_, err := s.Client().Restore(t.Context(), bytes.NewReader(content))
		expectRefused(t, what, err)
		scenario.ExpectEqual(t, "the jobs after "+what, s.Jobs(), jobs)
		scenario.ExpectEqual(t, "the number of events after "+what, len(s.acts()), acts)
		s.expectSafeMode(false)
	}
	for what, content := range map[string][]byte{
		"an empty file":              nil,
		"a key":                      readFile(t, s.KeyFile(identity.Admin)),
		"half of a backup":           whole[:len(whole)/2],
		"a backup but for one byte":  whole[:len(whole)-1],
		"a backup and one more byte": append(bytes.Clone(whole), 0),
		"an altered middle":          flipped(len(whole) / 2),
		"an altered end":             flipped(len(whole) - 1),
		"a backup with other keys":   readFile(t, stranger.backUp()),
	} {
		expectUnchanged(s, what, content)
	}
	scenario.ExpectEqual(t, "the size of the state", s.Status().StateBytes, 0)
	for _, n := range s.Jobtrackers {
		scenario.ExpectEqual(t, "the records of "+n.Name, n.Records(), 0)
	}

	s.Run("cluster", "restore", backup)
	s.ExpectResults(s.Go("job", "output", job), 1)
	s.Run("cluster", "safemode", "leave")
	expectUnchanged(s, "a restore into a cluster with a job", whole)
	s.Check()

	source.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, source.Cluster)
	expectUnchanged(source, "a restore into a cluster with only a history", whole)
}

func TestRecoverFromOneSurvivor(t *testing.T) {
	t.Parallel()
	const running, tasks = 2 * slots, 6
	s := startScene(t, 3, 2)
	s.Set(scenario.RetireAtOnce...)
	retired := s.RunToEnd(1)
	scenario.WaitRetired(t, s.Cluster)
	s.Set("retire.after=1h")
	client := s.RunSweep(tasks)
	s.Ledger.Wait(1 + running)
	survivor := s.Followers()[0]
	scenario.WaitFor(t, "the survivor's records", survivor.Records, 1)
	s.Check()
	s.refuse("cluster", "recover", "--data", survivor.Data) // it is running

	// It misses a job, and the start of a task.
	survivor.Stop()
	lost := s.Submit("--", "true")
	s.Gate.Admit(1)
	s.Ledger.Wait(1 + running + 1)
	peers := without(s.Jobtrackers, survivor)
	harness.Kill(peers...)

	s.Run("cluster", "recover", "--data", survivor.Data)
	survivor.Start()
	s.waitForVoters(survivor)
	s.WaitHealthy(2)
	s.expectSafeMode(true)
	s.expectActors("cluster_recovered", survivor.Name)
	s.refuse("job", "status", lost)

	// Should the old peers come back, they must not go on as a second cluster.
	for _, n := range peers {
		n.Start()
	}
	for _, n := range peers {
		n.ExpectExit(2)
	}
	s.Run("cluster", "safemode", "leave")
	s.Gate.Admit(2 * tasks) // enough, whichever run again
	s.ExpectResults(client, tasks)

	for _, n := range peers {
		n.Wipe()
		n.Start()
	}
	s.waitForVoters(s.Jobtrackers...)
	s.Check()
	harness.Kill(survivor)
	s.ExpectResults(s.Go("job", "output", retired), 1)
	if job := s.RunToEnd(1); job == lost {
		t.Errorf("the id %s was given out twice", job)
	}
	s.expectNoAttemptTwice()
}
