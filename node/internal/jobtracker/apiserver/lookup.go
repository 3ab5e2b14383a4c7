package apiserver

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// maxHold is the longest that a long poll waits. It is less than the time after which a client
// suspects that its jobtracker is frozen (see package route).
const maxHold = 1500 * time.Millisecond

// watchJob reads a job linearizably. If holdMS is not zero it is a long poll: it waits up to
// that long for the job to end, or for ready to return true. ready is called only with jobs
// that are in memory.
func (s *Server) watchJob(ctx context.Context, name string, holdMS uint32, ready func(job) bool) (job, error) {
	id, err := model.ParseJobID(name)
	if err != nil {
		return job{}, invalid(err)
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return job{}, err
	}
	hold, cancel := context.WithTimeout(ctx, holdOf(holdMS))
	defer cancel()
	for {
		view, changed := s.FSM.Watch(id)
		j, err := s.findJob(view, id)
		if err != nil || j.State.Finished() || hold.Err() != nil || ready(j) {
			return j, err
		}
		id = j.ID()
		select {
		case <-changed:
		case <-hold.Done():
		}
	}
}

func holdOf(ms uint32) time.Duration { return min(time.Duration(ms)*time.Millisecond, maxHold) }

// watchWholeJob is watchJob for a call that needs the job's spec, tasks or notices.
func (s *Server) watchWholeJob(ctx context.Context, name string, holdMS uint32, ready func(job) bool) (job, error) {
	j, err := s.watchJob(ctx, name, holdMS, ready)
	if err != nil {
		return j, err
	}
	return s.openRecord(ctx, j)
}

// findJob looks in memory, the retired cache and the history.
func (s *Server) findJob(view *fsm.View, id model.JobID) (job, error) {
	var newest job
	if live, ok := view.Job(id); ok {
		newest = liveJob(view, live)
	}
	if retired := view.Retired(id); retired != nil && retired.Job.Id > newest.GetId() {
		newest = pastJob(view, retired, inCache)
	}
	if newest.Job != nil && id.HasEpoch() {
		return newest, nil
	}

	stored, err := s.storedJob(view, id)
	switch {
	case stored != nil && stored.Job.Id > newest.GetId() && stored.Job.Archive.Seq <= view.History().Archived:
		return pastJob(view, stored, inHistory), nil
	case newest.Job != nil:
		return newest, nil
	case err != nil:
		return job{}, err
	default:
		return job{}, connect.Errorf(connect.CodeNotFound,
			"there is no job %s, or it was retired and the history does not keep it; `drover job list --all` shows the jobs", id)
	}
}

// storedJob returns a job's entry in the history's catalog, or nil if it has none. While the
// catalog is still catching up, a missing entry is an error instead.
func (s *Server) storedJob(view *fsm.View, id model.JobID) (*model.JobSummary, error) {
	behind := s.checkCatalog(view)
	stored, err := s.History.Job(id)
	switch {
	case err != nil:
		return nil, s.badCatalog(err)
	case stored == nil:
		return nil, behind
	case stored.Job.Archive.Seq <= view.History().Pruned:
		return nil, nil
	default:
		return stored, nil
	}
}

// checkCatalog fails unless our catalog has every job that may have left the view's memory. A
// leader that has been down may still be fetching them.
func (s *Server) checkCatalog(view *fsm.View) error {
	totals, err := s.History.Totals()
	if err != nil {
		return s.badCatalog(err)
	}
	if missing := view.History().Stored; totals.Through < missing {
		return connect.Errorf(connect.CodeUnavailable, "jobtracker %s is still fetching %d jobs of the history; see `drover cluster status`",
			s.Name, missing-totals.Through)
	}
	return nil
}

func (s *Server) badCatalog(err error) error {
	return connect.Errorf(connect.CodeDataLoss, "jobtracker %s cannot read its history: %v; make another jobtracker the leader with `drover cluster transfer`, and try again", s.Name, err)
}

// openRecord gives a job that has left memory its spec, tasks and notices.
func (s *Server) openRecord(ctx context.Context, j job) (job, error) {
	if j.source == inMemory {
		return j, nil
	}
	const gone = "%s was retired, and only its status is left: %s"
	if j.Archive == nil {
		return j, connect.Errorf(connect.CodeNotFound, gone, j.ID(), "history.active was false, so it has no record")
	}
	stored, err := s.storedJob(j.view, j.ID())
	if err != nil {
		return j, err
	} else if stored == nil {
		return j, connect.Errorf(connect.CodeNotFound, gone, j.ID(), "its record was past history.retain or history.max-bytes")
	}

	reader, err := s.History.Record(ctx, stored.Job)
	if err != nil {
		return j, j.recordError(err)
	}
	j.spec, j.record = reader.Spec, reader
	return j, nil
}
