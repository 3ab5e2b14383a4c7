package hadoop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

var jobOptions = []option{
	{usage: "-list [all]", run: (*tool).list},
	{usage: "-status JOB", run: (*tool).status},
	{usage: "-counter JOB GROUP NAME", run: (*tool).counter},
	{usage: "-kill JOB", run: (*tool).kill},
	{usage: "-set-priority JOB very_high|high|normal|low|very_low", run: (*tool).setPriority},
	{usage: "-events JOB FROM COUNT", run: (*tool).events},
	{usage: "-list-attempt-ids JOB map|reduce|setup|cleanup running|completed", run: (*tool).listAttempts},
	{usage: "-kill-task ATTEMPT", run: (*tool).killAttempt},
	{usage: "-list-active-trackers", run: (*tool).listActive},
	{usage: "-list-blacklisted-trackers", run: (*tool).listBlacklisted},

	{usage: "-fail-task", instead: "only a task's own failure counts against it; -kill-task ends an attempt, and `drover job kill JOB TASK` a task"},
	{usage: "-submit", instead: "Drover runs no Java; use `hadoop jar` with streaming options, and -conf for a file of settings"},
	{usage: "-history", instead: "the history is not kept beside the output; `drover job list --all` and `drover job status JOB` read it"},
	{usage: "-logs", instead: "use `drover job logs JOB TASK`"},
}

// stateCodes are the numbers by which Hadoop lists states.
var stateCodes = map[model.State]int{
	model.State_RUNNING: 1, model.State_SUCCEEDED: 2, model.State_FAILED: 3, model.State_PENDING: 4, model.State_KILLED: 5,
}

func (t *tool) list(ctx context.Context, args []string) error {
	all := len(args) > 0
	filter := client.JobFilter{All: true}
	if !all {
		filter.States = []model.State{model.State_PENDING, model.State_RUNNING}
	}
	var rows []string // the count comes first
	for job, err := range t.Jobs(ctx, filter) {
		if err != nil {
			return err
		}
		priority, scheduling := job.Priority.String(), "NA"
		if job.State.Finished() {
			priority = "NA" // only its spec has that
		} else if job.Held {
			scheduling = "held"
		}
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%s\t%s\t%s", job.Id, stateCodes[job.State], job.SubmittedMs, screen.Escape(job.User), priority, scheduling))
	}
	if all {
		t.printf("%d jobs submitted\nStates are:\n\tRunning : 1\tSucceeded : 2\tFailed : 3\tPrep : 4\tKilled : 5", len(rows))
	} else {
		t.printf("%d jobs currently running", len(rows))
	}
	t.printf("JobId\tState\tStartTime\tUserName\tPriority\tSchedulingInfo")
	for _, row := range slices.Backward(rows) {
		t.printf("%s", row)
	}
	return nil
}

func (t *tool) status(ctx context.Context, args []string) error {
	job, err := t.Job(ctx, args[0])
	if err != nil {
		return err
	}
	counters, err := t.Counters(ctx, job.Id)
	if err != nil {
		return err
	}
	spec, err := t.Spec(ctx, job.Id)
	if err != nil {
		return err
	}
	maps, reduces := completion(job)
	t.printf("\nJob: %s", job.Id)
	t.printf("map() completion: %s\nreduce() completion: %s", fraction(maps), fraction(reduces))
	t.printf("Job state: %s", strings.Replace(job.State.String(), "PENDING", "PREP", 1))
	if spec != nil {
		t.printf("Job priority: %s", spec.Controls.GetPriority())
	}
	t.printf("retired: %t", job.Source != "memory")
	t.printf("reason for failure: %s", screen.Escape(job.Reason))
	t.printf("%s", formatCounters(counters))
	return nil
}

// fraction prints as Java does, with a digit after the point.
func fraction(f float32) string {
	if f == 0 || f == 1 {
		return fmt.Sprintf("%.1f", f)
	}
	return fmt.Sprint(f)
}

func (t *tool) counter(ctx context.Context, args []string) error {
	counters, err := t.Counters(ctx, args[0])
	if err != nil {
		return err
	}
	group, name := args[1], args[2]
	var value int64 // as in Hadoop, one that nobody has added to is 0
	for _, c := range counters {
		// Hadoop knows its own as, for example, org.apache.hadoop.mapreduce.TaskCounter MAP_INPUT_RECORDS.
		byConstant := c.BuiltIn && strings.HasPrefix(group, "org.apache.hadoop.") && strings.EqualFold(strings.ReplaceAll(c.Name, " ", "_"), name)
		if byConstant || c.Group == group && c.Name == name {
			value = c.Value
		}
	}
	t.printf("%d", value)
	return nil
}

func (t *tool) kill(ctx context.Context, args []string) error {
	job, err := t.Kill(ctx, args[0])
	if err == nil && !job.State.Finished() {
		t.out.Say("%s", present.Stopping(job))
		job, err = t.Wait(ctx, job.Id, nil)
	}
	switch {
	case err != nil:
		return err
	case job.State == model.State_KILLED:
		t.printf("Killed job %s", job.Id)
	default:
		t.printf("The job %s has already %s", job.Id, strings.ToLower(job.State.String()))
	}
	return nil
}

func (t *tool) setPriority(ctx context.Context, args []string) error {
	priority, err := jobspec.ParsePriority(args[1])
	if err != nil {
		return err
	}
	if _, err := t.Update(ctx, args[0], &model.Controls{Priority: &priority}); err != nil {
		return err
	}
	t.printf("Changed job priority.")
	return nil
}

func (t *tool) listActive(ctx context.Context, _ []string) error {
	return t.listTrackers(ctx, func(tracker *api.Tracker) bool { return tracker.State == "active" })
}

// listBlacklisted lists the trackers in ill health, which is all that Hadoop means by this.
func (t *tool) listBlacklisted(ctx context.Context, _ []string) error {
	return t.listTrackers(ctx, func(tracker *api.Tracker) bool { return tracker.Fault != "" })
}

func (t *tool) listTrackers(ctx context.Context, wanted func(*api.Tracker) bool) error {
	trackers, err := t.Trackers(ctx)
	for _, tracker := range trackers {
		if wanted(tracker) {
			t.printf("tracker_%s:%s", screen.Escape(tracker.Name), screen.Escape(tracker.Address))
		}
	}
	return err
}

// completion is how far a job's two phases have come. A command job is all maps.
func completion(job *api.Job) (maps, reduces float32) {
	switch {
	case job.State == model.State_SUCCEEDED:
		return 1, 1
	case job.Maps == nil:
		return float32(job.Counts.Finished()) / float32(max(job.Counts.Total(), 1)), 0
	case job.Reduces.GetCounts().Total() == 0:
		return job.Maps.Done, 0
	default:
		return job.Maps.Done, job.Reduces.Done
	}
}
