package history

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
	"github.com/drover/drover/node/storage"
)

// inheritancePatience is how long a retry's record waits for an earlier job's that cannot be read, as in a
// former history.dir. All later records may be waiting behind it.
const inheritancePatience = 10 * time.Minute

// typicalTaskBytes sizes the timeout for copying inherited tasks.
const typicalTaskBytes = 512

// errNoInheritance means that a retry's record must do without the tasks that it inherited.
var errNoInheritance = errors.New("its inherited tasks cannot be kept")

// writeRetry writes the record of a retry, with the tasks that it inherited.
func (s *Store) writeRetry(ctx context.Context, folder *storage.Folder, name string, view *fsm.View, job fsm.Job) (int64, error) {
	bytes := job.Bytes() + uint64(job.Counts.Succeeded)*typicalTaskBytes
	inheritance := s.Inheritance(view, job.ID(), job.Spec)
	if folder == s.own {
		// Records are added in order, so the catalog has all that it will get of the earlier jobs.
		inheritance.complete = 0
		if size, err := s.copyIfStored(ctx, view, job, bytes); !errors.Is(err, errLost) {
			return int64(size), err
		}
	}

	ctx, cancel := withTransferTimeout(ctx, bytes)
	defer cancel()
	size, err := folder.Write(ctx, name, func(w io.Writer) error {
		return record.Write(w, view, job, func(index uint32) (*model.Task, error) { return inheritance.Task(ctx, index) })
	})
	_, unreadable := errors.AsType[*SourceError](err)
	if unreadable && !isFinal(err) && (errors.Is(err, ErrBehind) || s.waited(job.ID(), view.Now()) <= inheritancePatience) {
		return 0, err
	}
	s.mu.Lock()
	delete(s.waitingSince, job.ID())
	s.mu.Unlock()
	if unreadable || errors.Is(err, record.ErrTooLarge) {
		s.log.Warn("left the inherited tasks out of a retry's record; they last as long as the earlier job's", "job", job.ID().String(), "error", err)
		return 0, errNoInheritance
	}
	return size, err
}

// waited returns for how long a retry's inherited tasks have been unreadable. now is cluster time.
func (s *Store) waited(retry model.JobID, now time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.waitingSince[retry]; !ok {
		s.waitingSince[retry] = now
	}
	return now - s.waitingSince[retry]
}

// copyIfStored takes a retry's record from a peer if a majority has stored it, since from then on the
// earlier jobs may have been pruned. It returns errLost if there is no copy to take. bytes is about the
// record's size.
func (s *Store) copyIfStored(ctx context.Context, view *fsm.View, job fsm.Job, bytes uint64) (uint64, error) {
	if job.Archive.Seq > view.History().Stored {
		return 0, errLost
	} else if !s.cluster.Known() {
		return 0, errMembersUnknown
	}
	sized := proto.CloneOf(job.Job)
	sized.Archive.Bytes = bytes
	return s.copyFromAny(ctx, s.cluster.Peers(), sized)
}

// NewestRetry returns the newest job in the catalog that has an ancestor and an id above after, or nil.
func (s *Store) NewestRetry(ancestor, after model.JobID) (*model.JobSummary, error) {
	return s.catalog.newestRetry(ancestor, after)
}
