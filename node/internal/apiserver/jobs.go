package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
)

const (
	// maxHold is below route.Held, so that a held call does not look frozen.
	maxHold     = 1500 * time.Millisecond
	jobsPerPage = 1000
	recentJobs  = 20
)

type jobsService struct{ *Server }

func (s jobsService) PutChunk(ctx context.Context, req *api.PutChunkRequest) (*api.PutChunkResponse, error) {
	if err := jobspec.ValidateChunk(req.Chunk); err != nil {
		return nil, invalid(err)
	}
	outcome, err := s.Leader.Propose(ctx, &model.Command{Kind: &model.Command_PutChunk{PutChunk: req.Chunk}})
	return &api.PutChunkResponse{}, cmp.Or(err, outcome.Err)
}

func (s jobsService) Submit(ctx context.Context, req *api.SubmitRequest) (*api.SubmitResponse, error) {
	if err := validateSubmit(req); err != nil {
		return nil, invalid(err)
	}
	outcome, err := s.Leader.Propose(ctx, &model.Command{Kind: &model.Command_SubmitJob{SubmitJob: &model.SubmitJob{
		User: callerIn(ctx).Name, IdempotencyKey: req.IdempotencyKey, Spec: req.Spec, Chunks: req.Chunks,
	}}})
	if err = cmp.Or(err, outcome.Err); err != nil {
		return nil, err
	}
	return &api.SubmitResponse{Job: outcome.Job.String(), Existed: len(outcome.Events) == 0}, nil
}

func validateSubmit(req *api.SubmitRequest) error {
	if n := len(req.IdempotencyKey); n == 0 || n > model.MaxNameBytes {
		return fmt.Errorf("the idempotency key has %d bytes; give one of 1 to %d", n, model.MaxNameBytes)
	}
	for _, chunk := range req.Chunks {
		if err := jobspec.ValidateChunk(chunk); err != nil {
			return err
		}
	}
	return jobspec.Validate(req.Spec)
}

func (s jobsService) KillJob(ctx context.Context, req *api.KillJobRequest) (*api.KillJobResponse, error) {
	_, job, err := s.watchJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	if !job.State.Finished() {
		kill := &model.KillJob{Job: job.Id, Reason: "killed by " + callerIn(ctx).Name}
		outcome, err := s.Leader.Propose(ctx, &model.Command{Kind: &model.Command_KillJob{KillJob: kill}})
		if err = cmp.Or(err, outcome.Err); err != nil {
			return nil, err
		}
		job, _ = s.FSM.View().Job(job.ID())
	}
	return &api.KillJobResponse{Job: describeJob(job)}, nil
}

func (s jobsService) GetJob(ctx context.Context, req *api.GetJobRequest) (*api.GetJobResponse, error) {
	_, job, err := s.watchJob(ctx, req.Job, req.HoldMs, func(*fsm.View, fsm.Job) bool { return false })
	if err != nil {
		return nil, err
	}
	res := &api.GetJobResponse{Job: describeJob(job)}
	if req.WithSpec {
		res.Spec = proto.CloneOf(job.Spec)
		for i, pair := range res.Spec.Env {
			res.Spec.Env[i], _, _ = bytes.Cut(pair, []byte("="))
		}
	}
	return res, nil
}

// watchJob reads a job linearizably. With a hold, it waits that long for the job
// to end or enough to be true.
func (s *Server) watchJob(ctx context.Context, name string, holdMS uint32, enough func(*fsm.View, fsm.Job) bool) (*fsm.View, fsm.Job, error) {
	id, err := model.ParseJobID(name)
	if err != nil {
		return nil, fsm.Job{}, invalid(err)
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, fsm.Job{}, err
	}
	hold, cancel := context.WithTimeout(ctx, holdOf(holdMS))
	defer cancel()
	for {
		view, changed := s.FSM.Watch(id)
		job, ok := view.Job(id)
		if !ok {
			return nil, job, connect.Errorf(connect.CodeNotFound, "there is no job %s; `drover job list --all` shows the jobs", id)
		}
		if job.State.Finished() || hold.Err() != nil || enough(view, job) {
			return view, job, nil
		}
		id = job.ID()
		select {
		case <-changed:
		case <-hold.Done():
		}
	}
}

func holdOf(ms uint32) time.Duration { return min(time.Duration(ms)*time.Millisecond, maxHold) }

func (s jobsService) ListJobs(ctx context.Context, req *api.ListJobsRequest) (*api.ListJobsResponse, error) {
	from := model.JobID(math.MaxUint64)
	if req.PageToken != "" {
		var err error
		if from, err = model.ParseJobID(req.PageToken); err != nil {
			return nil, invalid(errors.New("the page token is not one that ListJobs gave"))
		}
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}

	view := s.FSM.View()
	var jobs []fsm.Job
	if req.All {
		jobs = firstJobs(view.Jobs(from), jobsPerPage+1)
	} else {
		jobs = firstJobs(view.FinishedJobs(callerIn(ctx).Name), recentJobs)
		jobs = slices.DeleteFunc(jobs, func(j fsm.Job) bool { return j.ID() > from })
		jobs = append(jobs, firstJobs(view.UnfinishedJobs(from), jobsPerPage+1)...)
		slices.SortFunc(jobs, func(a, b fsm.Job) int { return cmp.Compare(b.Id, a.Id) })
	}

	res := new(api.ListJobsResponse)
	if len(jobs) > jobsPerPage {
		jobs, res.NextPageToken = jobs[:jobsPerPage], jobs[jobsPerPage].ID().String()
	}
	for _, job := range jobs {
		res.Jobs = append(res.Jobs, describeJob(job))
	}
	return res, nil
}

func firstJobs(all iter.Seq2[model.JobID, fsm.Job], n int) (jobs []fsm.Job) {
	for _, job := range all {
		if jobs = append(jobs, job); len(jobs) == n {
			break
		}
	}
	return jobs
}

func describeJob(job fsm.Job) *api.Job {
	return &api.Job{
		Id: job.ID().String(), Name: job.Spec.Name, User: job.User, State: job.State, Reason: job.Reason, Counts: job.Counts,
		SubmittedMs: job.SubmittedMs, StartedMs: job.StartedMs, EndedMs: job.EndedMs, Source: "memory",
	}
}
