package sharing_test

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// expectRunning requires so many running tasks in some jobs, after the leader has had the chance to start more.
func (s *scene) expectRunning(want int, jobs ...string) {
	s.t.Helper()
	running := func() (tasks int) {
		for _, job := range jobs {
			tasks += s.Job(job).Tasks.Running
		}
		return tasks
	}
	scenario.WaitFor(s.t, "the running tasks", running, want)
	s.Run("run", "--", "true")
	scenario.ExpectEqual(s.t, "the running tasks", running(), want)
}

func TestSlotCapHoldsOverAllJobsAndThroughAFailover(t *testing.T) {
	s := startScene(t, 3, "--slots=8")
	ann, bob := s.user("ann"), s.user("bob")
	s.Set("users.max-slots=*=2,bob=1,admin=none")
	first, second, bobs := s.Submit(s.Sweep(1, ann)...), s.Submit(s.Sweep(4, ann)...), s.Submit(s.Sweep(2, bob)...)
	s.expectRunning(2, first, second)
	s.expectRunning(1, bobs)
	s.await("ann holds 2 slots, each task needs 1, and users.max-slots allows 2", "job", "why", second)
	s.Run("run", "--cpus", "3", "--", "true")
	s.Run("run", ann, "--preemptible", "--", "true")
	s.refuse("permission denied", "cluster", "config", "unset", "users.max-slots", ann)
	wide := s.Submit(bob, "--cpus", "2", "--", "true")
	s.await("each task needs 2 slots, and users.max-slots allows bob 1", "job", "why", wide)

	harness.Kill(s.Leader())
	s.expectRunning(2, first, second)
	s.Set("users.max-slots=ann=3,bob=0")
	s.expectRunning(3, first, second)
	s.expectRunning(1, bobs)
	s.Run("cluster", "config", "unset", "users.max-slots")
	s.Gate.Admit(7)
	for _, job := range []string{first, second, bobs, wide} {
		s.Run("job", "wait", job)
	}
	s.Ledger.ExpectOnce(7)
}

func TestGPUCapLeavesOtherWorkAlone(t *testing.T) {
	s := startScene(t, 1, "--slots=6", "--gpus=0,1,2")
	ann := s.user("ann")
	s.Set("users.max-gpus=ann=1")
	job := s.Submit(s.Sweep(2, ann, "--gpus", "1")...)
	s.expectRunning(1, job)
	s.await("ann holds 1 GPU, each task needs 1, and users.max-gpus allows 1", "job", "why", job)
	s.Run("run", ann, "--", "true")
	s.Run("run", ann, "--gpus", "2", "--preemptible", "--", "true")
	s.Run("run", "--gpus", "2", "--", "true")
	s.Gate.Admit(2)
	s.Run("job", "wait", job)

	// A job that has done its work publishes it, even though its user may have no slot.
	publishing := s.Submit(s.Sweep(1, ann, "--output", filepath.Join(s.Dir, "out"))...)
	s.Ledger.Wait(3)
	s.Set("users.max-slots=ann=0")
	s.Gate.Admit(1)
	s.Run("job", "wait", publishing)
	s.Check()
}

func TestTimeLimitsThatAUserCannotLift(t *testing.T) {
	const hour = 3600.0
	s := startScene(t, 1)
	ann := s.user("ann")
	held := func(flags ...string) string { return s.Submit(append(flags, ann, "--hold", "--", "true")...) }
	unlimited := held()
	s.Run("schedule", "add", "long", ann, "--cron", "@every 1w", "--time-limit", "1w", "--", "true")

	s.Set("jobs.max-time-limit=2d")
	scenario.ExpectEqual(t, "the limit of an earlier job", s.timeLimit(unlimited), 0)
	scenario.ExpectEqual(t, "the limit with no default", s.timeLimit(held()), 48*hour)
	scenario.ExpectEqual(t, "the limit of a schedule's job", s.timeLimit(strings.TrimSpace(s.Run("schedule", "run", "long"))), 48*hour)
	s.refuse("jobs.max-time-limit is 2d", "submit", ann, "--time-limit", "49h", "--", "true")
	s.refuse("jobs.max-time-limit is 2d", "schedule", "add", "longer", ann, "--cron", "@daily", "--time-limit", "49h", "--", "true")

	s.Set("jobs.default-time-limit=1h")
	job := held()
	scenario.ExpectEqual(t, "the default limit", s.timeLimit(job), hour)
	s.Run("job", "update", job, ann, "--time-limit", "48h")
	s.refuse("jobs.max-time-limit is 2d", "job", "update", job, ann, "--time-limit", "49h")
	s.refuse("jobs.max-time-limit is 2d", "job", "update", job, ann, "--time-limit", "none")
	s.Run("job", "update", job, "--time-limit", "72h")
	scenario.ExpectEqual(t, "the limit that an admin gave", s.timeLimit(job), 72*hour)

	s.Set("jobs.default-time-limit=200ms")
	if ended := s.Go("run", ann, "--", "sleep", "600").Expect(1); !strings.Contains(ended.Stderr, "past its --time-limit of 200ms") {
		t.Errorf("want the time limit as the cause: %s", ended)
	}
}

func TestAnAdminsControlsStay(t *testing.T) {
	s := startScene(t, 1, "--slots=4")
	ann := s.user("ann")
	job := s.Submit(s.Sweep(4, ann, "--hold")...)
	s.Run("job", "update", job, "--hold", "--max-running", "2", "--time-limit", "1h")
	s.refuse("an admin has held the job", "job", "update", job, ann, "--release")
	s.refuse("--max-running to 2", "job", "update", job, ann, "--max-running", "3")
	s.refuse("--time-limit to 1h", "job", "update", job, ann, "--time-limit", "2h")
	s.Run("job", "update", job, ann, "--max-running", "1", "--time-limit", "30m")
	s.Run("job", "update", job, ann, "--max-running", "2")
	s.expectRunning(0, job)
	s.Run("job", "update", job, "--release")
	s.expectRunning(2, job)
	s.Check()
}

func TestNoJobStarvesBehindJobsThatFitNowhere(t *testing.T) {
	s := startScene(t, 1, "--memory=1GiB")
	var submits errgroup.Group
	submits.SetLimit(64)
	for i, admin := uint64(0), s.Client(); i < 1000; i++ {
		submits.Go(func() error {
			job := jobspec.New("true")
			job.Spec.Controls = &model.Controls{MemoryBytes: new(2<<30 + i<<20)}
			_, err := admin.Submit(t.Context(), job, "")
			return err
		})
	}
	harness.Must(t, submits.Wait())
	for _, flags := range [][]string{nil, {"--memory", "100MiB"}, {"--priority", "very-low", "--cpus", "2"}} {
		args := append(append([]string{"run"}, flags...), "--", "echo", "fits")
		scenario.ExpectEqual(t, "the output", s.Run(args...), "fits\n")
	}
	scenario.ExpectEqual(t, "the jobs that fit nowhere", s.Status().UnfinishedJobs, 1000)
}
