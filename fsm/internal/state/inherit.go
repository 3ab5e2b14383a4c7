package state

import (
	"iter"

	"github.com/drover/drover/fsm/model"
)

// inherits reports whether a retry skips a task, because that succeeded in the earlier job.
func (s *State) inherits(spec *model.JobSpec, index uint32) bool {
	at := index / 8
	for _, ref := range spec.GetRetry().GetInherited() {
		if at < ref.Size {
			return s.Chunk(ref).Data[at]>>(index%8)&1 == 1
		}
		at -= ref.Size
	}
	return false
}

// ownRuns yields the ranges of indexes that a job must run itself, each as its start and its end.
func (s *State) ownRuns(spec *model.JobSpec) iter.Seq2[uint32, uint32] {
	return func(yield func(uint32, uint32) bool) {
		total, start, index := uint32(spec.TaskCount()), uint32(0), uint32(0)
		for _, ref := range spec.GetRetry().GetInherited() {
			for _, bits := range s.Chunk(ref).Data {
				for end := min(index+8, total); index < end; index, bits = index+1, bits>>1 {
					if bits&1 == 0 {
						continue
					} else if start < index && !yield(start, index) {
						return
					}
					start = index + 1
				}
			}
		}
		if start < total {
			yield(start, total)
		}
	}
}

// ownTasks is how many tasks a job must run itself. That is all of them, unless it is a retry.
func (s *State) ownTasks(spec *model.JobSpec) (n uint32) {
	for start, end := range s.ownRuns(spec) {
		n += end - start
	}
	return n
}
