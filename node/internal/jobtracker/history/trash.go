package history

import (
	"context"
	"slices"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// trashRetry is how long to wait before trying a folder again after a delete has failed in it.
const trashRetry = 30 * time.Second

// A trashPass is the state of one pass over the trash, which holds the pruned jobs whose
// records have yet to be deleted.
type trashPass struct {
	began time.Time
	// failedDirs holds the folders in which a delete has failed during this pass. All jobs up to
	// skipThrough are in those folders, so the next batch starts after it.
	failedDirs  map[string]bool
	skipThrough model.JobID
}

// discard takes pruned jobs out of the catalog, and puts in the trash those whose records
// are ours to delete. A cluster restored from a backup lists records in history.dir that its
// original wrote, and may still need.
//
// Ownership is decided here, by the view that pruned the jobs. By the time that the trash is
// emptied the jobtracker may have restarted, and be replaying entries from before the restore.
func (s *Store) discard(view *fsm.View, jobs []*model.JobSummary) error {
	if err := s.catalog.discard(jobs, view.Wrote); err != nil {
		return err
	}
	foreign := slices.DeleteFunc(slices.Clone(jobs), func(job *model.JobSummary) bool { return view.Wrote(job.Job.Archive) })
	if len(foreign) > 0 {
		s.log.Info("left pruned records in history.dir, since another cluster wrote them", "records", len(foreign), "first", s.recordURL(foreign[0].Job))
	}
	return nil
}

// emptyTrash deletes the records of some pruned jobs, and reports whether it found any.
// Every jobtracker deletes those in history.dir too, so that no change of leader
// leaves one behind.
func (s *Store) emptyTrash(ctx context.Context, pass *trashPass) bool {
	if time.Since(pass.began) > trashRetry {
		*pass = trashPass{began: time.Now(), failedDirs: map[string]bool{}}
	}
	var jobs []*model.JobSummary
	var err error
	for job := range s.catalog.each(trashAfter(pass.skipThrough), &err) {
		switch dir := job.Job.Archive.Dir; {
		case len(jobs) == 0 && pass.failedDirs[dir]:
			pass.skipThrough = job.Job.ID()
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
		ctx, cancel := withTransferTimeout(ctx, 0)
		defer cancel()
		return folder.Remove(ctx, archivedName(jobs[i].Job))
	})
	if failure := s.catalog.forget(selected(jobs, done)); failure != nil {
		err = failure
	}
	if err != nil && ctx.Err() == nil {
		pass.began, pass.failedDirs[dir] = time.Now(), true
		s.log.Warn("cannot delete old records, and will try again", "error", err)
	}
	return true
}
