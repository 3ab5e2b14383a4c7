package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// Unless history.dir is set, each jobtracker has its own copy of every record. It fetches one
// from a peer when it was down while the job was retired, or when its own is missing or
// damaged.

// errLost means that every peer has answered, and none has an intact copy.
var errLost = errors.New("no other jobtracker has an intact copy; a backup may have one")

// A Record reads one job's record. If our copy is damaged, it fetches a peer's and carries on.
type Record struct {
	*record.Reader
	repair func(cause error) (*record.Reader, error)
}

// Record opens the record of a job in the catalog. It can be read until ctx ends.
func (s *Store) Record(ctx context.Context, job *model.Job) (*Record, error) {
	r := &Record{repair: func(cause error) (*record.Reader, error) { return s.repair(ctx, job, cause) }}
	var err error
	if r.Reader, err = s.open(ctx, job); err != nil {
		r.Reader, err = r.repair(err)
	}
	return r, err
}

// Task returns the task at an index below the job's number of tasks.
func (r *Record) Task(index uint32) (*model.Task, error) {
	return readOrRepair(r, (*record.Reader).Task, index)
}

// Item returns a task's item: the text that replaced {} in its command.
func (r *Record) Item(index uint32) ([]byte, error) {
	return readOrRepair(r, (*record.Reader).Item, index)
}

func readOrRepair[T any](r *Record, read func(*record.Reader, uint32) (T, error), index uint32) (T, error) {
	value, err := read(r.Reader, index)
	if err == nil || errors.Is(err, record.ErrReduced) {
		return value, err
	}
	repaired, err := r.repair(err)
	if err != nil {
		return value, err
	}
	r.Reader = repaired
	return read(repaired, index)
}

func (s *Store) open(ctx context.Context, job *model.Job) (*record.Reader, error) {
	folder, err := s.folder(job.Archive.Dir)
	if err != nil {
		return nil, err
	}
	return record.Open(file{ctx, folder, archivedName(job)}, job.Archive.Bytes)
}

// repair replaces our copy of a record with a peer's, if cause says that it is missing or
// damaged. A record in history.dir has no other copy. The error names the file.
func (s *Store) repair(ctx context.Context, job *model.Job, cause error) (*record.Reader, error) {
	switch missing := errors.Is(cause, fs.ErrNotExist); {
	case job.Archive.Dir != "" && missing:
		return nil, fmt.Errorf("%s is missing; every jobtracker must see the same history.dir, and a cluster restored from a backup loses the records that its original deletes", s.recordURL(job))
	case job.Archive.Dir != "", !missing && !errors.Is(cause, record.ErrDamaged):
		return nil, fmt.Errorf("%s: %w", s.recordURL(job), cause)
	case missing:
		cause = errors.New("it is missing")
	}

	size, err := s.copyFromAny(ctx, s.cluster.Peers(), job)
	if err == nil && size != job.Archive.Bytes {
		job.Archive.Bytes, err = size, s.catalog.resize(job.ID(), size)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w, and %w", s.recordURL(job), cause, err)
	}
	s.log.Warn("replaced a record with another jobtracker's copy", "file", s.recordURL(job), "error", cause)
	return s.open(ctx, job)
}

// copyFromAny stores the first intact copy that a peer has. It returns the size, which
// may differ between releases.
func (s *Store) copyFromAny(ctx context.Context, peers []Peer, job *model.Job) (size uint64, err error) {
	var failures error
	for _, peer := range peers {
		size, err := s.copyFrom(ctx, peer, job)
		if err == nil {
			return size, nil
		} else if !errors.Is(err, record.ErrDamaged) && connect.CodeOf(err) != connect.CodeDataLoss {
			failures = errors.Join(failures, fmt.Errorf("cannot copy the record of %s from %s: %w", job.ID(), peer.Name, err))
		}
	}
	if failures != nil {
		return 0, failures
	}
	return 0, errLost
}

// copyFrom downloads a record from a peer. It verifies the whole record before it stores it, so
// that damage does not spread.
func (s *Store) copyFrom(ctx context.Context, peer Peer, job *model.Job) (size uint64, err error) {
	ctx, cancel := withTransferTimeout(ctx, job.Archive.Bytes)
	defer cancel()
	download, err := os.CreateTemp(s.dir, "download")
	if err != nil {
		return 0, err
	}
	defer download.Close()
	if err := os.Remove(download.Name()); err != nil {
		return 0, err
	}

	for more := true; more; {
		piece, err := peer.ReadRecord(ctx, &api.ReadRecordRequest{Job: job.Id, Offset: size})
		if err != nil {
			return 0, err
		}
		if _, err := download.Write(piece.Data); err != nil {
			return 0, err
		}
		size, more = size+uint64(len(piece.Data)), len(piece.Data) > 0
	}
	if err := record.Verify(download, size); err != nil {
		return 0, err
	}
	_, err = s.own.Write(ctx, recordName(job.ID()), func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(download, 0, int64(size)))
		return err
	})
	return size, err
}
