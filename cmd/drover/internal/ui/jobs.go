package ui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const jobsPerPage = 50

// jobTabs are the values of the parameter "state". The first picks every job.
var jobTabs = []string{"", "running", "pending", "succeeded", "failed", "killed", "retired"}

// A jobSearch is the query of the list of jobs.
type jobSearch struct{ Text, User, State, Before string }

func (q jobSearch) url() string {
	return withQuery("/jobs", url.Values{"q": {q.Text}, "user": {q.User}, "state": {q.State}, "before": {q.Before}})
}

// matches reports whether a job has the user and the state that are searched for. It ignores
// the text.
func (q jobSearch) matches(job *api.Job) bool {
	return (q.User == "" || q.User == job.User) &&
		(q.State == "" || q.State == present.Lower(job.State) || q.State == "retired" && job.Source != "memory")
}

type jobsBody struct {
	jobSearch
	Tabs []tab
	Jobs []*api.Job
	// Filtered means that there may be jobs though none is listed.
	Filtered      bool
	Newest, Older string
}

func (s *Server) jobsPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	q := jobSearch{strings.TrimSpace(r.FormValue("q")), strings.TrimSpace(r.FormValue("user")), r.FormValue("state"), r.FormValue("before")}
	if !slices.Contains(jobTabs, q.State) {
		return nil, badRequest("%.40q is not a state; give one of %s", q.State, strings.Join(jobTabs[1:], ", "))
	}
	jobs, err := s.searchJobs(ctx, q)
	if err != nil {
		return nil, err
	}

	b := &jobsBody{jobSearch: q, Jobs: first(jobs, jobsPerPage), Filtered: q != jobSearch{}}
	for _, state := range jobTabs {
		b.Tabs = append(b.Tabs, tab{state, jobSearch{q.Text, q.User, state, ""}.url(), state == q.State})
	}
	if q.Before != "" {
		b.Newest = jobSearch{q.Text, q.User, q.State, ""}.url()
	}
	if len(jobs) > jobsPerPage {
		b.Older = jobSearch{q.Text, q.User, q.State, jobs[jobsPerPage-1].Id}.url()
	}
	return &page{Title: "Jobs", template: "jobs", Body: b}, nil
}

// searchJobs returns more jobs than fit on a page, if there are more.
func (s *Server) searchJobs(ctx context.Context, q jobSearch) ([]*api.Job, error) {
	before, err := model.ParseJobID(q.Before)
	if q.Before != "" && (err != nil || !before.HasEpoch()) {
		return nil, badRequest("before=%.40q is not a whole job id; start again from the list of jobs", q.Before)
	}
	named, err := s.namedJob(ctx, q)
	if err != nil {
		return nil, err
	}

	filter := client.JobFilter{All: true, User: q.User, Search: q.Text, Before: q.Before}
	switch q.State {
	case "running", "pending":
		// The zero filter lists every unfinished job. Any other would search the whole
		// history.
		filter = client.JobFilter{}
	case "retired": // for which the cluster has no filter
	case "":
		filter.Limit = jobsPerPage + 2 // one may be the named job
	default:
		filter.Limit, filter.States = jobsPerPage+2, []model.State{stateNamed(q.State)}
	}
	jobs, err := s.listJobs(ctx, filter, jobsPerPage+1, func(job *api.Job) bool {
		id, _ := model.ParseJobID(job.Id) // it is the cluster's own
		return q.matches(job) && api.SearchFinds(q.Text, job.Id, job.Name) && (q.Before == "" || id < before) && job.Id != named.GetId()
	})
	if named != nil && q.Before == "" {
		jobs = slices.Insert(jobs, 0, named)
	}
	return jobs, err
}

// namedJob returns the job whose id or number is searched for, or nil. It comes first on the first page, and
// nowhere else.
func (s *Server) namedJob(ctx context.Context, q jobSearch) (*api.Job, error) {
	if _, noID := model.ParseJobID(q.Text); noID == nil {
		if job, err := s.client.Job(ctx, q.Text); err == nil && q.matches(job) {
			return job, nil
		} else if !errors.Is(err, client.ErrNotFound) {
			return nil, err
		}
	}
	return nil, nil
}

// listJobs returns the first jobs that pass a filter and, unless it is nil, keep.
func (s *Server) listJobs(ctx context.Context, filter client.JobFilter, most int, keep func(*api.Job) bool) (jobs []*api.Job, err error) {
	for job, err := range s.client.Jobs(ctx, filter) {
		if err != nil {
			return nil, err
		}
		if keep == nil || keep(job) {
			if jobs = append(jobs, job); len(jobs) == most {
				break
			}
		}
	}
	return jobs, nil
}

func stateNamed(name string) model.State {
	return model.State(model.State_value[strings.ToUpper(name)])
}
