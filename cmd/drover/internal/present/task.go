package present

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/storage"
)

// AfterAttempts gives, for example, ", after 3 attempts", or "" for a task that has had only
// one.
func AfterAttempts(task *api.Task) string {
	return When(len(task.Attempts) > 1, ", after "+AttemptsMade(task)+" attempts")
}

// LogsCommand gives the command that prints a task's stderr.
func LogsCommand(job *api.Job, task *api.Task) string {
	return fmt.Sprintf("drover job logs %s %s", job.Id, task.Name)
}

// TaskInput describes what a task worked on. That is its CSV row, as in "size=3, seed=7", if
// there is a spec to name the columns, and else its item. It gives "" for an item that is only
// the task's number.
func TaskInput(task *api.Task, spec *model.JobSpec) string {
	if columns := spec.GetColumns(); len(columns) > 0 && len(columns) == len(task.Cells) {
		cells := make([]string, len(columns))
		for i, cell := range task.Cells {
			cells[i] = fmt.Sprintf("%s=%s", columns[i], ShellWord(string(cell)))
		}
		return strings.Join(cells, ", ")
	}
	item := TaskItem(task)
	return When(item != fmt.Sprint(task.Number), item)
}

// LastLines returns up to n lines from the end of a task's output, as a terminal would show them. It passes over
// blank ones.
func LastLines(output []byte, n int) []string {
	var lines []string
	for _, line := range screen.Replay(string(output)) {
		if text := strings.TrimSpace(line.String()); text != "" {
			lines = append(lines, strings.ReplaceAll(text, "\t", " "))
		}
	}
	return lines[max(0, len(lines)-n):]
}

// TaskTrackers names where a task runs, which may be on two trackers, or else where it last ran.
func TaskTrackers(task *api.Task) string {
	running := Each(task.Attempts, func(a *model.Attempt) string { return When(a.Result == nil, a.Tracker) })
	return cmp.Or(Join(",", running...), task.Last().GetTracker())
}

// AttemptsMade counts a task's attempts. It gives, for example, "3", or "16+" if the oldest
// have been dropped. It cannot go by the attempts' numbers, which jump when a cluster is
// restored or recovered.
func AttemptsMade(task *api.Task) string {
	const kept = 16 // a task's record keeps this many attempts, and then drops the oldest
	if len(task.Attempts) >= kept && FindAttempt(task, 0) == nil {
		return fmt.Sprint(len(task.Attempts), "+")
	}
	return fmt.Sprint(len(task.Attempts))
}

// TaskItem gives a map's split as FILE:START+LENGTH, and any other item as it is.
func TaskItem(task *api.Task) string {
	if split, err := model.ParseSplit(task.Item); err == nil && strings.HasPrefix(task.Name, "m") {
		split.URL = storage.Display(split.URL)
		return split.String()
	}
	return string(task.Item)
}

// FindAttempt returns the task's attempt with a number, or nil.
func FindAttempt(task *api.Task, number uint32) *model.Attempt {
	return (&model.Task{Attempts: task.GetAttempts()}).Attempt(number)
}

// AttemptTime gives how long an attempt ran, or has run so far. It gives "" for an attempt
// whose command is not known to have started, and for a nil one.
func AttemptTime(a *model.Attempt) string {
	if a.GetResult() == nil {
		return Elapsed(a.GetAssignedMs(), 0)
	}
	return When(a.Result.ExitCode != nil || !a.Result.RanToEnd() && a.Result.DurationUs > 0, Duration(RunTime(a.Result)))
}

// AttemptCPU gives the CPU time that an attempt of a task has used, or "" if that is not known.
func AttemptCPU(task *api.Task, a *model.Attempt) string {
	used := task.UsageOf(a)
	return When(used.GetCpuUs() > 0 || used.GetMemoryBytes() > 0, Duration(time.Duration(used.GetCpuUs())*time.Microsecond))
}

// AttemptMemory gives the memory that a running attempt of a task holds, or the most that an ended one held.
func AttemptMemory(task *api.Task, a *model.Attempt) string {
	used := task.UsageOf(a)
	return Memory(cmp.Or(used.GetMemoryBytes(), used.GetPeakMemoryBytes()))
}

// AttemptCause says why an attempt did not succeed, or why it is being ended.
func AttemptCause(a *model.Attempt) string {
	if a.GetResult() == nil && a.GetEnding() != nil {
		return "ending: " + a.Ending.Cause
	}
	return a.GetResult().GetCause()
}

// TaskCause is the brief cause of a task's last attempt, or says why the task was skipped.
func TaskCause(task *api.Task) string {
	return cmp.Or(Skipped(task), BriefCause(AttemptCause(task.Last())))
}

// BriefCause leaves a long command out of an attempt's cause, since it is the same for every task.
func BriefCause(cause string) string {
	const longestCommand = 40
	role, _, _ := strings.Cut(cause, `"`)
	command, _ := strconv.QuotedPrefix(cause[len(role):]) // "" if there is none
	if len(command) <= longestCommand || !slices.Contains([]string{"", "mapper ", "combiner ", "reducer "}, role) {
		return cause
	}
	return "the " + cmp.Or(strings.TrimSpace(role), "command") + cause[len(role)+len(command):]
}

// Leftovers names the processes that an attempt's command left running, and that were ended. It gives "" if
// there were none.
func Leftovers(result *model.Result) string {
	names := result.GetLeftovers()
	return When(len(names) > 0, "ended what the command left running: "+strings.Join(names, ", "))
}

// ExitCode gives an attempt's exit code, or "" if it has none.
func ExitCode(result *model.Result) string {
	return When(result != nil && result.ExitCode != nil, fmt.Sprint(result.GetExitCode()))
}

// RunTime is how long an attempt ran, or 0 if that is unknown.
func RunTime(result *model.Result) time.Duration {
	return time.Duration(result.GetDurationUs()) * time.Microsecond
}
