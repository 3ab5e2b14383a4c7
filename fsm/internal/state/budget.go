package state

import (
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// Roughly what each thing costs in memory, beyond its encoded size. A job's record holds the sum for its
// tasks, so changing taskOverhead needs a new format.
const (
	jobOverhead    = 1500
	taskOverhead   = 96
	noticeOverhead = 256
	chunkOverhead  = 256
	// counterOverhead includes the value, so that adding to a counter costs nothing.
	counterOverhead = 96
)

const (
	// taskAllowance is what is reserved for the record of each task that has yet to end. It
	// covers one successful attempt on a tracker with a name of 40 bytes, without its output.
	taskAllowance = 192
	// jobAllowance is what a job's records may take beyond that, for failures and retries.
	jobAllowance = 1 << 20
)

// CommittedBytes is what counts against state.max-bytes: about how much memory the jobs take, with their
// specs, tasks, output and notices, and the room that is reserved for the tasks that have yet to end. All else
// in the state has a bound of its own.
func (s *State) CommittedBytes() uint64 { return s.bytes + s.reservedBytes }

// Full reports whether the jobs have used up state.max-bytes.
func (s *State) Full() bool { return s.CommittedBytes()-s.unclaimedBytes >= s.settings.StateMaxBytes }

// BytesNeeded is the room that a submit would reserve for its tasks. A retry needs none for
// those that it inherits.
func (s *State) BytesNeeded(c *model.SubmitJob) uint64 {
	if c.Spec.GetRetry() != nil && s.checkChunks(c.Spec, nil) == nil {
		return uint64(s.ownTasks(c.Spec)) * taskAllowance
	}
	return min(c.Spec.TaskCount(), math.MaxUint32) * taskAllowance
}

func (j Job) reservedBytes() uint64 { return uint64(j.Counts.Pending+j.Counts.Running) * taskAllowance }

// Overruns reports whether the job must start no more tasks, because the state is full and
// the job's records have taken much more than was reserved for them.
func (s *State) Overruns(j Job) bool {
	return s.Full() && j.Counts.Pending > 0 && j.RecordBytes > j.InlineBytes+uint64(j.Counts.Finished())*taskAllowance+jobAllowance
}

// UnclaimedBytes is the part of Bytes in chunks that no job has claimed.
func (s *State) UnclaimedBytes() uint64 { return s.unclaimedBytes }

// Bytes is at most what retiring the job would free, if its chunks are its own.
func (j Job) Bytes() uint64 {
	total := j.ownBytes() + j.RecordBytes
	for _, ref := range chunkRefs(j.Spec) {
		total += uint64(ref.Size)
	}
	return total
}

// ownBytes is what a job takes beside its tasks, chunks and notices.
func (j Job) ownBytes() uint64 {
	return uint64(proto.Size(j.Spec)) + countersBytes(j.Counters) + jobOverhead
}

func countersBytes(counters []*model.Counter) (total uint64) {
	for _, c := range counters {
		total += uint64(len(c.Group)+len(c.Name)) + counterOverhead
	}
	return total
}

func taskBytes(encoded []byte) uint64 {
	if encoded == nil {
		return 0
	}
	return uint64(len(encoded)) + taskOverhead
}

func chunkBytes(c *model.Chunk) uint64 { return uint64(len(c.Data)+4*len(c.ItemEnds)) + chunkOverhead }

func noticeBytes(ring model.JobID, notice *model.Notice) uint64 {
	if !ring.HasEpoch() {
		return 0
	}
	return uint64(proto.Size(notice)) + noticeOverhead
}
