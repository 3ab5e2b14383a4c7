package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/validate"
)

// bitmapChunk is the size, in bytes, of each chunk of the bitmap of inherited tasks.
const bitmapChunk = 128 << 10

func (s jobsService) RetryJob(ctx context.Context, req *api.RetryJobRequest) (*api.SubmitResponse, error) {
	if err := validateKeyAndChunks(req.IdempotencyKey, req.Chunks); err != nil {
		return nil, invalid(err)
	}
	j, err := s.watchWholeJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	if err := requireOwner(ctx, j, "retry it"); err != nil {
		return nil, err
	}
	missing, err := s.missingResults(ctx, j)
	switch {
	case err != nil:
		return nil, err
	case !j.State.Finished():
		return nil, notEnded(j)
	case j.State == model.State_SUCCEEDED && len(missing) == 0:
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%s succeeded, so there is nothing to retry", j.ID())
	case req.DropLostSecrets && callerIn(ctx).Name != j.User:
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "%s belongs to %s, whose tasks would see your whole environment; leave out --inherit-env, or let them retry it", j.ID(), j.User)
	case j.reduction() != nil:
		return nil, j.reducedError()
	}
	if a := req.Amendments; a.GetOutput() != nil && proto.Equal(a.Retry, new(model.Retry)) {
		req.OutputIsEmpty, a.Retry = true, nil // how clients of format 1 say OutputIsEmpty
	}
	spec, err := amend(j, req.Amendments, req.DropLostSecrets)
	if err != nil {
		return nil, invalid(err)
	}

	submit := &model.SubmitJob{User: j.User, IdempotencyKey: req.IdempotencyKey, Spec: spec, Chunks: req.Chunks, Umask: j.Umask, OutputDir: j.OutputDir}
	if j.view.Format() >= 2 {
		submit.Ancestors = j.ancestorsOfRetry()
	}
	bits, err := j.successes()
	if err != nil {
		return nil, err
	}
	for _, index := range missing {
		bits[index/8] &^= 1 << (index % 8)
	}
	if !s.isRepeat(submit) {
		spec.After, submit.Ended, err = s.bindDependencies(ctx, j, bits)
		if unmet, ok := errors.AsType[*unmetDependency](err); ok {
			return nil, connect.NewError(connect.CodeFailedPrecondition, s.advise(ctx, unmet))
		} else if err != nil {
			return nil, err
		}
	}
	if isEmpty(bits) {
		bits = nil // so that the earlier job is not kept for this one
		submit.OutputDir = outputDirOf(j.view)
	} else if req.OutputIsEmpty {
		return nil, connect.Errorf(connect.CodeFailedPrecondition,
			"what %s published in %q is gone, and a retry would not run those tasks again; put it back, or submit a new job", j.ID(), spec.Output.GetUrl())
	}
	var chunks []*model.Chunk
	if j.record != nil {
		if chunks, err = j.record.Chunks(j.record.Items); err != nil {
			return nil, j.recordError(err)
		}
	}
	spec.Retry = &model.Retry{Of: j.Id}
	for piece := range slices.Chunk(bits, bitmapChunk) {
		chunk := &model.Chunk{Data: piece}
		spec.Retry.Inherited, chunks = append(spec.Retry.Inherited, chunk.Ref()), append(chunks, chunk)
	}
	for _, chunk := range chunks {
		if err := s.putChunk(ctx, chunk); err != nil {
			return nil, err
		}
	}
	// Nothing keeps j for its retry until that exists, and the chunks may have taken a while.
	if len(chunks) > 0 {
		if _, err := s.watchWholeJob(ctx, j.ID().String(), 0, nil); err != nil {
			return nil, err
		}
	}
	res, err := s.submit(ctx, submit)
	if _, stays := s.FSM.View().Job(j.ID()); err != nil && j.record == nil && !stays {
		return nil, connect.Errorf(connect.CodeUnavailable, "%s was retired while its retry was being submitted; try again", j.ID())
	}
	return res, err
}

