package apiserver

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	jobsPerPage = 1000
	// jobsSearched is the most jobs that are examined to fill one page of a filtered list.
	jobsSearched = 5000
	recentJobs   = 20

	newestJob = model.JobID(math.MaxUint64)
)

func (s jobsService) ListJobs(ctx context.Context, req *api.ListJobsRequest) (*api.ListJobsResponse, error) {
	from, size := newestJob, int(min(cmp.Or(req.PageSize, jobsPerPage), jobsPerPage))
	if req.PageToken != "" {
		var err error
		if from, err = model.ParseJobID(req.PageToken); err != nil || !from.HasEpoch() {
			return nil, invalid(errors.New("the page token is not a whole job id, as ListJobs gives"))
		}
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}

	// Fetch one job more than we examine, to learn where the next page starts.
	view, searched := s.FSM.View(), size
	var jobs []job
	var err error
	switch {
	case req.User != "" || len(req.States) > 0 || req.Name != "" || req.Search != "" || req.SinceMs != 0 || req.UntilMs != 0:
		searched = jobsSearched
		fallthrough
	case req.All:
		jobs, err = s.allJobs(view, from, searched+1)
	default:
		jobs = s.currentJobs(view, callerIn(ctx).Name, from, searched+1)
	}
	if err != nil {
		return nil, err
	}

	res := new(api.ListJobsResponse)
	for i, j := range jobs {
		if i == searched || len(res.Jobs) == size {
			res.NextPageToken = j.ID().String()
			break
		} else if matches(j, req) {
			res.Jobs = append(res.Jobs, j.describe())
		}
	}
	return res, nil
}

func matches(j job, filter *api.ListJobsRequest) bool {
	return (filter.User == "" || j.User == filter.User) &&
		(len(filter.States) == 0 || slices.Contains(filter.States, j.State)) &&
		(filter.Name == "" || strings.Contains(strings.ToLower(j.name), strings.ToLower(filter.Name))) &&
		(filter.Search == "" || api.SearchFinds(filter.Search, j.ID().String(), j.name)) &&
		j.SubmittedMs >= filter.SinceMs && (filter.UntilMs == 0 || j.SubmittedMs < filter.UntilMs)
}

// allJobs returns the newest n jobs at or below an id, from wherever they are.
func (s *Server) allJobs(view *fsm.View, from model.JobID, n int) ([]job, error) {
	if err := s.checkCatalog(view); err != nil {
		return nil, err
	}
	stored, err := s.History.Jobs(from, n)
	if err != nil {
		return nil, s.badCatalog(err)
	}

	jobs := firstLive(view, view.Jobs(from), n)
	var cached int
	for retired := range view.RetiredJobs(from) {
		if cached++; cached > n {
			break
		}
		jobs = append(jobs, pastJob(view, retired, inCache))
	}
	for _, summary := range stored {
		jobs = append(jobs, pastJob(view, summary, inHistory))
	}
	return newestFirst(jobs, n), nil
}

// currentJobs returns the default list: every unfinished job, and the user's most recent
// finished ones. from and n are as in allJobs.
func (s *Server) currentJobs(view *fsm.View, user string, from model.JobID, n int) []job {
	jobs := firstLive(view, view.FinishedJobs(user), recentJobs)
	if len(jobs) < recentJobs {
		// The finished jobs are an extra, so an error from the history must not hide the unfinished
		// ones.
		latest, _ := s.allJobs(view, newestJob, jobsPerPage)
		latest = slices.DeleteFunc(latest, func(j job) bool { return j.source == inMemory || j.User != user })
		jobs = append(jobs, latest[:min(len(latest), recentJobs-len(jobs))]...)
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool { return j.ID() > from })
	return newestFirst(append(jobs, firstLive(view, view.UnfinishedJobs(from), n)...), n)
}

func firstLive(view *fsm.View, all iter.Seq2[model.JobID, fsm.Job], n int) (jobs []job) {
	for _, j := range all {
		if jobs = append(jobs, liveJob(view, j)); len(jobs) == n {
			break
		}
	}
	return jobs
}

// newestFirst returns the newest n jobs. Of two entries for one job, it keeps the earlier.
func newestFirst(jobs []job, n int) []job {
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(b.Id, a.Id) })
	jobs = slices.CompactFunc(jobs, func(a, b job) bool { return a.Id == b.Id })
	return jobs[:min(len(jobs), n)]
}
