package apiserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A lineage is a job and all its retries, oldest first, as far as they are still known. It is identified by the id
// of that original job. A lineage follows only lineages with lower ids, so that is an order in which to retry them.
type lineage []job

func (j job) original() uint64 { return slices.Min(append([]uint64{j.Id}, j.ancestors()...)) }

func (s jobsService) PlanRetry(ctx context.Context, req *api.PlanRetryRequest) (*api.PlanRetryResponse, error) {
	if err := validateKeyAndChunks(cmp.Or(req.IdempotencyKey, "none"), nil); err != nil {
		return nil, invalid(err)
	}
	j, err := s.watchJob(ctx, req.Job, 0, nil)
	if err != nil {
		return nil, err
	} else if err := requireOwner(ctx, j, "retry it"); err != nil {
		return nil, err
	} else if active := j.view.Format(); active < 2 { // which does not record why a job was killed
		return nil, &fsm.FormatError{Needed: 2, Active: active}
	} else if !j.State.Finished() && j.original() == j.Id {
		return nil, notEnded(j)
	}
	lineages, err := s.affectedLineages(j)
	if err != nil {
		return nil, err
	}
	res := new(api.PlanRetryResponse)
	for i, l := range lineages {
		step, err := s.planStep(ctx, l, req.IdempotencyKey, i == 0)
		if err != nil {
			return nil, err
		}
		res.Steps = append(res.Steps, step)
	}
	return res, nil
}

// affectedLineages returns j's lineage, and then each that has a job which was killed, or had tasks skipped, because
// of a job of an earlier one.
func (s *Server) affectedLineages(j job) ([]lineage, error) {
	later, err := s.jobsAfter(j.view, model.JobID(j.original()), func(other job) bool {
		return len(other.Unmet) > 0 || len(other.ancestors()) > 0
	}, s.History.RetriesAndUnmet)
	if err != nil {
		return nil, err
	}
	all := map[uint64]lineage{}
	if j.original() == j.Id {
		all[j.Id] = lineage{j}
	}
	for _, other := range later {
		all[other.original()] = append(all[other.original()], other)
	}
	var affected []lineage
	blamed := idSet{}
	for _, original := range slices.Sorted(maps.Keys(all)) {
		l := all[original]
		if original != j.original() && !slices.ContainsFunc(l, func(member job) bool { return blamed.hasAny(member.Unmet) }) {
			continue
		}
		affected = append(affected, l)
		for _, member := range l {
			for _, id := range append([]uint64{member.Id}, member.ancestors()...) {
				blamed[id] = true
			}
		}
	}
	return affected, nil
}

// planStep decides what to do for a lineage. key is the caller's, and named is true for the lineage of the job that
// the caller has named.
func (s *Server) planStep(ctx context.Context, l lineage, key string, named bool) (*api.RetryStep, error) {
	newest := l[len(l)-1]
	step := &api.RetryStep{Original: model.JobID(newest.original()).String(), Job: newest.describe(), IdempotencyKey: key}
	if key == "" {
		// Two callers who mend one pipeline at once then make one retry of each job.
		step.IdempotencyKey = "downstream retry of " + newest.ID().String()
	} else if !named {
		step.IdempotencyKey = fmt.Sprintf("downstream retry of %s for %x", step.Original, sha256.Sum256([]byte(key)))
	}
	earlier, repeated := newest.view.JobWithKey(newest.User, step.IdempotencyKey)
	made := slices.IndexFunc(l, func(member job) bool { return member.ID() == earlier && member.original() != member.Id })

	switch {
	case newest.State == model.State_SUCCEEDED && !repeated:
		if step.Action = api.RetryStep_NONE; named {
			lacks, err := s.lacksResults(ctx, newest)
			if err != nil {
				return nil, err
			} else if lacks {
				step.Action = api.RetryStep_RETRY
			}
		}
	case !repeated && !newest.State.Finished() && (named || len(newest.Unmet) == 0):
		step.Action = api.RetryStep_NONE
	case requireOwner(ctx, newest, "retry it") != nil:
		step.Action = api.RetryStep_FORBIDDEN
	case repeated && made < 0:
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "the idempotency key belongs to %s, which is no retry of %s that is still known; give a new key", earlier, step.Original)
	case repeated:
		step.Action, step.Job = api.RetryStep_REPEATED, l[made].describe()
	case !newest.State.Finished():
		step.Action = api.RetryStep_AWAIT
	}
	return step, nil
}

// lacksResults reports whether a retry of a job that has succeeded would have anything to run.
func (s *Server) lacksResults(ctx context.Context, j job) (bool, error) {
	j, err := s.openRecord(ctx, j)
	if connect.CodeOf(err) == connect.CodeNotFound {
		return false, nil
	} else if err != nil {
		return false, err
	}
	missing, err := s.missingResults(ctx, j)
	return len(missing) > 0, err
}
