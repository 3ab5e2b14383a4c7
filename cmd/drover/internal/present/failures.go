package present

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/launch"
)

// TaskNames are the names of the first few of some tasks.
type TaskNames struct {
	First []string
	Total uint32
}

// Noun gives "task" or "tasks".
func (n TaskNames) Noun() string { return "task" + When(n.Total > 1, "s") }

// Rest counts the tasks that are not named, for example "and 32 more".
func (n TaskNames) Rest() string {
	more := int(n.Total) - len(n.First)
	return When(more > 0, fmt.Sprintf("and %d more", more))
}

// String gives, for example, "3, 9 and 32 more".
func (n TaskNames) String() string { return Join(" ", strings.Join(n.First, ", "), n.Rest()) }

// FailedTasks names the tasks of a group of failures.
func FailedTasks(g *api.FailureGroup) TaskNames { return TaskNames{g.First, g.Tasks} }

// MissingTasks names the tasks whose results are gone.
func MissingTasks(why *api.ExplainJobResponse) TaskNames {
	return TaskNames{why.GetFirstMissing(), why.GetMissing()}
}

// An Ending is the last line of a failed task's stderr, and the tasks that have one like it.
type Ending struct {
	Line  string
	Tasks TaskNames
}

// Alike gives, for example, "2 like this", or "" for the line of only one task.
func (e Ending) Alike() string {
	return When(e.Tasks.Total > 1, fmt.Sprint(e.Tasks.Total, " like this"))
}

// Endings returns the commonest last lines of a group of failures.
func Endings(g *api.FailureGroup) []Ending {
	return Each(g.Endings, func(e *api.Ending) Ending {
		return Ending{strings.Join(LastLines(e.Line, 1), ""), TaskNames{append([]string{e.Task}, e.Others...), e.Tasks}}
	})
}

// OtherEndings says what Endings leaves out, for example "and 2 other last lines, in 5 tasks".
func OtherEndings(g *api.FailureGroup) string {
	return When(g.OtherEndings > 0, fmt.Sprintf("and %s, in %s", Plural(g.OtherEndings, "other last line"), Plural(g.OtherEndingsTasks, "task")))
}

// RetryCommand gives the command that retries a job, or "" if the job cannot be retried. It doubles a limit
// that a task has run into. The spec may be nil.
func RetryCommand(why *api.ExplainJobResponse, spec *model.JobSpec) string {
	if !launch.NeedsRetry(why) || spec == nil || why.Job.RecordReduction != "" || why.RetryRefusal != "" {
		return ""
	}
	ranInto := func(limit func(*model.Result) bool) bool {
		return slices.ContainsFunc(why.Failures, func(g *api.FailureGroup) bool { return limit(g.Example.Last().GetResult()) })
	}
	words := []string{"drover job retry", why.Job.Id}
	if limit := spec.Controls.GetMemoryBytes(); limit > 0 && ranInto(func(r *model.Result) bool { return r.GetPeakMemoryBytes() >= limit }) {
		words = append(words, "--memory", Memory(2*limit))
	}
	if limit := TimeLimit(spec.Controls); limit > 0 && ranInto(func(r *model.Result) bool { return RunTime(r) >= limit }) {
		words = append(words, "--time-limit", model.FormatDuration(2*limit))
	}
	return Join(" ", append(words, RetiredFlags(why.Job, spec))...)
}

// RetiredFlags gives the flags by which a retry gets the files and secrets that a job lost when it was retired.
func RetiredFlags(job *api.Job, spec *model.JobSpec) string {
	secrets := Each(SecretNames(spec), func(name string) string { return "--secret " + ShellWord(name) })
	return When(job.Source != "memory", Join(" ", When(len(spec.GetFiles()) > 0, "--file PATH"), Join(" ", secrets...)))
}
