package state

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/drover/drover/fsm/internal/tree"
	"github.com/drover/drover/fsm/model"
)

// blockTasks is how many neighbouring tasks share a block once all have finished.
const blockTasks = 256

// records holds encoded tasks. Stored one by one, each would cost an entry in a tree, and the allocator
// would round its size up by as much as an eighth. So finished neighbours are packed into blocks. Packing
// never changes a record's bytes, so replicas need not pack alike.
type records struct {
	loose  tree.Map[model.TaskID, []byte]
	blocks tree.Map[model.TaskID, []byte] // by their first task
}

func newRecords() records {
	return records{tree.NewMap[model.TaskID, []byte](model.TaskID.Compare), tree.NewMap[model.TaskID, []byte](model.TaskID.Compare)}
}

func (r records) copy() records { return records{r.loose.Copy(), r.blocks.Copy()} }

// A block begins with the offset of each record and of the last one's end, as uint32s.
type block []byte

func (b block) offset(i uint32) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }
func (b block) len() uint32            { return b.offset(0)/4 - 1 }
func (b block) at(i uint32) []byte     { return b[b.offset(i):b.offset(i+1):b.offset(i+1)] }

func firstInBlock(id model.TaskID) model.TaskID {
	return model.TaskID{Job: id.Job, Index: id.Index - id.Index%blockTasks}
}

// at returns nil for a task with no record.
func (r records) at(id model.TaskID) []byte {
	if b := block(r.blocks.At(firstInBlock(id))); b != nil && id.Index%blockTasks < b.len() {
		return b.at(id.Index % blockTasks)
	}
	return r.loose.At(id)
}

// from yields the records of a job and of all later ones, in order.
func (r records) from(job model.JobID) iter.Seq2[model.TaskID, []byte] {
	return func(yield func(model.TaskID, []byte) bool) {
		next := model.TaskID{Job: job}
		looseBefore := func(end *model.TaskID) bool {
			for id, encoded := range r.loose.From(next) {
				if end != nil && id.Compare(*end) >= 0 {
					break
				} else if !yield(id, encoded) {
					return false
				}
			}
			return true
		}
		for first, b := range r.blocks.From(next) {
			if !looseBefore(&first) {
				return
			}
			for i := range block(b).len() {
				if !yield(model.TaskID{Job: first.Job, Index: first.Index + i}, block(b).at(i)) {
					return
				}
			}
			next = first
		}
		looseBefore(nil)
	}
}

// remove unpacks the task's block, if it is in one.
func (r records) remove(id model.TaskID) {
	first := firstInBlock(id)
	if b := block(r.blocks.At(first)); b != nil && id.Index%blockTasks < b.len() {
		r.blocks.Delete(first)
		for i := range b.len() {
			r.loose.Set(model.TaskID{Job: id.Job, Index: first.Index + i}, b.at(i))
		}
	}
	r.loose.Delete(id)
}

func (r records) removeJob(job model.JobID) {
	first, last := model.TaskID{Job: job}, model.TaskID{Job: job, Index: math.MaxUint32}
	r.loose.DeleteRange(first, last)
	r.blocks.DeleteRange(first, last)
}

// keepRecord stores a task's record, and packs it with its neighbours' if all have finished.
func (s *State) keepRecord(job Job, id model.TaskID, encoded []byte) {
	s.taskRecords.loose.Set(id, encoded)
	first := firstInBlock(id)
	count := min(blockTasks, job.Counts.Total()-first.Index)
	last := model.TaskID{Job: id.Job, Index: first.Index + count - 1}
	if count < 2 || s.runsAny(first, last) || s.pending.hasAny(first, count) || !s.taskRecords.loose.Has(last) {
		return
	}
	neighbours := make([][]byte, 0, count)
	size := 4 * (int(count) + 1)
	for next, encoded := range s.taskRecords.loose.From(first) {
		if next.Compare(last) > 0 {
			break
		}
		neighbours, size = append(neighbours, encoded), size+len(encoded)
	}
	if len(neighbours) < int(count) {
		return
	}

	b := make(block, 4*(count+1), size)
	binary.LittleEndian.PutUint32(b, uint32(len(b)))
	for i, encoded := range neighbours {
		b = append(b, encoded...)
		binary.LittleEndian.PutUint32(b[4*(i+1):], uint32(len(b)))
	}
	s.taskRecords.blocks.Set(first, b)
	s.taskRecords.loose.DeleteRange(first, last)
}

// runsAny reports whether any task from first to last has an attempt running.
func (s *State) runsAny(first, last model.TaskID) bool {
	attempt, _, ok := s.attemptToTask.Floor(model.AttemptID{Task: last, Number: math.MaxUint32})
	return ok && attempt.Task.Compare(first) >= 0
}