func notEnded(j job) error {
	return connect.Errorf(connect.CodeFailedPrecondition, "%s has not ended; wait for it, or kill it first", j.ID())
}

// amend returns the spec for a retry of j, with the changes in a. The caller sets its Retry
// and After fields.
func amend(j job, a *model.JobSpec, dropLostSecrets bool) (*model.JobSpec, error) {
	if a == nil {
		a = new(model.JobSpec)
	}
	allowed := &model.JobSpec{Controls: a.Controls, Secrets: a.Secrets, Files: a.Files, Attachments: a.Attachments, Output: a.Output}
	if !proto.Equal(a, allowed) {
		return nil, errors.New("a retry can change only its job's controls, secrets and files; for anything else, submit a new job")
	}
	spec := proto.CloneOf(j.spec)
	spec.After, spec.Retry = nil, nil
	if spec.Controls != nil {
		spec.Controls.Held = nil
	}
	proto.Merge(spec, &model.JobSpec{Controls: a.Controls})

	var lacking []string
	if len(a.Files)+len(a.Attachments) > 0 {
		spec.Files, spec.Attachments = a.Files, a.Attachments
	} else if j.record != nil && len(spec.Files) > 0 {
		lacking = append(lacking, "--file PATH")
	}
	nameOf := func(pair []byte) []byte { name, _, _ := bytes.Cut(pair, []byte("=")); return name }
	for _, given := range a.Secrets {
		spec.Secrets = append(slices.DeleteFunc(spec.Secrets, func(old []byte) bool { return bytes.Equal(nameOf(old), nameOf(given)) }), given)
	}
	isLost := func(pair []byte) bool { return !bytes.Contains(pair, []byte("=")) }
	if dropLostSecrets {
		spec.Secrets = slices.DeleteFunc(spec.Secrets, isLost)
	}
	for _, pair := range spec.Secrets {
		if isLost(pair) {
			lacking = append(lacking, fmt.Sprintf("--secret %.60s", pair))
		}
	}
	if len(lacking) > 0 {
		return nil, fmt.Errorf("%s was retired, and the history keeps no shipped files or secrets; give them again, or --inherit-env if the job had that: %.1000s", j.ID(), strings.Join(lacking, " "))
	}
	if a.Output.GetUrl() != spec.Output.GetUrl() {
		return nil, fmt.Errorf("the output folder of %s is %q, and its retry must use the same one", j.ID(), spec.Output.GetUrl())
	}
	spec.Output = a.Output
	return spec, validate.Spec(spec)
}

// successes returns a bitmap of the tasks that a retry of the job need not run. If the job had
// output to publish and did not publish it, its tasks' files are gone, so only the tasks that
// it had itself inherited count. A MapReduce job has no bitmap: its retry runs every task.
func (j job) successes() ([]byte, error) {
	if j.Maps != nil {
		return nil, nil
	}
	inherited, err := j.inheritedBits()
	if err != nil {
		return nil, err
	}
	bits := make([]byte, (j.Counts.Total()+7)/8)
	if copy(bits, inherited); j.spec.Output != nil && j.Publisher != model.State_SUCCEEDED {
		return bits, nil
	}
	return bits, j.scan(model.State_SUCCEEDED, func(index uint32, _ []byte) bool {
		bits[index/8] |= 1 << (index % 8)
		return true
	})
}

func (j job) inheritedBits() (bits []byte, err error) {
	var chunks []*model.Chunk
	if j.record != nil {
		chunks, err = j.record.Chunks(j.record.Inherited)
	} else {
		for _, ref := range j.spec.Retry.GetInherited() {
			chunks = append(chunks, j.view.Chunk(ref))
		}
	}
	for _, chunk := range chunks {
		bits = append(bits, chunk.Data...)
	}
	return bits, j.recordError(err)
}
