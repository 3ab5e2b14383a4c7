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

// A backup's history comes back by way of one jobtracker. That stages the file, and
// takes the jobs from it only when the log has restored the backup's state. The
// others then fetch them, as they would after any absence.

const stagedSuffix = ".restoring"

// Export adds to a backup the jobs that are stored as of a view, but for those that a
// later view has pruned. It returns how many it added, and how many of those have no
// sound record on any jobtracker.
func (s *Store) Export(ctx context.Context, to *backup.Writer, marks fsm.Watermarks, later func() *fsm.View) (jobs, lost uint64, err error) {
	for after := marks.Pruned; ; {
		page, err := s.catalog.first(placesAfter(after), batchJobs, func(job *model.Job) bool { return job.Archive.Seq <= marks.Stored })
		if len(page) == 0 || err != nil {
			return jobs, lost, err
		}
		for _, job := range page {
			after = job.Job.Archive.Seq
			sound, err := s.openSound(ctx, job.Job)
			switch {
			case err != nil && after <= later().History().Pruned:
				continue
			case errors.Is(err, errLost):
				lost++
			case err != nil:
				return jobs, lost, fmt.Errorf("cannot back up %w", err)
			}
			jobs++
			if err = to.Job(job, sound); sound != nil {
				sound.Close()
			}
			if err != nil {
				return jobs, lost, err
			}
		}
	}
}

// openSound returns our copy of a record, once that has been checked. It returns nil
// for one in history.dir.
func (s *Store) openSound(ctx context.Context, job *model.Job) (io.ReadCloser, error) {
	if job.Archive.Dir != "" {
		return nil, nil
	}
	name := recordName(job.ID())
	if err := record.Verify(file{ctx, s.own, name}, job.Archive.Bytes); err != nil {
		if _, err := s.mend(ctx, job, err); err != nil {
			return nil, err
		}
	}
	return s.own.Read(ctx, name, 0, int64(job.Archive.Bytes))
}

// Stage keeps the backup that fill writes, for the restore with
// a token of letters and digits. Only one call may run at a time.
func (s *Store) Stage(token string, fill func(io.Writer) error) error {
	// One that a crash left half written would never be deleted.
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

// Importing reports whether the catalog may be about to gain a backup's jobs. It must
// not be shown to a peer meanwhile, who would conclude that nobody has them.
func (s *Store) Importing() bool { return len(s.stagedTokens()) > 0 }

func (s *Store) stagedPath(token string) string { return filepath.Join(s.dir, token+stagedSuffix) }

func (s *Store) stagedTokens() []string {
	names, _ := fs.Glob(os.DirFS(s.dir), "*"+stagedSuffix) // the pattern is good
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, stagedSuffix)
	}
	return names
}

// settleStaged imports a staged backup that has been restored, or deletes one that
// never can be. It reports whether it did either.
func (s *Store) settleStaged(ctx context.Context, view *fsm.View) (bool, error) {
	for _, token := range s.stagedTokens() {
		if token == view.RestoreToken() {
			if err := s.importStaged(ctx, token); err != nil {
				return false, fmt.Errorf("cannot take the history from %s: %w", s.stagedPath(token), err)
			}
		} else if !view.HasJobs() {
			continue
		}
		return true, os.Remove(s.stagedPath(token))
	}
	return false, nil
}

// importStaged goes on from wherever a crash left it.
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
		place := job.Job.Archive
		if place.Seq <= totals.Through {
			continue
		}
		if place.Dir == "" {
			if _, err := s.own.Write(ctx, recordName(job.Job.ID()), copyRecord); err != nil {
				return err
			}
		}
		if batch = append(batch, job); len(batch) == batchJobs {
			if err := s.catalog.add(batch, place.Seq); err != nil {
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
