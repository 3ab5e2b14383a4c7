package hadoop

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A namer gives Hadoop's names to the attempts of one job.
type namer struct {
	id   model.JobID
	spec *model.JobSpec
}

func (t *tool) namer(ctx context.Context, name string) (namer, error) {
	job, err := t.Job(ctx, name)
	if err != nil {
		return namer{}, err
	}
	id, err := model.ParseJobID(job.Id)
	if err != nil {
		return namer{}, err
	}
	spec, err := t.Spec(ctx, job.Id)
	return namer{id, spec}, err
}

func (n namer) name(index, attempt uint32) string {
	return n.spec.HadoopName(model.AttemptID{Task: model.TaskID{Job: n.id, Index: index}, Number: attempt})
}

// kind returns "map" or "reduce". A command job is all maps.
func (n namer) kind(index uint32) string {
	if role, _ := n.spec.Role(index); role == model.Reduce {
		return "reduce"
	}
	return "map"
}

func (t *tool) listAttempts(ctx context.Context, args []string) error {
	n, err := t.namer(ctx, args[0])
	if err != nil {
		return err
	}
	state, outcome := model.State_SUCCEEDED, model.Result_SUCCEEDED
	if strings.EqualFold(args[2], "running") {
		state, outcome = model.State_RUNNING, model.Result_UNKNOWN
	}
	for task, err := range t.Tasks(ctx, n.id.String(), state) {
		if err != nil {
			return err
		}
		for _, a := range ownAttempts(task) {
			if strings.EqualFold(n.kind(task.Index), args[1]) && a.Result.GetOutcome() == outcome {
				t.printf("%s", n.name(task.Index, a.Number))
			}
		}
	}
	return nil
}

// ownAttempts returns a task's attempts, unless a retry inherited the task. Such attempts are
// named after the earlier job.
func ownAttempts(task *api.Task) []*model.Attempt {
	if task.InheritedFrom != "" {
		return nil
	}
	return task.Attempts
}

var attemptName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^attempt(_\d+_\d+)_([mr])_(\d{1,9})_(\d{1,9})$`) })

func (t *tool) killAttempt(ctx context.Context, args []string) error {
	parts := attemptName().FindStringSubmatch(args[0])
	if parts == nil {
		return fmt.Errorf("%.100q is not an attempt: give one such as attempt_202612251200_0007_m_000003_0", args[0])
	}
	n, err := t.namer(ctx, "job"+parts[1])
	if err != nil {
		return err
	}
	position, _ := strconv.Atoi(parts[3]) // the pattern has checked both
	number, _ := strconv.Atoi(parts[4])
	index := uint32(position)
	if parts[2] == "r" {
		index += n.spec.Maps()
	}
	if uint64(index) >= n.spec.TaskCount() || n.kind(index)[:1] != parts[2] {
		return fmt.Errorf("%s has no such task as that of %s; `drover job tasks %s` shows its tasks", n.id, args[0], n.id)
	}
	after, err := t.KillAttempt(ctx, n.id.String(), n.spec.TaskNumber(index), uint32(number))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(after.Task.Attempts, func(a *model.Attempt) bool {
		return a.Number == uint32(number) && cmp.Or(a.Result, a.Ending).GetOutcome() == model.Result_KILLED
	}) {
		return fmt.Errorf("could not kill %s: it is not running", args[0])
	}
	t.printf("Killed task %s", args[0])
	return nil
}

// events lists the attempts on record that have ended, in the order of their ends.
func (t *tool) events(ctx context.Context, args []string) error {
	from, fromErr := strconv.ParseUint(args[1], 10, 31)
	count, countErr := strconv.ParseUint(args[2], 10, 31)
	if cmp.Or(fromErr, countErr) != nil {
		return fmt.Errorf("FROM and COUNT cannot be %.20q and %.20q: give whole numbers, such as 0 and 100", args[1], args[2])
	}
	n, err := t.namer(ctx, args[0])
	if err != nil {
		return err
	}
	type event struct {
		endedMs int64
		line    string
	}
	var events []event
	for task, err := range t.Tasks(ctx, n.id.String()) {
		if err != nil {
			return err
		}
		for _, a := range ownAttempts(task) {
			if r := a.Result; r != nil {
				line := strings.Join([]string{eventStatus(task, a), n.name(task.Index, a.Number), screen.Escape(a.Tracker)}, " ")
				events = append(events, event{cmp.Or(r.StartedMs, a.AssignedMs) + r.DurationUs/1000, line})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.endedMs, b.endedMs) })
	events = events[min(int(from), len(events)):min(int(from+count), len(events))]
	t.printf("Task completion events for %s\nNumber of events (from %d) are: %d", n.id, from, len(events))
	for _, e := range events {
		t.printf("%s", e.line)
	}
	return nil
}

func eventStatus(task *api.Task, a *model.Attempt) string {
	if task.State == model.State_FAILED && a == task.Last() {
		return "TIPFAILED"
	}
	return attemptStatus(a.Result.Outcome.String())
}

// attemptStatus gives Hadoop's word for an outcome. To Hadoop, a loss, a requeue and a preemption are kills.
func attemptStatus(outcome string) string {
	if outcome = strings.ToUpper(outcome); slices.Contains([]string{"SUCCEEDED", "FAILED", "OBSOLETE"}, outcome) {
		return outcome
	}
	return "KILLED"
}
