package fsm_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/drover/drover/fsm/model"
)

// How transcripts spell things.

func describeEvent(e model.Event) string {
	switch e.Kind {
	case model.Notice_JOB_SUBMITTED:
		return fmt.Sprintf("j%d submitted", e.Job.Number())
	case model.Notice_JOB_STARTED:
		return fmt.Sprintf("j%d started", e.Job.Number())
	case model.Notice_JOB_ENDED:
		return fmt.Sprintf("j%d %s", e.Job.Number(), lower(e.State))
	case model.Notice_ATTEMPT_LAUNCHED:
		return fmt.Sprintf("%s assigned to %s", attemptName(e.Attempt), e.Tracker)
	case model.Notice_ATTEMPT_ENDED:
		text := attemptName(e.Attempt) + " " + lower(e.Result.Outcome)
		if lower(e.State) != lower(e.Result.Outcome) {
			text += ", task " + lower(e.State)
		}
		if e.Result.Cause != "" {
			text += " (" + e.Result.Cause + ")"
		}
		return text
	case model.Notice_TRACKER_JOINED:
		return e.Tracker + " joined"
	case model.Notice_TRACKER_RESTARTED:
		return e.Tracker + " restarted"
	case model.Notice_ATTEMPT_RECLAIMED:
		return attemptName(e.Attempt) + " reclaimed by " + e.Tracker
	case model.Notice_TRACKER_LOST:
		return e.Tracker + " lost: " + e.Reason
	case model.Notice_LAUNCHES_EXPIRED:
		return fmt.Sprintf("%s expired %d on %s", e.By, e.Count, e.Tracker)
	case model.Notice_JOBS_RETIRED:
		var names []string
		for _, id := range e.Jobs {
			names = append(names, fmt.Sprint("j", id.Number()))
		}
		return strings.Join(names, ", ") + " retired: " + e.Reason
	case model.Notice_HISTORY_PRUNED:
		return fmt.Sprintf("%d pruned: %s", e.Count, e.Reason)
	case model.Notice_SETTING_CHANGED:
		return "set " + e.Reason
	case model.Notice_FORMAT_RAISED:
		return fmt.Sprintf("format %d is active", e.Count)
	case model.Notice_TASKS_SKIPPED:
		return fmt.Sprintf("j%d skips %d from task %d on: %s", e.Job.Number(), e.Count, e.Attempt.Task.Index+1, e.Reason)
	case model.Notice_TASK_KILLED:
		return fmt.Sprintf("task j%d/%d killed by %s", e.Job.Number(), e.Attempt.Task.Index+1, e.By)
	}
	words := []string{strings.ReplaceAll(lower(e.Kind), "_", " "), e.Tracker, e.Subject, e.Reason, "by " + e.By}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ": ")
}

func describeOrders(orders *model.Orders) string {
	switch {
	case orders == nil:
		return "held"
	case orders.Verdict != model.Orders_PROCEED:
		return strings.TrimSuffix(lower(orders.Verdict)+": "+orders.Reason, ": ")
	case orders.Reply == nil:
		return "ignored"
	}
	text := fmt.Sprintf("reply %d", orders.Reply.Id)
	for _, ref := range orders.Reply.Settled {
		text += ", settle " + attemptName(ref.ID())
	}
	for _, ref := range orders.Reply.Kill {
		text += ", kill " + attemptName(ref.ID())
	}
	for _, i := range orders.Reply.Instructions {
		if i.Timing != nil {
			text += fmt.Sprintf(", limit %s to %dms", attemptName(i.Attempt.ID()), i.Timing.LimitMs)
		}
		for _, signal := range i.Signals {
			text += fmt.Sprintf(", send %s %s", attemptName(i.Attempt.ID()), signal)
		}
		if i.End {
			text += ", end " + attemptName(i.Attempt.ID())
		}
	}
	for _, id := range orders.Reply.EndedJobs {
		text += fmt.Sprintf(", clean up j%d", model.JobID(id).Number())
	}
	for _, id := range slices.Sorted(maps.Keys(orders.Specs)) {
		text += fmt.Sprintf(", spec of j%d", model.JobID(id).Number())
	}
	for _, a := range orders.Assignments {
		if text += ", launch " + attemptName(a.Attempt.ID()); a.TimeLimitMs > 0 {
			text += fmt.Sprintf(" for %dms", a.TimeLimitMs)
		}
		if a.CopyAttachments {
			text += " with its own attachments"
		}
	}
	return text
}

func lower(s fmt.Stringer) string { return strings.ToLower(s.String()) }

func attemptName(id model.AttemptID) string {
	return fmt.Sprintf("j%d/%d.%d", id.Task.Job.Number(), id.Task.Index+1, id.Number)
}

func parseAttempt(t *testing.T, text string) model.AttemptID {
	var job uint64
	var task, number uint32
	if _, err := fmt.Sscanf(text, "j%d/%d.%d", &job, &task, &number); err != nil {
		t.Fatalf("attempt %q: %v", text, err)
	}
	return model.AttemptID{Task: model.TaskID{Job: model.NewJobID(epoch, job), Index: task - 1}, Number: number}
}

func parseJob(t *testing.T, text string) model.JobID { return parseAttempt(t, text+"/1.0").Task.Job }

func list(d *datadriven.TestData, key string) []string {
	arg, _ := d.Arg(key)
	return arg.Vals
}

func parseDuration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}
