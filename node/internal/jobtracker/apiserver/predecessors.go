package apiserver

import (
	"context"
	"errors"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/validate"
)

// A job's predecessors are the jobs that it follows task by task (--after-each).

// checkPredecessor refuses a new job that cannot follow p task by task.
func (s *Server) checkPredecessor(ctx context.Context, spec *model.JobSpec, p job) error {
	if p.Maps != nil {
		return connect.Errorf(connect.CodeInvalidArgument, "%s is a MapReduce job, whose tasks have no results of their own; give --after in place of --after-each", p.ID())
	}
	// If all its tasks have succeeded, it does not matter that their numbers are gone with its record.
	p, err := s.openRecord(ctx, p)
	if err != nil && (p.State != model.State_SUCCEEDED || connect.CodeOf(err) != connect.CodeNotFound) {
		return unknownSuccesses(p, err)
	}
	if err := validate.SameTasks(spec, p.ID(), p.Counts.Total(), p.spec); err != nil {
		return invalid(err)
	}
	return nil
}

// successesOf returns the bitmap of the tasks of an ended job that have results.
func (s *Server) successesOf(ctx context.Context, p job) (bits []byte, err error) {
	if p, err = s.openRecord(ctx, p); err == nil {
		bits, err = p.successes()
	}
	return bits, unknownSuccesses(p, err)
}

// unknownSuccesses explains what follows from a predecessor's record being gone. It leaves other errors as they are.
func unknownSuccesses(p job, err error) error {
	if connect.CodeOf(err) != connect.CodeNotFound {
		return err
	}
	return connect.Errorf(connect.CodeNotFound, "too little is left of %s to tell which of its tasks succeeded, so no job can follow it task by task; submit it again, or submit a job without --after-each", p.ID())
}

// putSuccesses gives a submit the successes of each predecessor that has left memory without succeeding, since the
// state no longer has its tasks.
func (s *Server) putSuccesses(ctx context.Context, submit *model.SubmitJob) error {
	for _, id := range retiredPredecessors(s.FSM.View(), submit) {
		p, err := s.findJob(s.FSM.View(), id)
		if err != nil {
			return err
		}
		bits, err := s.successesOf(ctx, p)
		if err != nil {
			return err
		}
		bitmap := new(model.Bitmap)
		for piece := range slices.Chunk(bits, bitmapChunk) {
			chunk := &model.Chunk{Data: piece}
			if err := s.putChunk(ctx, chunk); err != nil {
				return err
			}
			bitmap.Chunks = append(bitmap.Chunks, chunk.Ref())
		}
		if submit.Successes == nil {
			submit.Successes = map[uint64]*model.Bitmap{}
		}
		submit.Successes[p.Id] = bitmap
	}
	return nil
}

// retiredPredecessors returns those whose successes a submit needs, and lacks.
func retiredPredecessors(view *fsm.View, submit *model.SubmitJob) (ids []model.JobID) {
	for _, d := range submit.Spec.After {
		if final := submit.Ended[d.Job]; d.Each && final.Finished() && final != model.State_SUCCEEDED && submit.Successes[d.Job] == nil {
			if _, stays := view.Job(model.JobID(d.Job)); !stays {
				ids = append(ids, model.JobID(d.Job))
			}
		}
	}
	return ids
}

// repeatIfRetired has the client repeat a submit that was refused because a predecessor left memory meanwhile.
func (s *Server) repeatIfRetired(submit *model.SubmitJob, refusal error) error {
	if errors.Is(refusal, fsm.ErrNotFound) && len(retiredPredecessors(s.FSM.View(), submit)) > 0 {
		return connect.NewError(connect.CodeUnavailable, refusal.Error())
	}
	return refusal
}
