package session

import (
	"slices"

	"github.com/drover/drover/fsm/model"
)

// A stock is what a tracker has for tasks. It has the last word: whatever the leader
// believes, nothing is given out twice.
type stock struct {
	free model.Amount
	gpus []string // that are free, the longest so first
	lent map[model.AttemptID]*model.Assignment
}

func newStock(t *model.Tracker) stock {
	return stock{t.Capacity(), slices.Clone(t.Gpus), map[model.AttemptID]*model.Assignment{}}
}

// take gives an assignment what it needs, and its GPUs by name, if all that is free.
func (s *stock) take(a *model.Assignment) bool {
	need := a.Need()
	if !need.FitsIn(s.free) {
		return false
	}
	a.Gpus, s.gpus = slices.Clone(s.gpus[:need.GPUs]), s.gpus[need.GPUs:]
	s.free, s.lent[a.Attempt.ID()] = s.free.Minus(need), a
	return true
}

func (s *stock) release(id model.AttemptID) {
	if a := s.lent[id]; a != nil {
		s.free, s.gpus = s.free.Plus(a.Need()), append(s.gpus, a.Gpus...)
		delete(s.lent, id)
	}
}
