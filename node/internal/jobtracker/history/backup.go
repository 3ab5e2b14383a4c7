package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/backup"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// A backup's history is restored through one jobtracker. It saves ("stages") the uploaded file,
// and imports the jobs from it once the log has restored the backup's state. The other
// jobtrackers then fetch the jobs from it, as they do after being down.

const stagedSuffix = ".restoring"

// Export writes to a backup the jobs that marks counts as stored. It skips a job whose record
// is pruned meanwhile, which it learns from the current view. It returns how many jobs it
// wrote, and how many of those have no intact record on any jobtracker.
func (s *Store) Export(ctx context.Context, to *backup.Writer, marks fsm.Watermarks, current func() *fsm.View) (jobs, lost uint64, err error) {
	for after := marks.Pruned; ; {
		page, err := s.catalog.first(afterSeq(after), batchJobs, func(job *model.Job) bool { return job.Archive.Seq <= marks.Stored })
		if len(page) == 0 || err != nil {
			return jobs, lost, err
		}
		for _, job := range page {
			after = job.Job.Archive.Seq
			verified, err := s.openVerified(ctx, job.Job)
			switch {
			case err != nil && after <= current().History().Pruned:
				continue
			case errors.Is(err, errLost):
				lost++
			case err != nil:
				return jobs, lost, fmt.Errorf("cannot back up %w", err)
			}
			jobs++
			if err = to.Job(job, verified); verified != nil {
				verified.Close()
			}
			if err != nil {
				return jobs, lost, err
			}
		}
	}
}

// openVerified opens our copy of a record, after verifying it and repairing it if need be. It
// returns nil for a record in history.dir, which backups do not include.
func (s *Store) openVerified(ctx context.Context, job *model.Job) (io.ReadCloser, error) {
	if job.Archive.Dir != "" {
		return nil, nil
	}
	name := recordName(job.ID())
	if err := record.Verify(file{ctx, s.own, name}, job.Archive.Bytes); err != nil {
		if _, err := s.repair(ctx, job, err); err != nil {
			return nil, err
		}
	}
	return s.own.Read(ctx, name, 0, int64(job.Archive.Bytes))
}

// Stage saves the backup that fill writes, under a token of letters and digits that identifies
// the restore. Only one call may run at a time.
func (s *Store) Stage(token string, fill func(io.Writer) error) error {
	// Write in a folder of our own, emptied first, so that files left by a crash do not pile up.
	partial := filepath.Join(s.dir, "partial")
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(s.stagedPath(token), renameio.WithTempDir(partial))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the next Stage tries again
	if err := fill(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// OpenStaged reads a staged backup, until done is called.
func (s *Store) OpenStaged(token string) (r *backup.Reader, done func() error, err error) {
	file, err := os.Open(s.stagedPath(token))
	if err != nil {
		return nil, nil, err
	}
	if r, err = backup.NewReader(file); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return r, file.Close, nil
}

// Importing reports whether a backup is staged, so that the catalog may be about to gain its
// jobs. Meanwhile a peer must not be shown the catalog, or it would conclude that those jobs
// are lost.
func (s *Store) Importing() bool { return len(s.stagedTokens()) > 0 }

func (s *Store) stagedPath(token string) string { return filepath.Join(s.dir, token+stagedSuffix) }

func (s *Store) stagedTokens() []string {
	names, _ := fs.Glob(os.DirFS(s.dir), "*"+stagedSuffix) // the pattern is good
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, stagedSuffix)
	}
	return names
}

// resolveStaged imports a staged backup whose state has been restored, or deletes one that can
// no longer be restored because the cluster has jobs. It reports whether it did either.
func (s *Store) resolveStaged(ctx context.Context, view *fsm.View) (bool, error) {
	for _, token := range s.stagedTokens() {
		if token == view.RestoreToken() {
			if err := s.importStaged(ctx, token); err != nil {
				return false, fmt.Errorf("cannot import the history from %s: %w", s.stagedPath(token), err)
			}
		} else if !view.HasJobs() {
			continue
		}
		return true, os.Remove(s.stagedPath(token))
	}
	return false, nil
}

// importStaged copies a staged backup's jobs into the store. After a crash it resumes where it
// stopped.
func (s *Store) importStaged(ctx context.Context, token string) error {
	r, done, err := s.OpenStaged(token)
	if err != nil {
		return err
	}
	defer done() //nolint:errcheck // it was only read
	totals, err := s.catalog.totals()
	if err != nil || totals.Through >= r.Through {
		return err
	}

	var batch []*model.JobSummary
	for job, copyRecord := range r.Jobs {
		archive := job.Job.Archive
		if archive.Seq <= totals.Through {
			continue
		}
		if archive.Dir == "" {
			if _, err := s.own.Write(ctx, recordName(job.Job.ID()), copyRecord); err != nil {
				return err
			}
		}
		if batch = append(batch, job); len(batch) == batchJobs {
			if err := s.catalog.add(batch, archive.Seq); err != nil {
				return err
			}
			batch = nil
		}
	}
	if err := r.Verify(); err != nil {
		return err
	}
	return s.catalog.add(batch, r.Through)
}
