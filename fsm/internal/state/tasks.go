package state

import (
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// Task returns a task of a job that exists. A task that has never started has
// no record, and gets an empty one.
func (s *State) Task(id model.TaskID) *model.Task {
	if s.pending.has(id) {
		return decodeTask(s.taskRecords.loose.At(id))
	}
	if attempt, task, _ := s.attemptToTask.Floor(model.AttemptID{Task: id, Number: math.MaxUint32}); attempt.Task == id && task != nil {
		return task
	}
	task := decodeTask(s.taskRecords.at(id))
	if task.State == model.State_PENDING && !s.waiting.has(id) {
		// A kill or a retry writes no record for each of what may be millions of tasks. So a task that has
		// no final state and is in neither set was killed with its job, skipped or inherited.
		if task.State = model.State_KILLED; s.inherits(s.jobs.At(id.Job).Spec, id.Index) {
			task.State = model.State_SUCCEEDED
		}
	}
	return task
}

// EncodedTasks yields the tasks of a job that have a record, and no attempt running.
func (s *State) EncodedTasks(job model.JobID) iter.Seq2[uint32, []byte] {
	return func(yield func(uint32, []byte) bool) {
		for id, encoded := range s.taskRecords.from(job) {
			if id.Job != job || !yield(id.Index, encoded) {
				return
			}
		}
	}
}

// storeTask stores a task that has no running attempt, and lists it as pending if it is.
func (s *State) storeTask(job Job, id model.TaskID, task *model.Task) {
	if task.State == model.State_PENDING {
		s.pending.add(id)
	}
	if len(task.Attempts) > 0 || task.State != model.State_PENDING {
		encoded := encodeTask(task)
		s.keepRecord(job, id, encoded)
		job.RecordBytes += taskBytes(encoded)
		s.bytes += taskBytes(encoded)
	}
}

// unstoreTask undoes storeTask, before the task's state changes.
func (s *State) unstoreTask(job Job, id model.TaskID) {
	if freed := taskBytes(s.taskRecords.at(id)); freed > 0 {
		job.RecordBytes -= freed
		s.bytes -= freed
		s.taskRecords.remove(id)
	}
	s.pending.remove(id)
}

// replaceTask changes what is recorded of a task's attempts, and nothing else.
func (s *State) replaceTask(job Job, id model.TaskID, task *model.Task) {
	if task.State == model.State_RUNNING {
		for _, running := range runningOf(id, task) {
			s.attemptToTask.Set(running, task)
		}
		return
	}
	s.unstoreTask(job, id)
	s.storeTask(job, id, task)
}

// counter returns the count that includes a task in the given state.
func counter(c *model.Counts, state model.State) *uint32 {
	switch state {
	case model.State_PENDING:
		return &c.Pending
	case model.State_RUNNING:
		return &c.Running
	case model.State_SUCCEEDED:
		return &c.Succeeded
	case model.State_FAILED:
		return &c.Failed
	default:
		return &c.Killed
	}
}

// Tasks are made of fields that were decoded from entries or snapshots, so an
// error in coding one is a bug of ours.

func encodeTask(task *model.Task) []byte {
	encoded, err := proto.Marshal(task)
	if err != nil {
		panic(fmt.Sprintf("encode a task: %v", err))
	}
	return encoded
}

func decodeTask(encoded []byte) *model.Task {
	task := new(model.Task)
	if encoded == nil {
		return task
	} else if err := proto.Unmarshal(encoded, task); err != nil {
		panic(fmt.Sprintf("decode a task: %v", err))
	}
	return task
}
