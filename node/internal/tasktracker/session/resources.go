package session

import (
	"slices"

	"github.com/drover/drover/fsm/model"
)

// resources tracks the slots, memory and GPUs that are free for tasks. An attempt starts only
// if they suffice, so a mistake of the leader's cannot overcommit the tracker.
type resources struct {
	free      model.Amount
	gpus      []string // the free ones, least recently used first
	allocated map[model.AttemptID]*model.Assignment
}

func newResources(t *model.Tracker) resources {
	return resources{t.Capacity(), slices.Clone(t.Gpus), map[model.AttemptID]*model.Assignment{}}
}

// take allocates what an assignment needs, and sets its Gpus. It reports false if too little is
// free.
func (r *resources) take(a *model.Assignment) bool {
	need := a.Need()
	if !need.FitsIn(r.free) {
		return false
	}
	a.Gpus, r.gpus = slices.Clone(r.gpus[:need.GPUs]), r.gpus[need.GPUs:]
	r.free, r.allocated[a.Attempt.ID()] = r.free.Minus(need), a
	return true
}

func (r *resources) release(id model.AttemptID) {
	if a := r.allocated[id]; a != nil {
		r.free, r.gpus = r.free.Plus(a.Need()), append(r.gpus, a.Gpus...)
		delete(r.allocated, id)
	}
}
