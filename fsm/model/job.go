package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/proto"
)

// Finished reports whether the state is final.
func (s State) Finished() bool { return s >= State_SUCCEEDED }

// Total is the job's number of tasks.
func (c *Counts) Total() uint32 { return c.GetPending() + c.GetRunning() + c.Finished() }

// Of is the number of tasks in a state.
func (c *Counts) Of(state State) uint32 {
	return map[State]uint32{
		State_PENDING: c.GetPending(), State_RUNNING: c.GetRunning(),
		State_SUCCEEDED: c.GetSucceeded(), State_FAILED: c.GetFailed(), State_KILLED: c.GetKilled(),
	}[state]
}

// Finished is the number of tasks in a final state.
func (c *Counts) Finished() uint32 { return c.GetSucceeded() + c.GetFailed() + c.GetKilled() }

// Last returns the attempt that the task's state comes from, or nil if it has had none.
func (t *Task) Last() *Attempt {
	if len(t.GetAttempts()) == 0 {
		return nil
	}
	return t.Attempts[len(t.Attempts)-1]
}

// Attempt returns the task's attempt of a number, or nil.
func (t *Task) Attempt(number uint32) *Attempt {
	for _, a := range t.GetAttempts() {
		if a.Number == number {
			return a
		}
	}
	return nil
}

// RanToEnd reports whether an attempt ended by itself, so that its output is whole.
func (r *Result) RanToEnd() bool {
	return r.GetOutcome() == Result_SUCCEEDED || r.GetOutcome() == Result_FAILED
}

// SkippedFor returns nothing unless a task of the job was skipped. Otherwise the task of the same number did
// not succeed in one of the jobs that it returns.
func (j *Job) SkippedFor(t *Task) []uint64 {
	switch {
	case t.GetSkippedFor() != 0:
		return []uint64{t.SkippedFor}
	case t.GetState() == State_KILLED && j.Skipped == j.Counts.Killed:
		return j.Unmet
	default:
		return nil
	}
}

// NeedsSuccess reports whether the whole job must succeed.
func (d *Dependency) NeedsSuccess() bool { return !d.Any && !d.Each }

// Tail returns what the result holds of the end of a stream, and the size of the whole.
func (r *Result) Tail(stream Stream) (tail []byte, size uint64) {
	switch stream {
	case Stream_STDOUT:
		return r.GetStdout(), r.GetStdoutSize()
	case Stream_FILES:
		return nil, r.GetFilesSize()
	default:
		return r.GetStderrTail(), r.GetStderrSize()
	}
}

// StateOf returns the state of an encoded Task without decoding it. The state is its first
// field, and is left out while it is PENDING.
func StateOf(encoded []byte) State {
	if len(encoded) < 2 || encoded[0] != 1<<3 {
		return State_PENDING
	}
	return State(encoded[1])
}

// Len is how many numbers the range holds, or math.MaxUint64 if there are more.
// A range that runs backwards or has no step holds none.
func (r *Range) Len() uint64 {
	if r.GetStep() == 0 || r.Last < r.First {
		return 0
	}
	return min((r.Last-r.First)/r.Step, math.MaxUint64-1) + 1
}

// IsSweep reports whether the job's tasks have items: numbers or lines.
func (s *JobSpec) IsSweep() bool { return len(s.GetRanges()) > 0 || len(s.GetItems()) > 0 }

// TaskCount is the job's number of tasks, or math.MaxUint64 if there are more.
func (s *JobSpec) TaskCount() uint64 {
	if !s.IsSweep() && s.GetMapReduce() == nil {
		return 1
	}
	count := uint64(s.GetMapReduce().GetReduces())
	for _, ref := range s.Items {
		count += uint64(ref.GetItems())
	}
	for _, r := range s.Ranges {
		count += min(r.Len(), math.MaxUint64-count)
	}
	return count
}

// TaskNumber is the number by which users know the task at an index: its array
// number, or else its position from 1.
func (s *JobSpec) TaskNumber(index uint32) uint64 {
	rest := uint64(index)
	for _, r := range s.GetRanges() {
		if rest < r.Len() {
			return r.First + rest*r.Step
		}
		rest -= r.Len()
	}
	return uint64(index) + 1
}

// TaskIndex is the inverse of TaskNumber. It reports whether the task exists.
func (s *JobSpec) TaskIndex(number uint64) (uint32, bool) {
	if len(s.GetRanges()) == 0 {
		return uint32(number - 1), number >= 1 && number <= s.TaskCount()
	}
	var before uint64
	for _, r := range s.Ranges {
		if r.Len() > 0 && r.First <= number && number <= r.Last && (number-r.First)%r.Step == 0 {
			return uint32(before + (number-r.First)/r.Step), true
		}
		before += r.Len()
	}
	return 0, false
}

// WithoutSecrets returns a copy of the spec in which secrets are bare names.
func (s *JobSpec) WithoutSecrets() *JobSpec {
	s = proto.CloneOf(s)
	for i, pair := range s.Secrets {
		s.Secrets[i], _, _ = bytes.Cut(pair, []byte("="))
	}
	return s
}

// Ref names the chunk by its content.
func (c *Chunk) Ref() *ChunkRef {
	layout := binary.BigEndian.AppendUint32(nil, uint32(len(c.GetItemEnds())))
	for _, end := range c.GetItemEnds() {
		layout = binary.BigEndian.AppendUint32(layout, end)
	}
	digest := sha256.Sum256(append(layout, c.GetData()...))
	return &ChunkRef{Digest: digest[:], Size: uint32(len(c.GetData())), Items: uint32(len(c.GetItemEnds()))}
}

// Validate reports whether every item lies within the chunk's data.
func (c *Chunk) Validate() error {
	var start uint32
	for _, end := range c.GetItemEnds() {
		if end < start || int64(end) > int64(len(c.Data)) {
			return errors.New("a chunk's items do not lie within its data")
		}
		start = end
	}
	return nil
}

// Item returns the i'th item of a valid chunk.
func (c *Chunk) Item(i uint32) []byte {
	var start uint32
	if i > 0 {
		start = c.ItemEnds[i-1]
	}
	return c.Data[start:c.ItemEnds[i]:c.ItemEnds[i]]
}

// Footprint is what a job's record counts against the history's budget: its size
// in whole blocks of a disk.
func (a *Archive) Footprint() uint64 {
	const block = 4 << 10
	return (a.GetBytes() + block - 1) / block * block
}
