package cli

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const noRecord = "the job has left memory, and the history has no record of it that can be read now"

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
	spec, err := c.Spec(ctx, job.Id)
	if err != nil {
		return err
	}
	if job.RecordReduction, err = c.recordReduction(ctx, job, spec); err != nil {
		return err
	}
	if j.json {
		return screen.JSON(c.screen, newJobDetailJSON(job, spec))
	}
	mapper, combiner, reducer := describeSteps(spec.GetMapReduce())
	var failures, held string
	details := job.RecordReduction
	if spec == nil {
		details = "none: " + noRecord
	} else if job.Counts.GetFailed() > 0 {
		failures = "drover job why " + job.Id
	}
	if job.Held {
		held = "yes, until: drover job update " + job.Id + " --release"
	}
	printFacts(c.screen, [][2]string{
		{"job", job.Id},
		{"name", job.Name},
		{"state", join(": ", job.State.String(), job.Reason)},
		{"held", held},
		{"tasks", describeCounts(job.Counts)},
		{"retry of", retryOf(spec)},
		{"maps", describePhase(job.Maps)},
		{"reduces", describePhase(job.Reduces)},
		{"command", commandLine(spec)},
		{"mapper", mapper},
		{"combiner", combiner},
		{"reducer", reducer},
		{"output", outputFolder(spec)},
		{"columns", string(bytes.Join(spec.GetColumns(), []byte(", ")))},
		{"priority", priorityOf(job, spec)},
		{"limits", describeLimits(spec)},
		{"each task", describeNeeds(spec.GetControls())},
		{"requires", strings.Join(spec.GetRequire(), ", ")},
		{"near", describeNear(spec)},
		{"after", strings.Join(dependencies(spec, false), ", ")},
		{"after any", strings.Join(dependencies(spec, true), ", ")},
		{"secrets", strings.Join(secretNames(spec), ", ")},
		{"directory", string(spec.GetCwd())},
		{"user", job.User},
		{"submitted", localTime(job.SubmittedMs)},
		{"started", localTime(job.StartedMs)},
		{"ended", localTime(job.EndedMs)},
		{"time", elapsed(job.StartedMs, job.EndedMs)},
		{"source", job.Source},
		{"details", details},
		{"failures", failures},
	})
	return nil
}

// recordReduction says what a job's record lacks, if that is a reduced one. It asks for the
// empty page after the job's last task, which even such a record can give.
func (c *connection) recordReduction(ctx context.Context, job *api.Job, spec *model.JobSpec) (string, error) {
	if spec == nil || job.Source == "memory" {
		return "", nil
	}
	page, err := c.TaskPage(ctx, job.Id, job.Counts.Total(), 0)
	return page.GetJob().GetRecordReduction(), err
}

// describePhase gives, for example, "37%: 3 succeeded, 2 running, 5 pending".
func describePhase(phase *api.Phase) string {
	if phase.GetCounts().Total() == 0 {
		return ""
	}
	return fmt.Sprintf("%d%%: %s", int(phase.Done*100), describeCounts(phase.Counts))
}
