package state

import (
	"iter"
	"math"

	"github.com/drover/drover/fsm/model"
)

// A retiredJob is one entry of the retired cache.
type retiredJob struct {
	*model.JobSummary
	order uint64 // its key in retiredOrder
}

// Finished yields the finished jobs in memory, the first to end first.
func (s *State) Finished() iter.Seq[Job] { return s.jobsAt(s.finished.All()) }

// FinishedByUser counts each user's finished jobs in memory.
func (s *State) FinishedByUser() map[string]int {
	counts := map[string]int{}
	for user := range s.userToJobs.All() {
		counts[user]++
	}
	return counts
}

// Retired returns a job in the retired cache by its id or, given a bare number,
// the newest that has it.
func (s *State) Retired(id model.JobID) *model.JobSummary {
	job, _ := lookUp(s.retired, id)
	return job.JobSummary
}

// RetiredJobs yields the retired cache at or below an id, newest first.
func (s *State) RetiredJobs(from model.JobID) iter.Seq[*model.JobSummary] {
	return func(yield func(*model.JobSummary) bool) {
		for _, job := range s.retired.DownFrom(from) {
			if !yield(job.JobSummary) {
				return
			}
		}
	}
}

// RetiredOrder yields the retired cache's ids, the first to enter first.
func (s *State) RetiredOrder() iter.Seq2[uint64, model.JobID] { return s.retiredOrder.All() }

// Sizes says how many there are of some things.
type Sizes struct{ Unfinished, Finished, Retired, GeneratedKeys, Drains, Losses, Users, Schedules int }

// Sizes takes constant time.
func (s *State) Sizes() Sizes {
	return Sizes{s.unfinished.Len(), s.finished.Len(), s.retired.Len(), s.generatedKeys.Len(), s.drains.Len(), s.losses.Len(), s.users.Len(), s.schedules.Len()}
}

func (s *State) retireJobs(c *model.RetireJobs) {
	var retired []model.JobID
	for _, id := range c.Jobs {
		if job, ok := s.jobs.Get(model.JobID(id)); ok && job.State.Finished() && job.Archive.GetSeq() <= s.history.Stored {
			s.removeJob(job)
			s.cacheRetired(job.Summary())
			retired = append(retired, job.ID())
		}
	}
	if len(retired) > 0 {
		s.emit(model.Event{
			Kind: model.Notice_JOBS_RETIRED, Jobs: retired, Count: uint64(len(retired)), By: model.RetireJobsSweeper, Reason: c.Reason,
		})
	}
}

// removeJob takes a finished job out of memory. Its idempotency key stays, and so
// does the order to clean it up, for a tracker that has yet to hear.
func (s *State) removeJob(job Job) {
	id := job.ID()
	s.keepWorkDigest(job)
	s.jobs.Delete(id)
	s.userToJobs.Remove(job.User, endOf(job))
	s.finished.Delete(endOf(job))
	s.unarchived.Delete(endOf(job))
	s.seqToJob.Delete(job.Archive.GetSeq())
	s.taskRecords.removeJob(id)
	s.bytes -= job.ownBytes() + job.RecordBytes
	s.releaseChunks(job.Spec)
	s.dropNotices(id)
}

func (s *State) cacheRetired(job *model.JobSummary) {
	order, _, _ := s.retiredOrder.Floor(math.MaxUint64)
	s.retired.Set(job.Job.ID(), retiredJob{job, order + 1})
	s.retiredOrder.Set(order+1, job.Job.ID())
}

func (s *State) forget(c *model.Forget) {
	for _, id := range c.Retired {
		if job, ok := s.retired.Get(model.JobID(id)); ok {
			s.retiredOrder.Delete(job.order)
			s.retired.Delete(model.JobID(id))
		}
	}
	for _, m := range c.Keys {
		s.forgetKey(jobEnd{m.At, model.JobID(m.Job)})
	}
	for _, digest := range c.Chunks {
		s.dropChunk(string(digest))
	}
	for _, host := range c.Hosts {
		s.hostFaults.Delete(host)
	}
	for _, tracker := range c.LostTrackers {
		s.losses.Delete(tracker)
	}
}
