package history

import (
	"context"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// trashRetry is how long a folder that would not delete is left alone.
const trashRetry = 30 * time.Second

// A round is one pass over the trash.
type round struct {
	began time.Time
	// spurned holds the folders that have failed, and passed the last job so far that
	// is in one.
	spurned map[string]bool
	passed  model.JobID
}

// emptyTrash deletes the records of some pruned jobs, and reports whether it found any.
// Every jobtracker deletes those in history.dir too, so that no change of leader
// leaves one behind.
func (s *Store) emptyTrash(ctx context.Context, r *round) bool {
	if time.Since(r.began) > trashRetry {
		*r = round{began: time.Now(), spurned: map[string]bool{}}
	}
	var jobs []*model.JobSummary
	var err error
	for job := range s.catalog.each(trashAfter(r.passed), &err) {
		switch dir := job.Job.Archive.Dir; {
		case len(jobs) == 0 && r.spurned[dir]:
			r.passed = job.Job.ID()
		case len(jobs) == 0 || dir == jobs[0].Job.Archive.Dir:
			jobs = append(jobs, job)
		}
		if len(jobs) == batchJobs {
			break
		}
	}
	if len(jobs) == 0 {
		return false // catchUp reports a catalog that cannot be read
	}

	dir := jobs[0].Job.Archive.Dir
	done, err := s.changeFiles(ctx, dir, len(jobs), func(folder *storage.Folder, i int) error {
		ctx, cancel := patientFor(ctx, 0)
		defer cancel()
		return folder.Remove(ctx, recordName(jobs[i].Job.ID()))
	})
	if failure := s.catalog.forget(those(jobs, done)); failure != nil {
		err = failure
	}
	if err != nil && ctx.Err() == nil {
		r.began, r.spurned[dir] = time.Now(), true
		s.log.Warn("cannot delete old records, and will try again", "error", err)
	}
	return true
}
