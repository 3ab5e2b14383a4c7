package state

import (
	"fmt"
	"iter"

	"github.com/drover/drover/fsm/model"
)

// Watermarks say how far the history has come. Each finished job gets the next sequence number in it, and
// Pruned <= Stored <= Archived.
type Watermarks struct {
	// Archived is the last sequence number that has been given out.
	Archived uint64
	// Stored is the number up to which a majority of jobtrackers has every record. A job with a higher one
	// must stay in memory.
	Stored uint64
	// Pruned is the number up to which records may be deleted.
	Pruned uint64
}

// History returns the history's watermarks.
func (s *State) History() Watermarks { return s.history }

// HistoryWriter is the id under which this cluster writes to a history.dir. Format 1 has none.
func (s *State) HistoryWriter() string { return s.historyWriter }

// Wrote reports whether this cluster wrote a record itself, and so may delete it. A restored
// or recovered cluster knows of records in a history.dir that its original wrote, and may still need.
func (s *State) Wrote(record *model.Archive) bool {
	switch {
	case record.GetDir() == "":
		return true
	case record.Writer == "": // format 1
		return !s.copied && s.restoreToken == ""
	default:
		return record.Writer == s.historyWriter
	}
}

// Unarchived yields the finished jobs that have no sequence number yet, in the order in which they ended.
func (s *State) Unarchived() iter.Seq[Job] { return s.jobsAt(s.unarchived.All()) }

// Unstored is the number of finished jobs whose records a majority does not have yet.
func (s *State) Unstored() uint64 {
	return uint64(s.unarchived.Len()) + s.history.Archived - s.history.Stored
}

// Archived yields the jobs in memory with sequence numbers above the given one, in order.
func (s *State) Archived(after uint64) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for _, id := range s.seqToJob.From(after + 1) {
			if !yield(s.jobs.At(id)) {
				return
			}
		}
	}
}

func (s *State) archiveJobs(c *model.ArchiveJobs) {
	for i, id := range c.Jobs {
		if job, ok := s.jobs.Get(model.JobID(id)); !ok || !s.unarchived.Has(endOf(job)) {
			continue
		}
		s.history.Archived++
		job := s.editJob(model.JobID(id))
		job.Archive = &model.Archive{Seq: s.history.Archived, Dir: c.Dir, Writer: c.Writer}
		if i < len(c.Bytes) {
			job.Archive.Bytes = c.Bytes[i]
		}
		s.unarchived.Delete(endOf(job))
		s.seqToJob.Set(job.Archive.Seq, job.ID())
	}
}

func (s *State) markStored(c *model.MarkStored) error {
	if c.Through > s.history.Archived {
		return fmt.Errorf("%w: place %d of the history has not been given out", ErrInvalid, c.Through)
	}
	s.history.Stored = max(s.history.Stored, c.Through)
	return nil
}

func (s *State) pruneHistory(c *model.PruneHistory) error {
	if c.Through > s.history.Stored {
		return fmt.Errorf("%w: place %d of the history is not stored", ErrInvalid, c.Through)
	}
	if before := s.history.Pruned; c.Through > before {
		s.history.Pruned = c.Through
		s.emit(model.Event{Kind: model.Notice_HISTORY_PRUNED, Count: c.Through - before, By: model.CompletedJobStoreSweeper, Reason: c.Reason})
	}
	return nil
}
