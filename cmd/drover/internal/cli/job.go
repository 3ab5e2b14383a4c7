package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type jobList struct {
	jsonFlag
	all bool
}

func (j *jobList) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the unfinished jobs and your last 20, newest first",
		Example: "  drover job list\n  drover job list --all --json | jq -r '.[] | select(.state == \"FAILED\") | .id'",
	}
	cmd.Flags().BoolVar(&j.all, "all", false, "list every job that the cluster holds")
	return j.withJSON(cmd)
}

func (j *jobList) run(ctx context.Context, c *connection, _ []string) error {
	jobs := c.Jobs(ctx, j.all)
	if j.json {
		return printJSONArray(c.screen, jobs, newJobJSON)
	}
	return printTable(c.screen, jobs, "no jobs; start one with `drover run` or `drover submit`",
		[]any{"JOB", "STATE", "DONE", "FAILED", "USER", "SUBMITTED", "TIME", "NAME"},
		func(job *api.Job) []any {
			done := fmt.Sprintf("%d/%d", job.Counts.GetSucceeded()+job.Counts.GetFailed(), job.Counts.Total())
			return []any{job.Id, job.State, done, job.Counts.GetFailed(), job.User, localTime(job.SubmittedMs), elapsed(job.StartedMs, job.EndedMs), job.Name}
		})
}

type jobStatus struct{ jsonFlag }

func (j *jobStatus) define() *cobra.Command {
	return j.withJSON(&cobra.Command{
		Use:     "status JOB",
		Short:   "Show how far a job has come",
		Long:    "Show how far a job has come. JOB is an id, or just its number.",
		Example: "  drover job status 7\n  drover job status job_202612251200_0007 --json",
		Args:    operands("JOB"),
	})
}

func (j *jobStatus) run(ctx context.Context, c *connection, args []string) error {
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	if j.json {
		return screen.JSON(c.screen, newJobJSON(job))
	}
	spec, err := c.Spec(ctx, job.Id)
	if err != nil {
		return err
	}
	var failures string
	if job.Counts.GetFailed() > 0 {
		failures = "drover job tasks " + job.Id + " --state failed"
	}
	printFacts(c.screen, [][2]string{
		{"job", job.Id},
		{"name", job.Name},
		{"state", join(": ", job.State.String(), job.Reason)},
		{"tasks", describeCounts(job.Counts)},
		{"command", shorten(commandLine(spec), 1000)},
		{"directory", string(spec.GetCwd())},
		{"user", job.User},
		{"submitted", localTime(job.SubmittedMs)},
		{"started", localTime(job.StartedMs)},
		{"ended", localTime(job.EndedMs)},
		{"time", elapsed(job.StartedMs, job.EndedMs)},
		{"failures", failures},
	})
	return nil
}

// commandLine gives a job's command as it might have been typed.
func commandLine(spec *model.JobSpec) string {
	line := strings.Join(convert(spec.GetCommand(), func(arg []byte) string {
		if string(arg) == "{}" {
			return "{}"
		}
		return shellWord(string(arg))
	}), " ")
	if spec.GetShell() {
		return "--shell " + line
	}
	return line
}

type jobWait struct{ jsonFlag }

func (j *jobWait) define() *cobra.Command {
	return j.withJSON(&cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a job to end",
		Long: `Wait for a job to end, through any outage. Ctrl-C leaves the job running.

Exits with 0 if the job succeeded, 1 if it failed, 3 if it was killed, and 4 if
--timeout was given and has passed.`,
		Example: "  drover job wait 7 && echo done\n  drover job wait 7 --timeout 10m",
		Args:    operands("JOB"),
	})
}

func (j *jobWait) run(ctx context.Context, c *connection, args []string) error {
	waitCtx, cancel := c.waitContext(ctx)
	defer cancel()
	w := c.watch(args[0])
	job, err := c.Wait(waitCtx, w.job, func(job *api.Job) { w.showProgress(waitCtx, job) })
	if err != nil {
		return w.gaveUp(ctx, err)
	}
	if j.json {
		if err := screen.JSON(c.screen, newJobJSON(job)); err != nil {
			return err
		}
	} else if job.State == model.State_SUCCEEDED {
		c.screen.Say("%s succeeded: %s in %s", job.Id, plural(int(job.Counts.Total()), "task"), elapsed(job.SubmittedMs, job.EndedMs))
	}
	return c.outcome(ctx, job)
}

type jobKill struct{}

func (jobKill) define() *cobra.Command {
	return &cobra.Command{
		Use:     "kill JOB",
		Short:   "End a job and its running tasks",
		Long:    "End a job. Its running tasks get SIGTERM, and SIGKILL 5 seconds later. The output\nof those that have finished is kept.",
		Example: "  drover job kill 7",
		Args:    operands("JOB"),
	}
}

func (jobKill) run(ctx context.Context, c *connection, args []string) error {
	job, err := c.Kill(ctx, args[0])
	switch {
	case err != nil:
		return err
	case job.State == model.State_KILLED:
		c.screen.Say("%s", describeKill(job))
	default:
		c.screen.Say("%s had already %s", job.Id, lower(job.State))
	}
	return nil
}
