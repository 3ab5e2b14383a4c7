package leader

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/fsm/model"
)

// maxNamed is how many reasons of one kind an explanation gives.
const maxNamed = 5

// whyWaiting says what a job's running attempts have reported that they wait for. Those that wait for the
// same thing share a sentence.
func (l *Loop) whyWaiting(id model.JobID) (reasons []string) {
	job, _ := l.view.Job(id)
	waiting := slices.DeleteFunc(l.Progress(id), func(p *model.Progress) bool { return p.WaitsFor == "" })
	slices.SortFunc(waiting, func(a, b *model.Progress) int { return a.Attempt.ID().Compare(b.Attempt.ID()) })
	for len(waiting) > 0 && len(reasons) < maxNamed {
		first, all := waiting[0], len(waiting)
		waiting = slices.DeleteFunc(waiting, func(p *model.Progress) bool { return p.WaitsFor == first.WaitsFor })
		who := "task " + job.Spec.TaskName(first.Attempt.Task) + " waits"
		if first.Attempt.Task == job.Counts.Total() {
			who = "publishing its output waits"
		} else if others := all - len(waiting) - 1; others > 0 {
			who = fmt.Sprintf("task %s and %d more wait", job.Spec.TaskName(first.Attempt.Task), others)
		}
		reasons = append(reasons, who+" for "+first.WaitsFor)
	}
	return reasons
}

// whyEnding names the attempts of a job that have been told to end, and are waited for.
func (l *Loop) whyEnding(id model.JobID) (reasons []string) {
	job, _ := l.view.Job(id)
	for attempt, task := range l.view.AttemptsFrom(id) {
		if attempt.Task.Job != id || len(reasons) == maxNamed {
			break
		} else if ending := task.Attempt(attempt.Number).Ending; ending != nil {
			grace := time.Duration(job.Spec.Controls.Timing().KillGraceMs) * time.Millisecond
			reasons = append(reasons, fmt.Sprintf("task %s is ending, within its --kill-grace of %s: %s", job.Spec.TaskName(attempt.Task.Index), model.FormatDuration(grace), ending.Cause))
		}
	}
	return reasons
}

// whySilent names the silent trackers that have attempts of a job, and says how long those are waited for.
func (l *Loop) whySilent(now time.Time, job model.JobID) (reasons []string) {
	for name, t := range l.view.Trackers() {
		liveness := l.contacts.liveness(t)
		if !liveness.Overdue(l.view.Settings()) || len(reasons) == maxNamed {
			continue
		}
		var attempts int
		var patience time.Duration
		for id := range l.view.Attempts(name) {
			if id.Task.Job == job {
				ran := now.Sub(time.UnixMilli(l.view.Running(id).AssignedMs)) - liveness.Silent
				attempts, patience = attempts+1, max(patience, l.view.Settings().Patience().For(ran))
			}
		}
		if attempts > 0 {
			reasons = append(reasons, fmt.Sprintf("tracker %s, which has %s of it, has been silent for %s, and is given at least %s to return; "+
				"if its machine is dead, an admin can end the wait with `drover tracker forget %[1]s`",
				name, english.Plural(attempts, "attempt", ""), liveness.Silent.Truncate(time.Second), patience.Truncate(time.Second)))
		}
	}
	return reasons
}
