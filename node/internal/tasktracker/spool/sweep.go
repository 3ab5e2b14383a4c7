package spool

import (
	"cmp"
	"context"
	"time"

	"github.com/drover/drover/fsm/model"
)

// Usage is what a spool holds, and what it has deleted since the last sweep. Bytes are counted in whole blocks.
type Usage struct {
	Kept int64
	// Expired was deleted for its age, and Evicted for the budget.
	Expired, Evicted int64
	// EvictedJobs have lost results.
	EvictedJobs []model.JobID
	// Err is the first error in reading or deleting files. The next sweep tries again.
	Err error
}

// Sweep deletes the output of jobs that ended too long ago, and makes room if the budget has shrunk. The
// first call finds out what the spool holds. It is not safe to call from two goroutines at once.
func (s *Spool) Sweep(ctx context.Context, now time.Time) (usage Usage) {
	if _, counted := s.Volumes(); !counted {
		for folder := range s.entries(s.dir) {
			if id, err := model.ParseJobID(folder.Name()); err == nil && folder.IsDir() && ctx.Err() == nil {
				s.job(id)
			}
		}
		s.locked(func() { s.counted = true })
	}
	s.budget.sweeps.run(100, func() { s.expire(ctx, now) })
	s.makeRoom()

	s.locked(func() {
		usage, s.usage = s.usage, Usage{}
		usage.Kept = s.total
	})
	return usage
}

// expire removes the folders that are too old or empty, and forgets the jobs that have none.
func (s *Spool) expire(ctx context.Context, now time.Time) {
	due := s.jobsWhere(func(j *job) bool {
		idle := j.kept == 0 && len(j.pins) == 0
		if idle && j.unused && !j.hasFolder {
			delete(s.jobs, j.id)
			delete(s.open, j.id)
		}
		j.unused = true
		return idle && j.hasFolder && j.ended() && (j.size() == folderCost || now.Sub(time.UnixMilli(j.note.EndedMs)) >= s.retention.Retain)
	})
	for _, j := range due {
		if ctx.Err() == nil {
			freed := s.removeFolder(j)
			s.locked(func() { s.usage.Expired += freed })
		}
	}
}

func (s *Spool) recount() {
	for _, j := range s.jobsWhere(func(j *job) bool { return j.hasFolder }) {
		s.count(j)
	}
}

func (s *Spool) noteError(err error) { s.locked(func() { s.usage.Err = cmp.Or(s.usage.Err, err) }) }
