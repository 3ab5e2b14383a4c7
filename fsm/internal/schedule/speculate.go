package schedule

import (
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

const (
	speculateInterval = time.Second
	// An attempt is a straggler once it has run for slowness times the median of its job's finished tasks.
	slowness = 2
	// sampledTasks is how many tasks that median is taken from.
	sampledTasks = 64
	// At most one in speculationRatio of a phase's tasks has a second attempt at a time, but one always
	// may.
	speculationRatio = 10
)

// speculate starts second attempts of stragglers, in slots that no pending task wants. Whichever attempt
// succeeds first wins. It visits each job that has a running attempt, once in speculateInterval.
func (r *round) speculate() {
	if r.state.Now()-r.speculatedAt < speculateInterval {
		return
	}
	r.speculatedAt = r.state.Now()
	for from, more := model.JobID(0), true; more && !r.budgetSpent(); {
		more = false
		for attempt := range r.state.AttemptsFrom(from) {
			from, more = attempt.Task.Job+1, true
			break
		}
		if more {
			r.speculateOn(r.candidate(from - 1))
		}
	}
}

// speculateOn starts second attempts for one job, once none of its tasks is pending.
func (r *round) speculateOn(c *candidate) {
	start, end := c.Phase()
	if _, pending := r.state.NextPending(c.Job, 0); pending || start == end || !c.Speculates(model.TaskID{Index: start}) {
		return
	}
	median, known := r.medianDuration(c, start, end)
	tooLong := max(slowness*median, r.state.Settings().SpeculateAfter)
	room := max(1, int(end-start)/speculationRatio) - int(c.SpeculativeAttempts)
	for id, task := range r.state.AttemptsFrom(c.ID()) {
		if !known || id.Task.Job != c.ID() || min(room, c.allowance) <= 0 || r.budgetSpent() {
			return
		}
		first := task.Last()
		if task.Speculated || first.Ending != nil || id.Task.Index < start || id.Task.Index >= end || r.Wall.Sub(time.UnixMilli(first.AssignedMs)) < tooLong {
			continue
		}
		// Prefer another host, since the host may be what is slow. If there is no other, take another
		// tracker on the same one.
		host, mayUse := r.state.Tracker(first.Tracker).GetHost(), r.hostFilter(c, task)
		to := r.placer.find(c, func(s *target) bool { return s.Host != host && mayUse(s.Tracker) })
		if to == nil && !r.anyUsable(c, func(t *model.Tracker) bool { return t.Host != host && mayUse(t) }) {
			to = r.placer.find(c, func(s *target) bool { return s.Name != first.Tracker && mayUse(s.Tracker) })
		}
		if to != nil {
			r.launch(c, id.Task, task, to)
			room--
		}
	}
}

// medianDuration samples the tasks from start to before end, and returns the median duration of those that
// have succeeded. It returns false if none has.
func (r *round) medianDuration(c *candidate, start, end uint32) (time.Duration, bool) {
	var durations []time.Duration
	for index := start; index < end; index += max(1, (end-start)/sampledTasks) {
		if result := r.state.Task(model.TaskID{Job: c.ID(), Index: index}).Last().GetResult(); result.GetOutcome() == model.Result_SUCCEEDED {
			durations = append(durations, time.Duration(result.DurationUs)*time.Microsecond)
		}
	}
	if slices.Sort(durations); len(durations) == 0 {
		return 0, false
	}
	return durations[len(durations)/2], true
}
