package apiserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/outputstore"
	"github.com/drover/drover/node/storage"
)

const (
	// prepareTimeout bounds the making of the cluster's folder in output.dir, and expireTimeout one sweep of it.
	prepareTimeout, expireTimeout = 10 * time.Second, time.Hour
	// Old output is looked for sweepsPerRetain times in each output.retain.
	sweepsPerRetain = 50
	// Trackers wait while the cluster's folder is missing, so it is checked more often than that.
	checkFolderEvery = 5 * time.Second
)

// outputDirOf returns the folder for the output of new jobs, or "" if trackers are to keep it.
func outputDirOf(view *fsm.View) string {
	return outputstore.Dir(view.Settings().OutputDir, view.HistoryWriter())
}

// checkOutputDir refuses a value for output.dir that would keep every new job from ending. It lets one pass whose
// store is only down.
func (s *Server) checkOutputDir(ctx context.Context, setting string) error {
	view := s.FSM.View()
	if view.Format() < 2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	err := s.outputs.Prepare(ctx, outputstore.Dir(setting, view.HistoryWriter()))
	if err == nil || ctx.Err() != nil || errors.As(err, new(*storage.UnavailableError)) {
		return nil
	}
	return invalid(fmt.Errorf("output.dir was not changed, since jobtracker %s cannot use it: %s", s.Name, errorText(err)))
}

// TendOutputDir runs until ctx ends. While this jobtracker leads, it makes the cluster's folder in
// output.dir, and deletes from there what is past output.retain.
func (s *Server) TendOutputDir(ctx context.Context) {
	var tended string
	var checked, next time.Time
	for wait.For(ctx, time.Second) {
		view := s.FSM.View()
		dir := outputDirOf(view)
		if dir == "" || s.Cluster.Leader().Name != s.Name {
			s.outputFault.Store(nil)
			tended = ""
			continue
		}
		retain := view.Settings().OutputRetain
		sweep := dir != tended || time.Now().After(next) || time.Until(next) > retain/sweepsPerRetain
		if !sweep && time.Since(checked) < checkFolderEvery {
			continue
		}
		preparing, cancel := context.WithTimeout(ctx, prepareTimeout)
		err := s.outputs.Prepare(preparing, dir)
		cancel()
		if checked = time.Now(); err == nil && sweep {
			err = s.expireOutput(ctx, dir, retain)
		}
		if err != nil {
			s.outputFault.Store(&err)
			continue
		}
		if s.outputFault.Store(nil); sweep {
			tended, next = dir, time.Now().Add(retain/sweepsPerRetain)
		}
	}
}

func (s *Server) expireOutput(ctx context.Context, dir string, retain time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, expireTimeout)
	defer cancel()
	before := time.Now().Add(-retain)
	if err := s.Leader.Verify(ctx); err != nil {
		return err
	}
	wanted, newest, err := s.jobsWithOutputAfter(before)
	if err != nil {
		return err
	}
	return s.outputs.Expire(ctx, dir, before, func(id model.JobID) bool { return wanted[id] || id > newest })
}

// jobsWithOutputAfter returns the jobs that had not ended by a time, and those from which they inherit.
// Any job above newest has been submitted since.
func (s *Server) jobsWithOutputAfter(t time.Time) (wanted map[model.JobID]bool, newest model.JobID, err error) {
	wanted, view := map[model.JobID]bool{}, s.FSM.View()
	for from := newestJob; ; {
		page, err := s.allJobs(view, from, jobsSearched)
		if err != nil || len(page) == 0 {
			return wanted, newest, err
		}
		for _, j := range page {
			if newest, from = max(newest, j.ID()), j.ID()-1; j.OutputDir != "" && (!j.State.Finished() || j.EndedMs > t.UnixMilli()) {
				wanted[j.ID()] = true
				for _, ancestor := range j.Ancestors {
					wanted[model.JobID(ancestor)] = true
				}
			}
		}
	}
}
