// Package history keeps finished jobs after they have left memory.
//
// Each job has a record: a file on every jobtracker's own disk or, with history.dir
// set, one file there that the leader writes. Either way every jobtracker keeps a
// catalog of the jobs, so that finding and listing them needs no remote store.
//
// The Raft log decides what enters and leaves the history, and gives each job a sequence number
// in it. A Store follows the log, on the leader and followers alike. It takes each job from its
// own replica, or from a peer if the job has already left memory, and deletes a job only once
// the log has pruned it. From a history.dir, which clusters may share, it deletes only what its
// own cluster wrote.
package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/foldercache"
	"github.com/drover/drover/node/storage"
)

// A Store is one jobtracker's history. It is safe for concurrent use.
type Store struct {
	dir     string
	catalog catalog
	own     *storage.Folder
	remote  foldercache.Cache
	cluster Cluster
	log     hclog.Logger

	mu    sync.Mutex
	fault error
	// waitingSince holds when each retry's record first had to wait for its inherited tasks.
	waitingSince map[model.JobID]time.Duration
}

// Open opens the store in dir, or makes one.
func Open(dir string, cluster Cluster, log hclog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// No other process writes here, so these are from a crash.
	unfinished, _ := fs.Glob(os.DirFS(dir), storage.TempPrefix+"*")
	for _, name := range unfinished {
		_ = os.Remove(filepath.Join(dir, name)) // or else storage does, a day later
	}
	catalogPath := filepath.Join(dir, "catalog.db")
	c, err := openCatalog(catalogPath)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; move %s aside, and this jobtracker will fetch the history from the others; if there are none, only a backup has the retired jobs", catalogPath, err, dir)
	}
	return &Store{
		dir: dir, catalog: c, own: storage.Local(dir), cluster: cluster, log: log,
		waitingSince: map[model.JobID]time.Duration{},
	}, nil
}

// Close closes the store, once Follow has returned.
func (s *Store) Close() error {
	return errors.Join(s.own.Close(), s.catalog.db.Close(), s.remote.Close())
}

// Totals sums up the catalog.
func (s *Store) Totals() (Totals, error) { return s.catalog.totals() }

// Fault returns why the store cannot follow the log at present, if it cannot.
func (s *Store) Fault() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

// Job finds a job by its id or, given a bare number, the newest that has it. It
// returns nil if there is none.
func (s *Store) Job(id model.JobID) (*model.JobSummary, error) { return s.catalog.lookUp(id) }

// Jobs returns up to limit jobs at or below an id, newest first.
func (s *Store) Jobs(from model.JobID, limit int) ([]*model.JobSummary, error) {
	return s.catalog.first(newestFrom(from), limit, always)
}

// OldestEndedSince returns the lowest id among the jobs that ended at or after a wall time, or the highest possible
// id if there are none.
func (s *Store) OldestEndedSince(ms int64) (oldest model.JobID, err error) {
	// Jobs enter the history as they end, but the clocks of successive leaders may differ.
	const clockSkew = 10 * time.Minute
	oldest = math.MaxUint64
	for job := range s.catalog.each(latestFirst, &err) {
		if job.Job.EndedMs >= ms {
			oldest = min(oldest, job.Job.ID())
		} else if job.Job.EndedMs < ms-clockSkew.Milliseconds() {
			break
		}
	}
	return oldest, err
}

// After returns up to limit jobs whose sequence numbers are above seq, in order.
func (s *Store) After(seq uint64, limit int) ([]*model.JobSummary, error) {
	return s.catalog.first(afterSeq(seq), limit, always)
}

// Oldest yields the jobs by sequence number. It sets *failure if an error ends it early.
func (s *Store) Oldest(failure *error) iter.Seq[*model.Job] {
	return func(yield func(*model.Job) bool) {
		for job := range s.catalog.each(afterSeq(0), failure) {
			if !yield(job.Job) {
				return
			}
		}
	}
}

// recordURL returns the URL of a job's record, for messages.
func (s *Store) recordURL(job *model.Job) string {
	folder, err := s.folder(job.Archive.Dir)
	if err != nil {
		return job.Archive.Dir
	}
	return folder.URL(archivedName(job))
}

// ReadOwn reads from a record on this jobtracker's disk. It returns less than
// limit only at the end.
func (s *Store) ReadOwn(ctx context.Context, job model.JobID, offset uint64, limit int64) ([]byte, error) {
	r, err := s.own.Read(ctx, recordName(job), int64(offset), limit)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// recordName returns the path of a job's record. A folder holds at most a thousand records.
func recordName(id model.JobID) string {
	return fmt.Sprintf("%s/%06d/%s.record", id.Epoch().Format("200601021504"), id.Number()/1000, id)
}

// nameIn returns the name of a record in the folder at a URL or, given none, on this
// jobtracker's disk. Clusters may share a history.dir and have jobs with equal ids, so there
// each writer has a subfolder. Records of format 1 have no writer.
func nameIn(url, writer string, id model.JobID) string {
	if url == "" {
		return recordName(id)
	}
	return path.Join(writer, recordName(id))
}

// archivedName is nameIn for a job whose Archive field is set.
func archivedName(job *model.Job) string {
	return nameIn(job.Archive.Dir, job.Archive.Writer, job.ID())
}

// stallTimeout is how long one small operation on a folder may take.
const stallTimeout = 10 * time.Second

// A file is an io.ReaderAt of a name in a folder.
type file struct {
	ctx    context.Context
	folder *storage.Folder
	name   string
}

func (f file) ReadAt(p []byte, offset int64) (int, error) {
	ctx, cancel := context.WithTimeout(f.ctx, stallTimeout)
	defer cancel()
	r, err := f.folder.Read(ctx, f.name, offset, int64(len(p)))
	if err != nil {
		return 0, err
	}
	defer r.Close()
	return io.ReadFull(r, p)
}
