package sharing_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// A schedule is what `drover schedule show` prints.
type schedule struct {
	State, Reason  string
	Fired, Skipped int
	Next           time.Time
	LastJob        string `json:"last_job"`
}

func (s *scene) schedule(name string) schedule {
	s.t.Helper()
	return query[schedule](s, "schedule", "show", name)
}

// addEverySecond adds a schedule. rest holds further flags, "--" and the command.
func (s *scene) addEverySecond(name string, rest ...string) {
	s.t.Helper()
	s.Run(append([]string{"schedule", "add", name, "--cron", "@every 1s"}, rest...)...)
}

// awaitTicks waits until so many more of a schedule's ticks have made a job.
func (s *scene) awaitTicks(name string, more int) {
	s.t.Helper()
	want := s.schedule(name).Fired + more
	scenario.WaitFor(s.t, fmt.Sprint(name, " has made ", want, " jobs"), func() bool { return s.schedule(name).Fired >= want }, true)
}

// jobsOf returns the jobs that are named after a schedule, oldest first.
func (s *scene) jobsOf(name string) (jobs []*api.Job) {
	s.t.Helper()
	for job, err := range s.Client().Jobs(s.t.Context(), client.JobFilter{Name: name}) {
		harness.Must(s.t, err)
		jobs = append(jobs, job)
	}
	slices.Reverse(jobs)
	return jobs
}

// expectNoBacklog requires that each job of an every-second schedule was for a later tick than the one before, and
// for the latest that was due. It returns the most ticks that passed between two jobs.
func (s *scene) expectNoBacklog(name string) (mostMissed int64) {
	s.t.Helper()
	jobs := s.jobsOf(name)
	for i, job := range jobs {
		if late := job.SubmittedMs - job.TickMs; job.Schedule != name || late < 0 || late >= 1000 {
			s.t.Errorf("%s of schedule %q was made %d ms after its tick", job.Id, job.Schedule, late)
		}
		if i == 0 {
			continue
		} else if job.TickMs <= jobs[i-1].TickMs {
			s.t.Errorf("%s is for the tick %d, and the job before it for %d", job.Id, job.TickMs, jobs[i-1].TickMs)
		}
		mostMissed = max(mostMissed, (job.TickMs-jobs[i-1].TickMs)/1000-1)
	}
	return mostMissed
}

func TestEachTickMakesOneJobThroughAFailoverAndAnOutage(t *testing.T) {
	s := startScene(t, 3)
	ticks := filepath.Join(s.Dir, "ticks")
	s.addEverySecond("pulse", "--overlap", "allow", "--", "sh", "-c", `echo "$DROVER_SCHEDULE $DROVER_TICK $DROVER_JOB" >>"$0"`, ticks)
	s.awaitTicks("pulse", 1)
	harness.Kill(s.Leader())
	s.awaitTicks("pulse", 2)

	harness.Kill(s.Leader())
	s.Go("schedule", "list", "--timeout", "3s").Expect(4)
	s.StartAll()
	s.awaitTicks("pulse", 1)
	s.Run("schedule", "pause", "pulse")

	if missed := s.expectNoBacklog("pulse"); missed < 2 {
		t.Errorf("at most %d ticks in a row made no job, after an outage of 3 s", missed)
	}
	var want []string
	for _, job := range s.jobsOf("pulse") {
		s.Run("job", "wait", job.Id)
		want = append(want, fmt.Sprintln("pulse", time.UnixMilli(job.TickMs).UTC().Format(time.RFC3339), job.Id))
	}
	ran, err := os.ReadFile(ticks)
	harness.Must(t, err)
	scenario.ExpectEqual(t, "the tasks that ran", slices.Sorted(strings.Lines(string(ran))), want)
	scenario.ExpectEqual(t, "the ticks that made a job", s.schedule("pulse").Fired, len(want))
	s.Check()
}

func TestTicksAreSkippedWhileAJobRuns(t *testing.T) {
	s := startScene(t, 1)
	s.addEverySecond("slow", append([]string{"--"}, s.Gate.Before("true")...)...)
	s.addEverySecond("eager", "--overlap", "allow", "--hold", "--", "true")
	s.await("skipped its tick", "schedule", "show", "slow")
	slow := s.schedule("slow")
	scenario.ExpectEqual(t, "the jobs of slow", slow.Fired, 1)
	s.await("ticks are skipped until "+slow.LastJob+" has ended", "schedule", "show", "slow")
	if skip := s.Events("tick_skipped")[0]; skip.By != "FireSchedules" || !strings.HasSuffix(skip.Message, slow.LastJob+" had not ended") {
		t.Errorf("the event is %+v", skip)
	}

	byHand := strings.TrimSpace(s.Run("schedule", "run", "slow"))
	s.Gate.Admit(2)
	s.Run("job", "wait", byHand)
	scenario.WaitFor(t, "the jobs of slow's ticks", func() int { return s.schedule("slow").Fired }, 2)
	if eager := s.schedule("eager"); eager.Fired < 2 || eager.Skipped > 0 {
		t.Errorf("with --overlap allow, and no job ended: %+v", eager)
	}

	last := s.schedule("slow").LastJob
	s.Run("schedule", "remove", "slow")
	s.Gate.Admit(1)
	s.Run("job", "wait", last)
	s.Check()
}

