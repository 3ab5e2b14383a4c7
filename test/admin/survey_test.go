package admin_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// A page of a survey holds 5,000 jobs or 200,000 tasks.
func TestSurveyGoesOnAcrossPages(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Jobtrackers: 1})
	c.Submit("--hold", "--array", "1-450000", "--", "true")
	c.Run("slurm", "scancel", "1_[200000-200001]")
	const small = 5100
	admin := c.Client()
	var submits errgroup.Group
	submits.SetLimit(200)
	for range small {
		submits.Go(func() error { _, err := admin.Submit(t.Context(), jobspec.New("true"), ""); return err })
	}
	harness.Must(t, submits.Wait())

	want := "1_[1-199999,200002-450000]\n"
	for job := range small {
		want += fmt.Sprintln(job + 2)
	}
	if got := c.Run("slurm", "squeue", "-h", "-o", "%i", "-S", "i"); strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("squeue has %d lines, and begins %.100q", strings.Count(got, "\n"), got)
	}
	if got := c.Run("slurm", "sacct", "-nP", "-o", "JobID", "--state", "CANCELLED"); strings.TrimSpace(got) != "1_[200000-200001]" {
		t.Errorf("sacct gives %.100q", got)
	}
}

func TestSurveyFindsAnOldJobThatEndedLately(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Jobtrackers: 1})
	admin := c.Client()
	late, early := c.Submit("--secret", "PATH", "--", "true"), c.Submit("--", "true")
	ended, err := admin.Kill(t.Context(), early)
	harness.Must(t, err)
	scenario.WaitFor(t, "the clock has moved on", func() bool { return time.Now().UnixMilli() > ended.EndedMs+1 }, true)
	c.Run("job", "kill", late)

	for _, source := range []string{"memory", "history"} {
		if source == "history" {
			c.Set("retire.cache=0", "retire.check=1s", "retire.after=1s")
			scenario.WaitFor(t, "the jobs in memory", func() int { return c.Status().FinishedJobs }, 0)
		}
		jobs, err := admin.Survey(t.Context(), &api.SurveyJobsRequest{EndedSinceMs: ended.EndedMs + 1})
		if err != nil || len(jobs) != 1 || jobs[0].Job.Id != late || jobs[0].Job.Source != source ||
			len(jobs[0].Spec.GetSecrets()) > 0 || len(jobs[0].Spans) != 1 || jobs[0].Spans[0].State != model.State_KILLED {
			t.Errorf("from %s: %v, %v", source, jobs, err)
		}
	}
}

// The jobtracker that is left could list the job from its own replica, and must not.
func TestSlurmCommandsFailWithoutALeader(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Jobtrackers: 3})
	c.Submit("--hold", "--", "true")
	harness.Kill(c.Followers()...)
	var commands []*harness.Process
	for _, line := range []string{"squeue", "squeue -j 1", "sacct", "sinfo", "scancel 1", "scontrol show job 1", "scontrol ping"} {
		commands = append(commands, c.Spawn(exec.Command("env", append([]string{"DROVER_SLURM_TIMEOUT=1s", c.CLI, "slurm"}, strings.Fields(line)...)...)))
	}
	for _, command := range commands {
		if r := command.Expect(1); r.Stdout != "" || !strings.Contains(r.Stderr, "no answer") {
			t.Errorf("%v", r)
		}
	}
}
