package state

import (
	"math"

	"github.com/drover/drover/fsm/internal/tree"
	"github.com/drover/drover/fsm/model"
)

// A taskSet holds tasks as ranges of consecutive indexes, so that a job of any size costs one entry until
// it starts.
type taskSet struct {
	// runs maps the first task of each range to the index after its last. Adjacent ranges are merged.
	runs tree.Map[model.TaskID, uint32]
}

func newTaskSet() taskSet { return taskSet{tree.NewMap[model.TaskID, uint32](model.TaskID.Compare)} }

// NextPending returns a job's first pending task at or after an index. It returns false if there is none,
// or if that task must wait for an earlier phase.
func (s *State) NextPending(job Job, from uint32) (model.TaskID, bool) {
	next := model.TaskID{Job: job.ID(), Index: from}
	if s.pending.has(next) {
		return next, from < job.phaseEnd()
	}
	for first := range s.pending.runs.From(next) {
		return first, first.Job == job.ID() && first.Index < job.phaseEnd()
	}
	return next, false
}

func (t taskSet) has(task model.TaskID) bool { return t.hasAny(task, 1) }

// hasAny reports whether the set has any of count tasks, from one on.
func (t taskSet) hasAny(from model.TaskID, count uint32) bool {
	first, end, ok := t.runs.Floor(model.TaskID{Job: from.Job, Index: from.Index + count - 1})
	return ok && first.Job == from.Job && from.Index < end
}

// A run is the indexes from start to before end.
type run struct{ start, end uint32 }

// runsOf returns the ranges of a job's tasks.
func (t taskSet) runsOf(job model.JobID) (runs []run) {
	for first, end := range t.runs.From(model.TaskID{Job: job}) {
		if first.Job != job {
			break
		}
		runs = append(runs, run{first.Index, end})
	}
	return runs
}

// selected returns the ranges of those of a job's tasks that pass a test.
func (t taskSet) selected(job model.JobID, test func(index uint32) bool) (runs []run) {
	for _, r := range t.runsOf(job) {
		for index := r.start; index < r.end; index++ {
			if !test(index) {
				continue
			} else if last := len(runs) - 1; last >= 0 && runs[last].end == index {
				runs[last].end++
			} else {
				runs = append(runs, run{index, index + 1})
			}
		}
	}
	return runs
}

// add inserts a task that is not in the set.
func (t taskSet) add(task model.TaskID) { t.addRun(task.Job, run{task.Index, task.Index + 1}) }

// addRun inserts tasks of which none is in the set.
func (t taskSet) addRun(job model.JobID, r run) {
	if end, ok := t.runs.Get(model.TaskID{Job: job, Index: r.end}); ok {
		t.runs.Delete(model.TaskID{Job: job, Index: r.end})
		r.end = end
	}
	if first, end, ok := t.runs.Floor(model.TaskID{Job: job, Index: r.start}); ok && first.Job == job && end == r.start {
		r.start = first.Index
	}
	t.runs.Set(model.TaskID{Job: job, Index: r.start}, r.end)
}

// remove takes a task out, if it is in the set.
func (t taskSet) remove(task model.TaskID) { t.removeRun(task.Job, run{task.Index, task.Index + 1}) }

// removeRun takes out tasks of which either all or none are in the set.
func (t taskSet) removeRun(job model.JobID, r run) {
	first, end, ok := t.runs.Floor(model.TaskID{Job: job, Index: r.start})
	if !ok || first.Job != job || r.start >= end {
		return
	}
	if first.Index == r.start {
		t.runs.Delete(first)
	} else {
		t.runs.Set(first, r.start)
	}
	if r.end < end {
		t.runs.Set(model.TaskID{Job: job, Index: r.end}, end)
	}
}

func (t taskSet) removeJob(job model.JobID) {
	t.runs.DeleteRange(model.TaskID{Job: job}, model.TaskID{Job: job, Index: math.MaxUint32})
}
