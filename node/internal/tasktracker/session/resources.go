package session

import (
	"slices"

	"github.com/drover/drover/fsm/model"
)

// resources tracks the slots, memory and GPUs that are free for tasks. An attempt starts only
// if they suffice, so a mistake of the leader's cannot overcommit the tracker.
type resources struct {
	tracker   *model.Tracker
	used      model.Amount
	gpus      []string // the free ones, least recently used first
	allocated map[model.AttemptID]*model.Assignment
}

func newResources(t *model.Tracker) resources {
	return resources{t, model.Amount{}, slices.Clone(t.Gpus), map[model.AttemptID]*model.Assignment{}}
}

func (r *resources) free() model.Amount { return r.tracker.Capacity().Minus(r.used) }

// take allocates what an assignment needs, and sets its Gpus. It reports false if too little is
// free.
func (r *resources) take(a *model.Assignment) bool {
	need := a.Need()
	if !need.FitsIn(r.free()) {
		return false
	}
	a.Gpus, r.gpus = slices.Clone(r.gpus[:need.GPUs]), r.gpus[need.GPUs:]
	r.used, r.allocated[a.Attempt.ID()] = r.used.Plus(need), a
	return true
}

// restore allocates what an adopted attempt holds. The tracker may have been restarted with less than that,
// and then starts nothing until enough is free.
func (r *resources) restore(a *model.Assignment) {
	r.gpus = slices.DeleteFunc(r.gpus, func(id string) bool { return slices.Contains(a.Gpus, id) })
	r.used, r.allocated[a.Attempt.ID()] = r.used.Plus(a.Need()), a
}

func (r *resources) release(id model.AttemptID) {
	a := r.allocated[id]
	if a == nil {
		return
	}
	r.used = r.used.Minus(a.Need())
	for _, gpu := range a.Gpus {
		if slices.Contains(r.tracker.Gpus, gpu) {
			r.gpus = append(r.gpus, gpu)
		}
	}
	delete(r.allocated, id)
}
