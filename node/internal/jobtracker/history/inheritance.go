package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// ErrBehind means that the catalog may lack a job only because it is still catching up.
var ErrBehind = errors.New("this jobtracker is still fetching the history")

// A SourceError says which job's record could not be read for an inherited task.
type SourceError struct {
	Job model.JobID
	Err error
}

func (e *SourceError) Error() string {
	return fmt.Sprintf("cannot read the inherited tasks in the record of %s: %v", e.Job, e.Err)
}

func (e *SourceError) Unwrap() error { return e.Err }

// An Inheritance finds the attempts of the tasks that a retry inherited. It is not safe for concurrent use.
//
// In memory a retry has only a bit for such a task. Its attempts are in the job that it retries, or
// further back if that was a retry too. A retry's record has a copy of them, unless it is of format 1 or
// had no room. So an Inheritance looks in the earlier jobs that are in memory, then in the records of the
// jobs that it has passed, and then in the earlier jobs' records. It opens each when it is first needed.
type Inheritance struct {
	store *Store
	view  *fsm.View
	// complete is the sequence number that the catalog must have reached for a job that it lacks to be gone.
	complete uint64

	sources []source
	// passed are the jobs in memory whose records have not been looked at.
	passed []model.JobID
	// earlier is the next job to look in, or 0.
	earlier model.JobID
}

// A source is a job in memory, or a record.
type source struct {
	id   model.JobID
	task func(index uint32) (*model.Task, error)
}

// Inheritance returns that of the retry with an id and a spec, which may have left memory.
func (s *Store) Inheritance(view *fsm.View, retry model.JobID, spec *model.JobSpec) *Inheritance {
	h := &Inheritance{store: s, view: view, complete: view.History().Stored, earlier: model.JobID(spec.Retry.GetOf())}
	if _, inMemory := view.Job(retry); inMemory {
		h.passed = []model.JobID{retry}
	}
	return h
}

// Task returns an inherited task, with its InheritedFrom set. If nothing has its attempts any more, the
// task has none, and names the job at which the search ended. The error is a *SourceError.
//
// The records that it opens are read until ctx ends, so all calls must have the same one.
func (h *Inheritance) Task(ctx context.Context, index uint32) (*model.Task, error) {
	for i := 0; ; i++ {
		if i == len(h.sources) {
			if found, err := h.addSource(ctx); err != nil {
				return nil, err
			} else if !found {
				return &model.Task{State: model.State_SUCCEEDED, InheritedFrom: uint64(h.earlier)}, nil
			}
		}
		task, err := h.sources[i].task(index)
		if err != nil {
			return nil, &SourceError{h.sources[i].id, err}
		}
		if len(task.Attempts) > 0 {
			if task.InheritedFrom == 0 {
				task.InheritedFrom = uint64(h.sources[i].id)
			}
			return task, nil
		}
	}
}

// addSource adds the next place to look in, and reports whether there is one.
func (h *Inheritance) addSource(ctx context.Context) (bool, error) {
	if h.earlier == 0 {
		return false, nil
	}
	if job, ok := h.view.Job(h.earlier); ok {
		h.sources = append(h.sources, source{job.ID(), func(index uint32) (*model.Task, error) { return h.view.Task(job, index), nil }})
		h.passed, h.earlier = append(h.passed, job.ID()), model.JobID(job.Spec.Retry.GetOf())
		return true, nil
	}

	for len(h.passed) > 0 {
		id := h.passed[0]
		r, err := h.open(ctx, id)
		if err != nil && !errors.Is(err, ErrBehind) {
			return false, &SourceError{id, err}
		}
		if h.passed = h.passed[1:]; r != nil && len(r.InheritedTasks) > 0 {
			h.sources = append(h.sources, source{id, r.Task})
			return true, nil
		}
	}

	r, err := h.open(ctx, h.earlier)
	if err != nil {
		return false, &SourceError{h.earlier, err}
	} else if r == nil {
		return false, nil
	}
	h.sources, h.earlier = append(h.sources, source{h.earlier, r.Task}), model.JobID(r.Spec.Retry.GetOf())
	return true, nil
}

// open returns a job's record, or nil if it has none.
func (h *Inheritance) open(ctx context.Context, id model.JobID) (*Record, error) {
	totals, err := h.store.Totals()
	if err != nil {
		return nil, err
	}
	switch stored, err := h.store.Job(id); {
	case err != nil:
		return nil, err
	case stored == nil && totals.Through < h.complete:
		return nil, ErrBehind
	case stored == nil, stored.Job.Archive.Seq <= h.view.History().Pruned:
		return nil, nil
	default:
		r, err := h.store.Record(ctx, stored.Job)
		if err != nil {
			return nil, err
		}
		return r, nil
	}
}

// isFinal reports whether an error from Task will come again however long one waits.
func isFinal(err error) bool {
	return errors.Is(err, record.ErrReduced) || errors.Is(err, errLost)
}
