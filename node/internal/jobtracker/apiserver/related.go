package apiserver

import (
	"cmp"
	"slices"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// sampledJobs is the size of an api.JobSample.
const sampledJobs = 100

func sampleOf(jobs []job) *api.JobSample {
	sample := &api.JobSample{Omitted: uint32(max(len(jobs)-sampledJobs, 0))}
	for _, j := range jobs[sample.Omitted:] {
		sample.Jobs = append(sample.Jobs, j.describe())
	}
	return sample
}

// jobsAfter returns the wanted jobs that are newer than id, oldest first. search finds those in the history. If that
// cannot be searched, the error comes with the jobs that were found elsewhere.
func (s *Server) jobsAfter(view *fsm.View, id model.JobID, wanted func(job) bool, search func(model.JobID) ([]*model.JobSummary, error)) (jobs []job, err error) {
	add := func(j job) (goOn bool) {
		if j.ID() > id && wanted(j) {
			jobs = append(jobs, j)
		}
		return j.ID() > id
	}
	for _, live := range view.Jobs(newestJob) {
		if !add(liveJob(view, live)) {
			break
		}
	}
	for retired := range view.RetiredJobs(newestJob) {
		if !add(pastJob(view, retired, inCache)) {
			break
		}
	}
	behind := s.checkCatalog(view)
	stored, err := search(id)
	if err != nil {
		err = s.badCatalog(err)
	}
	for _, summary := range stored {
		if seq := summary.Job.Archive.Seq; seq > view.History().Pruned && seq <= view.History().Archived {
			add(pastJob(view, summary, inHistory))
		}
	}
	jobs = newestFirst(jobs, len(jobs))
	slices.Reverse(jobs)
	return jobs, cmp.Or(err, behind)
}

func (s *Server) relatedJobs(j job) *api.RelatedJobs {
	follows := func(other job) bool { return slices.Contains(other.dependencies(), j.Id) }
	retries := func(other job) bool { return slices.Contains(other.ancestors(), j.Id) }
	found, err := s.jobsAfter(j.view, j.ID(), func(other job) bool { return follows(other) || retries(other) }, s.History.Referrers)
	related := &api.RelatedJobs{
		Dependencies: jobNames(j.dependencies()), Incomplete: err != nil,
		Dependents: sampleOf(only(found, follows)), Retries: sampleOf(only(found, retries)),
	}
	if ancestors := j.ancestors(); len(ancestors) > 0 {
		related.RetryOf = model.JobID(ancestors[0]).String()
	}
	return related
}

func only(jobs []job, wanted func(job) bool) []job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !wanted(j) })
}

// dependencies returns the jobs that j follows. A job that was submitted in format 1 has them only in its spec.
func (j job) dependencies() []uint64 {
	ids := j.Dependencies
	if len(ids) == 0 {
		for _, d := range j.spec.GetAfter() {
			ids = append(ids, d.Job)
		}
	}
	return ids
}

// downstream leaves out the retired jobs if the history cannot be searched.
func (s *Server) downstream(j job) *api.Downstream {
	candidates, _ := s.jobsAfter(j.view, j.ID(), func(other job) bool {
		return len(other.Unmet)+len(other.Awaits)+len(other.AwaitsEach) > 0
	}, s.History.RetriesAndUnmet)

	// A job is newer than those that it follows, so one pass finds the indirect dependents too.
	var unmet, wouldEnd, wouldSkip []job
	blamed, doomed := idSet{j.Id: true}, idSet{j.Id: !j.State.Finished()}
	for _, other := range candidates {
		if blamed.hasAny(other.Unmet) {
			unmet, blamed[other.Id] = append(unmet, other), true
		}
		// A kill meets a dependency on a job's end or on its failure, so it dooms neither.
		needsDoomed := func(d *model.Dependency) bool { return doomed[d.Job] && d.NeedsSuccess() }
		if doomed.hasAny(other.Awaits) && slices.ContainsFunc(other.spec.GetAfter(), needsDoomed) {
			wouldEnd, doomed[other.Id] = append(wouldEnd, other), true
		} else if other.Waiting > 0 && doomed.hasAny(other.AwaitsEach) {
			wouldSkip, doomed[other.Id] = append(wouldSkip, other), true
		}
	}
	return &api.Downstream{Unmet: sampleOf(unmet), WouldEnd: sampleOf(wouldEnd), WouldSkip: sampleOf(wouldSkip)}
}

// An idSet is a set of jobs.
type idSet map[uint64]bool

func (s idSet) hasAny(ids []uint64) bool {
	return slices.ContainsFunc(ids, func(id uint64) bool { return s[id] })
}
