package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/validate"
)

type jobsService struct{ *Server }

func (s jobsService) UpdateJob(ctx context.Context, req *api.UpdateJobRequest) (*api.UpdateJobResponse, error) {
	if err := validate.Controls(req.Change); err != nil {
		return nil, invalid(err)
	}
	j, err := s.watchJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	}
	if err := requireOwner(ctx, j, "change it"); err != nil {
		return nil, err
	}
	update := &model.UpdateJob{Job: j.Id, Change: req.Change, By: callerIn(ctx).Name, Summary: describeChange(req.Change)}
	update.Admin = callerIn(ctx).Role == identity.Admin && j.view.Format() >= 2
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_UpdateJob{UpdateJob: update}}); err != nil {
		return nil, err
	}
	if j, err = s.findJob(s.FSM.View(), j.ID()); err != nil {
		return nil, err
	}
	var fixed uint32
	for id := range j.runningAttempts() {
		if !j.view.TakesInstructions(id) {
			fixed++
		}
	}
	return &api.UpdateJobResponse{Job: j.describe(), FixedTiming: &fixed}, nil
}

// describeChange puts a change of controls into words.
func describeChange(c *model.Controls) string {
	var words []string
	add := func(set bool, name string, value any) {
		if set {
			words = append(words, fmt.Sprint(name, "=", value))
		}
	}
	duration := func(ms int64) string { return model.FormatDuration(time.Duration(ms) * time.Millisecond) }
	c = cmp.Or(c, new(model.Controls))
	add(c.Priority != nil, "priority", c.GetPriority())
	add(c.Held != nil, "held", c.GetHeld())
	add(c.MaxRunning != nil, "max-running", c.GetMaxRunning())
	add(c.MaxFails != nil, "max-fails", c.GetMaxFails())
	add(c.TimeLimitMs != nil, "time-limit", duration(c.GetTimeLimitMs()))
	add(c.KillGraceMs != nil, "kill-grace", duration(c.GetKillGraceMs()))
	add(c.GetWarnSignal() != "", "warn-signal", c.GetWarnSignal()+"@"+duration(c.GetWarnBeforeMs()))
	add(c.WarnSignal != nil && c.GetWarnSignal() == "", "warn-signal", "none")
	add(c.Comment != nil, "comment", fmt.Sprintf("%.100q", c.GetComment()))
	add(c.Cpus != nil, "cpus", c.GetCpus())
	add(c.MemoryBytes != nil, "memory", humanize.IBytes(c.GetMemoryBytes()))
	add(c.Gpus != nil, "gpus", c.GetGpus())
	return strings.Join(words, ", ")
}

func (s jobsService) GetJob(ctx context.Context, req *api.GetJobRequest) (*api.GetJobResponse, error) {
	name, err := s.jobName(ctx, req)
	if err != nil {
		return nil, err
	}
	j, err := s.watchJob(ctx, name, req.HoldMs, func(job) bool { return false })
	if err != nil {
		return nil, err
	}
	if j.Maps != nil { // no other job has phases, or counters that its running attempts add to
		if j, err = s.withProgress(ctx, j); err != nil {
			return nil, err
		}
	}
	res := &api.GetJobResponse{Job: j.describe(), Counters: j.counters()}
	if req.WithRelated {
		res.Related = s.relatedJobs(j)
	}
	if req.WithDownstream {
		res.Downstream = s.downstream(j)
	}
	if req.WithSpec {
		// If history.dir is down, answer with the status alone rather than fail.
		ctx, cancel := context.WithTimeout(ctx, maxHold)
		defer cancel()
		j, _ = s.openRecord(ctx, j)
		if j.spec != nil {
			res.Job, res.Spec = j.describe(), withoutSecrets(j.spec)
		}
	}
	return res, nil
}

func (s *Server) jobName(ctx context.Context, req *api.GetJobRequest) (string, error) {
	if req.Job != "" || req.IdempotencyKey == "" {
		return req.Job, nil
	} else if err := s.Leader.Verify(ctx); err != nil {
		return "", err
	}
	id, ok := s.FSM.View().JobWithKey(callerIn(ctx).Name, req.IdempotencyKey)
	if !ok {
		return "", connect.Errorf(connect.CodeNotFound, "no job of %s has the idempotency key %.300q", callerIn(ctx).Name, req.IdempotencyKey)
	}
	return id.String(), nil
}

// withoutSecrets returns the parts of a spec that any reader may see. It drops the values of
// variables and settings. It also drops the digests of shipped files, since whoever knows a
// digest could submit a job that names the chunk, and so read it.
func withoutSecrets(spec *model.JobSpec) *model.JobSpec {
	spec = spec.WithoutSecrets()
	for _, pairs := range [][][]byte{spec.Env, spec.EnvTemplates, spec.MapReduce.GetSettings()} {
		for i, pair := range pairs {
			pairs[i], _, _ = bytes.Cut(pair, []byte("="))
		}
	}
	for _, chunk := range spec.Files {
		chunk.Digest = nil
	}
	return spec
}
