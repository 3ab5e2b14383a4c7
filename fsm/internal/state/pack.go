package state

import (
	"bytes"

	"github.com/drover/drover/fsm/model"
)

// packedTasks is how many neighbouring tasks share a block of memory once all have
// finished. The allocator would round each record up by as much as an eighth.
const packedTasks = 256

// pack moves the records of a task and its neighbours into one block, if all have
// finished. It changes where bytes are, and never what they are.
func (s *State) pack(job Job, id model.TaskID) {
	first := model.TaskID{Job: id.Job, Index: id.Index - id.Index%packedTasks}
	count := min(packedTasks, job.Counts.Total()-first.Index)
	if count < 2 || !s.resting.Has(model.TaskID{Job: id.Job, Index: first.Index + count - 1}) || s.pending.hasAny(first, count) {
		return
	}
	records := make([][]byte, 0, count)
	for next, encoded := range s.resting.From(first) {
		if next.Job != id.Job || next.Index >= first.Index+count {
			break
		}
		records = append(records, encoded)
	}
	if len(records) < int(count) {
		return
	}

	block := bytes.Join(records, nil)
	for i, encoded := range records {
		size := len(encoded)
		s.resting.Set(model.TaskID{Job: id.Job, Index: first.Index + uint32(i)}, block[:size:size])
		block = block[size:]
	}
}
