package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/validate"
)

func (s jobsService) PutChunk(ctx context.Context, req *api.PutChunkRequest) (*api.PutChunkResponse, error) {
	if err := validate.Chunk(req.Chunk); err != nil {
		return nil, invalid(err)
	}
	return &api.PutChunkResponse{}, s.putChunk(ctx, req.Chunk)
}

func (s *Server) putChunk(ctx context.Context, chunk *model.Chunk) error {
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}})
	return err
}

func (s jobsService) Submit(ctx context.Context, req *api.SubmitRequest) (*api.SubmitResponse, error) {
	if err := cmp.Or(validateKeyAndChunks(req.IdempotencyKey, req.Chunks), validate.Spec(req.Spec)); err != nil {
		return nil, invalid(err)
	} else if req.Spec.Retry != nil {
		return nil, invalid(errors.New("a submit cannot inherit another job's tasks; call RetryJob"))
	}
	submit := &model.SubmitJob{User: callerIn(ctx).Name, IdempotencyKey: req.IdempotencyKey, Spec: req.Spec, Chunks: req.Chunks}
	if view := s.FSM.View(); view.Format() >= 2 {
		submit.OutputDir, submit.Followed, submit.Umask = outputDirOf(view), req.Followed, usableUmask(req.Umask)
	}
	if err := s.resolveDependencies(ctx, submit); err != nil {
		return nil, err
	}
	return s.submit(ctx, submit)
}

// usableUmask leaves the owner all permissions, which Drover needs, and makes no output writable by all. It keeps nil.
func usableUmask(umask *uint32) *uint32 {
	if umask == nil {
		return nil
	}
	return new(*umask&0o077 | 0o002)
}

func (s *Server) submit(ctx context.Context, submit *model.SubmitJob) (*api.SubmitResponse, error) {
	if !s.isRepeat(submit) {
		if err := s.putSuccesses(ctx, submit); err != nil {
			return nil, err
		}
	}
	outcome, err := s.propose(ctx, &model.Command{Kind: &model.Command_SubmitJob{SubmitJob: submit}})
	if err != nil {
		return nil, s.repeatIfRetired(submit, err)
	}
	return &api.SubmitResponse{Job: outcome.Job.String(), Existed: len(outcome.Events) == 0}, nil
}

// isRepeat reports whether a job has the submit's idempotency key. The submit must then get that job, whatever has
// become of its dependencies since.
func (s *Server) isRepeat(submit *model.SubmitJob) bool {
	_, repeated := s.FSM.View().JobWithKey(submit.User, submit.IdempotencyKey)
	return repeated
}

// validateKeyAndChunks checks the idempotency key and the chunks that are sent with a spec.
func validateKeyAndChunks(key string, chunks []*model.Chunk) error {
	if n := len(key); n == 0 || n > model.MaxNameBytes {
		return fmt.Errorf("the idempotency key has %d bytes; give one of 1 to %d", n, model.MaxNameBytes)
	}
	return validateChunks(chunks)
}

func validateChunks(chunks []*model.Chunk) error {
	for _, chunk := range chunks {
		if err := validate.Chunk(chunk); err != nil {
			return err
		}
	}
	return nil
}

// resolveDependencies expands the short ids of the jobs that a submit waits for, and records
// the final state of those that have ended, which may have left memory. It skips a job that is
// not found: the state machine refuses that, unless the submit repeats one that it has
// accepted.
func (s *Server) resolveDependencies(ctx context.Context, submit *model.SubmitJob) error {
	if len(submit.Spec.After) == 0 {
		return nil
	} else if err := s.Leader.Verify(ctx); err != nil {
		return err
	}
	submit.Ended = map[uint64]model.State{}
	for _, d := range submit.Spec.After {
		j, err := s.findJob(s.FSM.View(), model.JobID(d.Job))
		if connect.CodeOf(err) == connect.CodeNotFound {
			continue
		} else if err != nil {
			return err
		}
		if d.Job = j.Id; j.State.Finished() {
			submit.Ended[j.Id] = j.State
		}
		if d.Each && !s.isRepeat(submit) {
			if err := s.checkPredecessor(ctx, submit.Spec, j); err != nil {
				return err
			}
		}
	}
	return nil
}
