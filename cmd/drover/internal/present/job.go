package present

import (
	"fmt"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// JobEnd says how a finished job ended, for example "job_... was killed by ann; 3 of 9
// tasks had succeeded". The text is escaped for a terminal.
func JobEnd(job *api.Job) string {
	total, reason := job.Counts.Total(), screen.Escape(job.Reason)
	switch job.State {
	case model.State_SUCCEEDED:
		return fmt.Sprintf("%s succeeded: %s in %s", job.Id, Plural(total, "task"), Elapsed(job.SubmittedMs, job.EndedMs))
	case model.State_KILLED:
		text := strings.Replace(Join(": ", job.Id+" was killed", reason), "killed: killed", "killed", 1)
		return text + When(total > 1, fmt.Sprintf("; %d of %d tasks had succeeded", job.Counts.GetSucceeded(), total))
	default:
		// The reason of a MapReduce job already says which tasks failed.
		failed := job.Counts.GetFailed()
		share := When(failed > 0 && total > 1 && (job.Maps == nil || reason == ""), fmt.Sprintf("%d of %d tasks failed", failed, total))
		return Join(": ", job.Id+" failed", Join("; ", share, reason))
	}
}

// Stopping tells whoever has killed a job why it has not ended yet.
func Stopping(job *api.Job) string {
	return fmt.Sprintf("%s is stopping, and is %s; to end it at once without that: drover job kill %[1]s --discard", job.Id, StoppingFor(job))
}

// StoppingFor says what a job that is stopping is doing.
func StoppingFor(job *api.Job) string {
	if running := job.Counts.GetRunning(); running > 0 {
		return "waiting for " + Plural(running, "task") + " to end within its --kill-grace"
	}
	return "publishing what had succeeded"
}

// Phase gives, for example, "37%: 3 succeeded, 2 running, 5 pending".
func Phase(phase *api.Phase) string {
	if phase.GetCounts().Total() == 0 {
		return ""
	}
	return fmt.Sprintf("%d%%: %s", int(phase.Done*100), TaskCounts(phase.Counts))
}

// TaskCounts gives, for example, "7 succeeded, 2 running, 91 pending".
func TaskCounts(counts *model.Counts) string { return JobTasks(&api.Job{Counts: counts}) }

// JobTasks is like TaskCounts, but tells a job's skipped tasks from the other killed ones, and those that wait for
// another job's from the other pending ones.
func JobTasks(job *api.Job) string {
	var parts []string
	add := func(n uint32, label string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", label))
		}
	}
	c := job.Counts
	add(c.GetSucceeded(), "succeeded")
	add(c.GetFailed(), "failed")
	add(c.GetKilled()-job.Skipped, "killed")
	add(job.Skipped, "skipped")
	add(c.GetRunning(), "running")
	add(c.GetPending()-job.Waiting, "pending")
	add(job.Waiting, "waiting for another job")
	return strings.Join(parts, ", ")
}

// CounterGroups splits a job's counters, which the cluster sorts by group, into those groups.
func CounterGroups(counters []*api.Counter) (groups [][]*api.Counter) {
	for i, c := range counters {
		if i == 0 || c.Group != counters[i-1].Group {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], c)
	}
	return groups
}
