package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A page of a survey ends at whichever of these it reaches first, or after jobsSearched jobs. The time bounds the
// reading of records, which may be in a remote store.
const (
	surveyBytes = 4 << 20
	surveyTasks = 200_000
	surveyTime  = 300 * time.Millisecond
)

// A surveyCursor is where a page of a survey starts.
type surveyCursor struct {
	job  model.JobID
	task uint32
	// oldest is the id below which no job can pass the filters.
	oldest model.JobID
}

const cursorFormat = "%d/%d/%d"

func (c surveyCursor) token() string { return fmt.Sprintf(cursorFormat, c.job, c.task, c.oldest) }

func (s jobsService) SurveyJobs(ctx context.Context, req *api.SurveyJobsRequest) (*api.SurveyJobsResponse, error) {
	at := surveyCursor{job: newestJob}
	if req.PageToken != "" {
		if _, err := fmt.Sscanf(req.PageToken, cursorFormat, &at.job, &at.task, &at.oldest); err != nil {
			return nil, invalid(errors.New("the page token is not one that SurveyJobs gives"))
		}
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	jobs, err := s.surveyCandidates(s.FSM.View(), req, &at)
	if err != nil {
		return nil, err
	}

	res, size, tasksLeft, deadline := new(api.SurveyJobsResponse), 0, uint32(surveyTasks), time.Now().Add(surveyTime)
	for i, j := range jobs {
		if j.ID() < at.oldest {
			break
		} else if j.ID() != at.job {
			at.job, at.task = j.ID(), 0
		}
		if i > 0 && (i == jobsSearched || size >= surveyBytes || time.Now().After(deadline)) {
			res.NextPageToken = at.token()
			break
		}
		if !j.passes(req) {
			continue
		}
		end := at.task + min(j.Counts.Total()-min(at.task, j.Counts.Total()), tasksLeft)
		survey, next, err := s.survey(ctx, j, at.task, end, req.Unfinished)
		if err != nil {
			return nil, err
		}
		res.Jobs, size, tasksLeft = append(res.Jobs, survey), size+proto.Size(survey), tasksLeft-(end-at.task)
		if at.task = next; next < j.Counts.Total() {
			res.NextPageToken = at.token()
			break
		}
	}
	return res, nil
}

// surveyCandidates returns the jobs to examine for a page, newest first, and one more if there is one. For a first
// page it may set the cursor's oldest.
func (s *Server) surveyCandidates(view *fsm.View, req *api.SurveyJobsRequest, at *surveyCursor) (jobs []job, err error) {
	switch {
	case len(req.Jobs) > 0:
		for _, name := range req.Jobs {
			id, err := model.ParseJobID(name)
			if err != nil {
				return nil, invalid(err)
			}
			if j, err := s.findJob(view, id); err == nil && j.ID() <= at.job {
				jobs = append(jobs, j)
			} else if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
				return nil, err
			}
		}
		return newestFirst(jobs, jobsSearched+1), nil
	case req.Unfinished:
		return firstLive(view, view.UnfinishedJobs(at.job), jobsSearched+1), nil
	case req.EndedSinceMs != 0 && req.PageToken == "":
		if at.oldest, err = s.oldestSince(view, req.EndedSinceMs); err != nil {
			return nil, err
		}
	}
	return s.allJobs(view, at.job, jobsSearched+1)
}

// oldestSince returns the lowest id among the jobs that had not ended by a time.
func (s *Server) oldestSince(view *fsm.View, sinceMS int64) (model.JobID, error) {
	oldest, err := s.History.OldestEndedSince(sinceMS)
	if err != nil {
		return 0, s.badCatalog(err)
	}
	for id, j := range view.Jobs(oldest) {
		if !j.State.Finished() || j.EndedMs >= sinceMS {
			oldest = id
		}
	}
	for j := range view.RetiredJobs(oldest) {
		if j.Job.EndedMs >= sinceMS {
			oldest = j.Job.ID()
		}
	}
	return oldest, nil
}

func (j job) passes(req *api.SurveyJobsRequest) bool {
	return (!j.State.Finished() || !req.Unfinished && j.EndedMs >= req.EndedSinceMs) &&
		(len(req.Names) == 0 || slices.Contains(req.Names, j.name)) &&
		(len(req.Users) == 0 || slices.Contains(req.Users, j.User) || slices.Contains(req.Users, cmp.Or(j.account(), j.User)))
}

func (j job) account() string { return j.view.Account(j.User).GetName() }

// survey describes a job, and its tasks from one index to before another. next is the index at which to go on.
func (s *Server) survey(ctx context.Context, j job, from, end uint32, onlyUnfinished bool) (_ *api.JobSurvey, next uint32, _ error) {
	survey := &api.JobSurvey{Job: j.describe(), Account: j.account(), Awaits: jobNames(slices.Concat(j.Awaits, j.AwaitsEach))}
	j, err := s.openRecord(ctx, j)
	if connect.CodeOf(err) == connect.CodeNotFound || err == nil && j.reduction() != nil {
		return survey, j.Counts.Total(), nil
	} else if err != nil {
		return nil, 0, err
	}
	survey.Spec = outline(j.spec)

	var last *api.TaskSpan
	for next = from; next < end && len(survey.Spans) < pageVisited; next++ {
		task, err := j.task(next)
		switch {
		case err != nil:
			return nil, 0, err
		case onlyUnfinished && task.State.Finished():
			last = nil
		case task.Last() == nil && last != nil && last.Attempt == nil && last.State == task.State:
			last.Count++
		default:
			last = &api.TaskSpan{First: next, Count: 1, State: task.State, Attempt: proto.CloneOf(task.Last())}
			if last.Attempt != nil {
				last.Host = j.view.Tracker(last.Attempt.Tracker).GetHost()
			}
			if r := last.Attempt.GetResult(); r != nil {
				r.Stdout, r.StderrTail, r.Status = nil, nil, ""
			}
			survey.Spans = append(survey.Spans, last)
		}
	}
	return survey, next, nil
}

// outline returns the parts of a spec that say what a job runs, and when and where. They are shared with the spec.
func outline(spec *model.JobSpec) *model.JobSpec {
	return &model.JobSpec{
		Command: spec.Command, Shell: spec.Shell, Cwd: spec.Cwd, Ranges: spec.Ranges, OnLost: spec.OnLost, Controls: spec.Controls,
		After: spec.After, Singleton: spec.Singleton, Require: spec.Require, Avoid: spec.Avoid, Exclusive: spec.Exclusive,
	}
}
