package state

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

func (s *State) submitJob(c *model.SubmitJob) (model.JobID, error) {
	if id, ok := s.JobWithKey(c.User, c.IdempotencyKey); ok {
		// The client repeats its submit when a failover swallows our answer.
		return id, nil
	}
	if err := s.checkSubmit(c); err != nil {
		return 0, err
	}
	dependencies, err := s.dependencyStates(c)
	if err != nil {
		return 0, err
	}

	for _, chunk := range c.Chunks {
		s.storeChunk(chunk, neverPut)
	}
	if s.lastJob == 0 {
		// An id needs an epoch, also on a machine whose clock was never set.
		s.lastJob = model.NewJobID(time.UnixMilli(max(s.wallMS, time.Minute.Milliseconds())), 0)
	}
	s.lastJob++
	own := s.ownTasks(c.Spec)
	job := Job{Spec: c.Spec, Job: &model.Job{
		Id:             uint64(s.lastJob),
		User:           c.User,
		IdempotencyKey: c.IdempotencyKey,
		Counts:         &model.Counts{Pending: own, Succeeded: uint32(c.Spec.TaskCount()) - own},
		Tally:          new(model.Tally),
		SubmittedMs:    s.wallMS,
		Umask:          c.Umask,
		Ancestors:      c.Ancestors,
		OutputDir:      c.OutputDir,
		Followed:       c.Followed,
	}}
	if job.Awaits, job.AwaitsEach = dependenciesOf(c.Spec); s.format >= 2 {
		job.Dependencies = distinct(slices.Concat(job.Awaits, job.AwaitsEach))
		s.addUsage(periodAt(c.User, s.wallMS, s.wallMS), model.Usage{Jobs: 1})
	}
	if namesakes := s.Namesakes(c); len(namesakes) > 0 {
		job.Awaits = distinct(slices.Concat(job.Awaits, namesakes))
	}
	if len(job.AwaitsEach) > 0 {
		job.Waiting = own
		for start, end := range s.ownRuns(c.Spec) {
			s.waiting.addRun(job.ID(), run{start, end})
		}
	}
	if c.Spec.MapReduce != nil {
		job.Maps = &model.Counts{Pending: c.Spec.Maps()}
	}
	s.addJob(job)
	s.emit(model.Event{Kind: model.Notice_JOB_SUBMITTED, Job: job.ID(), By: c.User})

	for _, id := range job.Awaits {
		if dependencies[id].Finished() {
			s.settleDependency(job.ID(), model.JobID(id), dependencies[id])
		}
	}
	if len(s.jobs.At(job.ID()).AwaitsEach) > 0 {
		s.settleWaiting(s.editJob(job.ID()), c.Successes)
	}
	if own == 0 && c.Spec.Output == nil && !s.jobs.At(job.ID()).State.Finished() {
		s.concludeJob(s.editJob(job.ID()))
	}
	return job.ID(), nil
}

func (s *State) checkSubmit(c *model.SubmitJob) error {
	switch spec := c.Spec; {
	case spec == nil || c.IdempotencyKey == "" || spec.TaskCount() >= math.MaxUint32:
		return fmt.Errorf("%w: a job needs an idempotency key and a spec", ErrInvalid)
	case (spec.MapReduce != nil || spec.Output != nil) && spec.Output.GetUrl() == "":
		return fmt.Errorf("%w: the job's output has no URL", ErrInvalid)
	case spec.MapReduce != nil && len(spec.Retry.GetInherited()) > 0:
		return fmt.Errorf("%w: a MapReduce job inherits no task", ErrInvalid)
	}
	for rival := range s.outputToJob.Values(c.Spec.Output.GetUrl()) {
		return fmt.Errorf("%w: %s is the output of %s, which has not ended; choose another, or kill that job", ErrConflict, c.Spec.Output.GetUrl(), rival)
	}
	return s.checkChunks(c.Spec, c.Chunks)
}
