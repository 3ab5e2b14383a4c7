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

// add inserts a task that is not in the set.
func (t taskSet) add(task model.TaskID) {
	next := model.TaskID{Job: task.Job, Index: task.Index + 1}
	end := next.Index
	if after, ok := t.runs.Get(next); ok {
		t.runs.Delete(next)
		end = after
	}
	if first, before, ok := t.runs.Floor(task); ok && first.Job == task.Job && before == task.Index {
		task = first
	}
	t.runs.Set(task, end)
}

// remove takes a task out, if it is in the set.
func (t taskSet) remove(task model.TaskID) {
	first, end, ok := t.runs.Floor(task)
	if !ok || first.Job != task.Job || task.Index >= end {
		return
	}
	if first == task {
		t.runs.Delete(first)
	} else {
		t.runs.Set(first, task.Index)
	}
	if task.Index++; task.Index < end {
		t.runs.Set(task, end)
	}
}

func (t taskSet) removeJob(job model.JobID) {
	for {
		first, _, ok := t.runs.Floor(model.TaskID{Job: job, Index: math.MaxUint32})
		if !ok || first.Job != job {
			return
		}
		t.runs.Delete(first)
	}
}
