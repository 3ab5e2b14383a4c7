package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/periodic"
)

const (
	followInterval = 100 * time.Millisecond
	retryInterval  = time.Second
	// batchJobs is how many jobs one transaction of the catalog deals with.
	batchJobs = 1000
)

var errMembersUnknown = errors.New("this jobtracker has yet to learn who the others are")

// A Peer is another jobtracker.
type Peer struct {
	cluster.Member
	api.ReplicaClient
}

// A Cluster tells a store about the other jobtrackers.
type Cluster struct {
	Peers func() []Peer
	// Known reports whether Peers can be believed. A new jobtracker has applied its first snapshot a
	// moment before Raft tells it the members, and must not conclude that it is alone.
	Known func() bool
}

// Follow keeps the store in step with a replica until ctx ends.
func (s *Store) Follow(ctx context.Context, view func() *fsm.View) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.fillGaps(ctx, view) })
	// The trash has its own goroutine, so that an unreachable former history.dir does not delay
	// new records.
	background.Go(func() {
		pass := new(trashPass)
		periodic.Repeat(ctx, func() periodic.Delay {
			if s.emptyTrash(ctx, pass) {
				return periodic.Delay{}
			}
			return periodic.Delay{For: retryInterval}
		})
	})
	periodic.Repeat(ctx, func() periodic.Delay {
		latest := view()
		more, err := s.catchUp(ctx, latest)
		if ctx.Err() == nil {
			s.setFault(err)
		}
		switch {
		case err != nil:
			return periodic.Delay{For: retryInterval}
		case more:
			return periodic.Delay{}
		default:
			return periodic.Delay{For: followInterval, Until: latest.Outdated()}
		}
	})
}

func (s *Store) setFault(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.fault == nil {
		s.log.Warn("cannot keep up with the history, and will keep trying", "error", err)
	} else if err == nil && s.fault != nil {
		s.log.Info("keeping up with the history again")
	}
	s.fault = err
}

// catchUp does one batch of the work that brings the store up to date with a view. It reports
// whether there was any to do.
func (s *Store) catchUp(ctx context.Context, view *fsm.View) (bool, error) {
	if settled, err := s.resolveStaged(ctx, view); settled || err != nil {
		return settled, err
	}
	marks := view.History()
	// Deleting comes first, since it may be what makes room.
	pruned, err := s.catalog.first(afterSeq(0), batchJobs, func(job *model.Job) bool { return job.Archive.Seq <= marks.Pruned })
	if err != nil {
		return false, err
	} else if len(pruned) > 0 {
		return true, s.discard(view, pruned)
	}

	totals, err := s.catalog.totals()
	if err != nil || totals.Through >= marks.Archived {
		return false, err
	}
	have, inMemory := max(totals.Through, marks.Pruned), marks.Archived+1
	var jobs []fsm.Job
	for job := range view.Archived(have) {
		if inMemory = min(inMemory, job.Archive.Seq); len(jobs) == batchJobs || job.Archive.Seq != have+uint64(len(jobs))+1 {
			break
		}
		jobs = append(jobs, job)
	}
	if len(jobs) > 0 || have == marks.Archived {
		return true, s.addFromReplica(ctx, view, jobs, have+uint64(len(jobs)))
	}
	return true, s.fetch(ctx, have, inMemory-1)
}

// addFromReplica adds jobs that our own replica still has in memory, and writes their local
// records.
func (s *Store) addFromReplica(ctx context.Context, view *fsm.View, jobs []fsm.Job, through uint64) error {
	own := slices.DeleteFunc(slices.Clone(jobs), func(job fsm.Job) bool { return job.Archive.Dir != "" })
	_, sizes, err := s.WriteRecords(ctx, "", view, own)
	if err != nil {
		return err
	}
	summaries := make([]*model.JobSummary, len(jobs))
	for i, job := range jobs {
		if summaries[i] = proto.CloneOf(job.Summary()); job.Archive.Dir == "" {
			summaries[i].Job.Archive.Bytes, sizes = sizes[0], sizes[1:]
		}
	}
	return s.catalog.add(summaries, through)
}

// fetch copies the jobs after the sequence number have from a peer. The jobs up to gapEnd have left
// memory, so if no peer has them either, the catalog skips them.
func (s *Store) fetch(ctx context.Context, have, gapEnd uint64) error {
	lostThrough, err := s.fetchFromPeers(ctx, have, gapEnd, batchJobs)
	if err != nil || lostThrough == 0 {
		return err
	}
	s.log.Error("no jobtracker has the records of some retired jobs; going on without them", "jobs", lostThrough-have)
	return s.catalog.add(nil, lostThrough)
}

// fetchFromPeers copies up to limit jobs after have, and returns 0. If every peer answers that it lacks the first
// of them, it returns up to where they all lack them, which is at most gapEnd.
func (s *Store) fetchFromPeers(ctx context.Context, have, gapEnd, limit uint64) (lostThrough uint64, err error) {
	if !s.cluster.Known() {
		return 0, errMembersUnknown
	}
	peers := s.cluster.Peers()
	var failures error
	for _, peer := range peers {
		next, err := s.fetchFrom(ctx, peer, peers, have, limit)
		switch {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", peer.Name, err))
		case next == have+1:
			return 0, nil
		case next != 0:
			gapEnd = min(gapEnd, next-1)
		}
	}
	if failures != nil {
		return 0, fmt.Errorf("cannot fetch the records of retired jobs: %w", failures)
	}
	return gapEnd, nil
}

// fetchFrom returns the first sequence number after have that is in a peer's catalog, or 0. If that
// is have+1, it has copied one page of the catalog, up to any gap. Each record may come from any of
// the peers.
func (s *Store) fetchFrom(ctx context.Context, peer Peer, peers []Peer, have, limit uint64) (next uint64, err error) {
	listing, cancel := withTransferTimeout(ctx, 0)
	defer cancel()
	page, err := peer.ListCatalog(listing, &api.ListCatalogRequest{After: have, Limit: uint32(limit)})
	if err != nil || len(page.Jobs) == 0 {
		return 0, err
	}
	through := have
	for _, job := range page.Jobs {
		if job.Job.GetArchive().GetSeq() == through+1 {
			through++
		}
	}
	if next, page.Jobs = page.Jobs[0].Job.GetArchive().GetSeq(), page.Jobs[:through-have]; through == have {
		return next, nil
	}
	_, err = inParallel(ctx, len(page.Jobs), func(i int) (err error) {
		job := page.Jobs[i].Job
		if job.Archive.Dir != "" {
			return nil
		}
		if job.Archive.Bytes, err = s.copyFromAny(ctx, peers, job); errors.Is(err, errLost) {
			s.log.Error("no jobtracker has an intact record of a job; keeping only its status", "job", job.ID().String())
			return nil
		}
		return err
	})
	if err == nil {
		err = s.catalog.add(page.Jobs, through)
	}
	return next, err
}