func TestTicksWaitForRoomAndForSafeModeButNotForAPause(t *testing.T) {
	s := startScene(t, 1)
	s.Set("jobs.max-unfinished=1")
	blocker := s.Submit("--hold", "--", "true")
	s.addEverySecond("pulse", "--overlap", "allow", "--", "true")
	s.await("jobs.max-unfinished is 1", "schedule", "show", "pulse")
	scenario.ExpectEqual(t, "the state", s.schedule("pulse").State, "postponed")
	s.refuse("jobs.max-unfinished", "schedule", "run", "pulse")

	s.Run("cluster", "safemode", "enter")
	s.Set("jobs.max-unfinished=100")
	s.Run("job", "kill", blocker)
	s.await("ticks wait until an admin", "schedule", "show", "pulse")
	due := s.schedule("pulse").Next
	scenario.WaitFor(t, "a second tick is due", func() bool { return time.Since(due) > time.Second }, true)
	scenario.ExpectEqual(t, "the jobs in safe mode", s.schedule("pulse").Fired, 0)
	s.Run("cluster", "safemode", "leave")
	scenario.WaitFor(t, "a tick has made a job", func() bool { return s.schedule("pulse").Fired > 0 }, true)
	scenario.ExpectEqual(t, "the events of postponed ticks", len(s.Events("tick_postponed")), 1)

	s.Run("schedule", "pause", "pulse")
	paused, before := time.Now(), len(s.jobsOf("pulse"))
	scenario.WaitFor(t, "a tick has passed", func() bool { return time.Since(paused) > time.Second }, true)
	resumed := time.Now()
	s.Run("schedule", "resume", "pulse")
	s.awaitTicks("pulse", 1)
	if job := s.jobsOf("pulse")[before]; job.TickMs < resumed.UnixMilli() {
		t.Errorf("%s is for a tick during the pause", job.Id)
	}
	s.expectNoBacklog("pulse")
	s.Check()
}

func TestRevocationRestoreAndRecoveryPauseSchedules(t *testing.T) {
	s := startScene(t, 1)
	ann, bob := s.user("ann"), s.user("bob")
	large := filepath.Join(s.Dir, "large") // too large to be sent along with the schedule
	noise := make([]byte, 1<<20)
	rand.Read(noise)
	harness.Must(t, os.WriteFile(large, noise, 0o600))
	s.addEverySecond("first", ann, "--", "true")
	s.addEverySecond("second", ann, "--", "true")
	s.addEverySecond("count", bob, "--file", large, "--", "wc", "-c", "large")
	expectPaused := func(s *scene, name, reason string) {
		t.Helper()
		got := s.schedule(name)
		scenario.ExpectEqual(t, "the state of "+name, got.State+": "+got.Reason, "paused: "+reason)
	}

	s.Run("user", "revoke", "ann")
	expectPaused(s, "second", "the key of ann was revoked")
	s.await("schedule ann/first and 1 other paused: the key of ann was revoked [admin]", "cluster", "events")
	s.refuse("ann has no key", "schedule", "resume", "first")
	s.refuse("ann has no key", "schedule", "run", "first")
	fired := s.schedule("first").Fired
	s.awaitTicks("count", 2)
	scenario.ExpectEqual(t, "the jobs of a revoked user's schedule", s.schedule("first").Fired, fired)
	s.Run("schedule", "resume", "first", "--key", s.AddUser("ann", identity.User))

	backup := filepath.Join(s.Dir, "backup")
	s.Run("cluster", "backup", backup)
	restored := &scene{scenario.NewScene(t, harness.Config{Jobtrackers: 1, Trackers: 1, Keys: s.Keys}), t}
	restored.StartAll()
	restored.Run("schedule", "add", "new", "--cron", "@yearly", "--", "true")
	restored.refuse("has jobs or schedules", "cluster", "restore", backup)
	restored.Run("schedule", "remove", "new")
	restored.Run("cluster", "restore", backup)
	restored.Run("cluster", "safemode", "leave")
	expectPaused(restored, "count", "the cluster was restored from a backup")
	restored.Run("schedule", "resume", "count", bob)
	restored.awaitTicks("count", 1)
	scenario.ExpectEqual(t, "the restored job's output", restored.Run("job", "output", restored.schedule("count").LastJob), "1048576 large\n")
	expectPaused(restored, "first", "the cluster was restored from a backup")
	restored.Check()

	survivor := s.Jobtrackers[0]
	survivor.Stop()
	s.Run("cluster", "recover", "--data", survivor.Data)
	survivor.Start()
	expectPaused(s, "count", "the cluster was recovered from one survivor")
}

func TestIdleSchedulesWriteNothing(t *testing.T) {
	const schedules = 600 // more than a page of the list; `make bench` has 10,000
	t.Parallel()
	s := &scene{scenario.NewScene(t, harness.Config{Jobtrackers: 1, Metrics: true}), t}
	s.StartAll()
	var adds errgroup.Group
	adds.SetLimit(64)
	for i, admin := 0, s.Client(); i < schedules; i++ {
		adds.Go(func() error {
			_, err := admin.AddSchedule(t.Context(), client.NewSchedule{Name: fmt.Sprint("s", i), Cron: "@every 1w", Job: jobspec.New("true")})
			return err
		})
	}
	harness.Must(t, adds.Wait())
	scenario.ExpectEqual(t, "the schedules", len(query[[]schedule](s, "schedule", "list")), schedules)

	const entries, sweeps = "drover_entry_bytes_count", `drover_sweep_ms_count{sweeper="FireSchedules"}`
	leader := s.Leader()
	before := leader.Metrics()
	scenario.WaitFor(t, "there have been ten more sweeps", func() bool { return leader.Metrics()[sweeps] > before[sweeps]+10 }, true)
	if after := leader.Metrics(); before[entries] == 0 || after[entries] != before[entries] {
		t.Errorf("the log had %.0f entries, and now has %.0f", before[entries], after[entries])
	}
}
