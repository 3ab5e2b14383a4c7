package jobcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const noRecord = "the job has left memory, and the history has no record of it that can be read now"

type jobStatus struct{ base.JSONFlag }

func (j *jobStatus) Define() *cobra.Command {
	return j.WithJSON(&cobra.Command{
		Use:     "status JOB",
		Short:   "Show a job's state, progress and settings",
		Long:    "Show a job's state, progress and settings, the jobs that it follows, those that follow it,\nand its retries. JOB is an id, or just its number.",
		Example: "  drover job status 7\n  drover job status job_202612251200_0007 --json",
	})
}

func (j *jobStatus) Run(ctx context.Context, c *base.Connection, args []string) error {
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	spec, err := readRecord(ctx, c, job)
	if err != nil {
		return err
	}
	related, err := c.Related(ctx, job.Id)
	if err != nil {
		return err
	}
	if j.JSON {
		return screen.JSON(c.Screen, newJobDetailJSON(job, spec, related))
	}
	failures := present.When(spec != nil && job.Counts.GetFailed() > 0, "drover job why "+job.Id)
	base.PrintFacts(c.Screen, slices.Concat([]present.Fact{
		{"job", job.Id},
		{"name", job.Name},
		{"comment", spec.GetControls().GetComment()},
		{"schedule", present.Schedule(job)},
		{"state", present.Join(": ", job.State.String(), job.Reason)},
		{"stopping", present.When(job.Stopping, "yes; it is "+present.StoppingFor(job))},
		{"held", present.When(job.Held, "yes, until"+present.When(job.Imposed.GetHeld(), " an admin runs")+": drover job update "+job.Id+" --release")},
		{"tasks", present.JobTasks(job)},
		{"skipped", describeSkips(job)},
		{"maps", present.Phase(job.Maps)},
		{"reduces", present.Phase(job.Reduces)},
	}, present.Spec(job, spec), present.Each(present.Links(spec, related), present.LinkList.Fact), []present.Fact{
		{"user", job.User},
		{"submitted", present.LocalTime(job.SubmittedMs)},
		{"started", present.LocalTime(job.StartedMs)},
		{"ended", present.LocalTime(job.EndedMs)},
		{"time", present.Elapsed(job.StartedMs, job.EndedMs)},
		{"source", job.Source},
		{"details", missingDetails(job, spec)},
		{"failures", failures},
	}))
	return nil
}

// readRecord returns a job's spec, which is nil if the job has left no record. If the history
// holds only a reduced record of the job, it also sets job.RecordReduction. It learns that by
// asking for the empty page after the last task, which even a reduced record can give.
func readRecord(ctx context.Context, c *base.Connection, job *api.Job) (*model.JobSpec, error) {
	spec, err := c.Spec(ctx, job.Id)
	if err != nil || spec == nil || job.Source == "memory" {
		return spec, err
	}
	page, err := c.TaskPage(ctx, job.Id, job.Counts.Total(), 0)
	job.RecordReduction = page.GetJob().GetRecordReduction()
	return spec, err
}

// describeSkips says how many of a job's tasks were skipped, and why.
func describeSkips(job *api.Job) string {
	return present.When(job.Skipped > 0, fmt.Sprintf("%s, since the same %s of %s did not succeed; drover job tasks %s --state killed",
		present.Plural(job.Skipped, "task"), english.PluralWord(int(job.Skipped), "task", ""), present.Shorten(strings.Join(job.Unmet, " or "), 150), job.Id))
}

// missingDetails says what the record of a retired job lacks, if anything.
func missingDetails(job *api.Job, spec *model.JobSpec) string {
	return cmp.Or(present.When(spec == nil, "none: "+noRecord), job.RecordReduction)
}

type jobWait struct{ base.JSONFlag }

func (j *jobWait) Define() *cobra.Command {
	return j.WithJSON(&cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a job to end",
		Long: `Wait for a job to end, through any outage. Ctrl-C leaves the job running.

Exits with 0 if the job succeeded, 1 if it failed, 3 if it was killed, and 4 if
--timeout was given and has passed.`,
		Example: "  drover job wait 7 && echo done\n  drover job wait 7 --timeout 10m",
	})
}

func (j *jobWait) Run(ctx context.Context, c *base.Connection, args []string) error {
	job, err := follow.AwaitEnd(ctx, c, args[0])
	if err != nil {
		return err
	}
	if !j.JSON {
		return follow.AnnounceEnd(ctx, c, job)
	}
	if err := screen.JSON(c.Screen, newJobJSON(job)); err != nil {
		return err
	}
	return follow.Outcome(ctx, c, job)
}

type jobCounters struct{ base.JSONFlag }

func (j *jobCounters) Define() *cobra.Command {
	return j.WithJSON(&cobra.Command{
		Use:     "counters JOB",
		Short:   "Show a job's counters",
		Long:    "Show a job's counters: Drover's own, and the groups that a streaming job's commands\nadd to with reporter:counter:GROUP,NAME,N on stderr.",
		Example: "  drover job counters 7\n  drover job counters 7 --json",
	})
}

func (j *jobCounters) Run(ctx context.Context, c *base.Connection, args []string) error {
	counters, err := c.Counters(ctx, args[0])
	switch {
	case err != nil:
		return err
	case j.JSON:
		return screen.JSON(c.Screen, newCountersJSON(counters))
	case len(counters) == 0:
		c.Screen.Say("no counters")
		return nil
	}
	table := screen.NewTable(c.Screen, "GROUP", "COUNTER", "VALUE")
	for _, counter := range counters {
		table.Row(counter.Group, counter.Name, counter.Value)
	}
	table.End()
	return nil
}

type jobEvents struct{ base.EventFlags }

func (j *jobEvents) Define() *cobra.Command {
	return j.WithFlags(&cobra.Command{
		Use:     "events JOB",
		Short:   "Show what has happened to a job, and why",
		Long:    "Show a job's start and end, and its latest attempts that did not succeed, oldest\nfirst. Brackets name who acted: a user, or one of the leader's periodic checks (sweepers).",
		Example: "  drover job events 7\n  drover job events 7 --follow",
	}, "keep printing until the job ends")
}

func (j *jobEvents) Run(ctx context.Context, c *base.Connection, args []string) error {
	if !j.Follow {
		return j.Print(c.Screen, c.JobEvents(ctx, args[0], false))
	}
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	return follow.NewWatch(c, args[0]).ExplainTimeout(ctx, j.Print(c.Screen, c.JobEvents(waitCtx, args[0], true)))
}
