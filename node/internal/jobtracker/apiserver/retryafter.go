package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A retry follows the jobs that the earlier job followed, or their newest retries. A retry has the user of
// the job that it retries, whoever asked for it, so no third user can put a job in a dependency's place.

const (
	// maxAncestors bounds Job.Ancestors. A longer list keeps the nearest, and the first job of all.
	maxAncestors = 100
	// maxAdvised is the most jobs that a refusal says to retry first.
	maxAdvised = 10
)

// An unmetDependency refuses the retry of a job that was to follow another's success, or its failure.
type unmetDependency struct {
	dependent, wanted model.JobID
	// each is set if it was to follow it task by task.
	each bool
	// failure is set if it was to follow its failure.
	failure bool
	// newest is the wanted job or its newest retry. It has no Job if no record of either is left.
	newest job
}

func (e *unmetDependency) Error() string {
	text := fmt.Sprintf("%s was to follow the success of %s", e.dependent, e.wanted)
	if e.each {
		text = fmt.Sprintf("the tasks that %s has left to run were to follow the success of the same tasks of %s", e.dependent, e.wanted)
	} else if e.failure {
		text = fmt.Sprintf("%s was to follow the failure of %s", e.dependent, e.wanted)
	}
	if e.newest.Job == nil {
		return text + ", of which no record is left"
	}
	outcome := "failed"
	if e.newest.State == model.State_KILLED {
		outcome = "was killed"
	} else if e.failure {
		outcome = "succeeded"
	}
	if e.newest.ID() != e.wanted {
		return fmt.Sprintf("%s, whose newest retry, %s, %s", text, e.newest.ID(), outcome)
	}
	return text + ", which " + outcome
}

// bindDependencies returns the dependencies for a retry of j, and the final states of those that have ended. It
// fails with an *unmetDependency if the retry could run nothing. inherited is the bitmap of the tasks that it
// need not run.
func (s *Server) bindDependencies(ctx context.Context, j job, inherited []byte) (after []*model.Dependency, ended map[uint64]model.State, err error) {
	ended = map[uint64]model.State{}
	runnable := complement(inherited, j.Counts.Total())
	for _, d := range j.spec.After {
		newest, err := s.newestRetry(j.view, model.JobID(d.Job))
		unmet := &unmetDependency{j.ID(), model.JobID(d.Job), d.Each, d.Failure, newest}
		switch {
		case err != nil:
			return nil, nil, err
		case (newest.Job == nil || d.Failure) && j.hasMet(d): // a failure stays one, even if a retry has mended it
			continue
		case newest.Job == nil, d.NeedsSuccess() && endedBadly(newest), d.Failure && newest.State == model.State_SUCCEEDED:
			return nil, nil, unmet
		case d.Each && endedBadly(newest):
			succeeded, err := s.successesOf(ctx, newest)
			if gone := connect.CodeOf(err) == connect.CodeNotFound; gone && j.hasMet(d) {
				continue
			} else if err != nil && !gone {
				return nil, nil, err
			} else if gone || !isEmpty(runnable) && isEmpty(intersect(runnable, succeeded)) {
				return nil, nil, unmet
			}
		}
		if newest.State.Finished() {
			ended[newest.Id] = newest.State
		}
		after = append(after, &model.Dependency{Job: newest.Id, Any: d.Any, Each: d.Each, Failure: d.Failure})
	}
	return after, ended, nil
}

// hasMet reports whether j's own progress shows that a dependency which has ended did so as j required.
func (j job) hasMet(d *model.Dependency) bool {
	if d.Each {
		return j.Counts.Killed == 0 // so every task has run
	}
	return d.Any && !d.Failure || j.StartedMs != 0
}

// complement returns the bitmap of those of so many tasks that are not in bits.
func complement(bits []byte, tasks uint32) []byte {
	others := bytes.Repeat([]byte{0xff}, int(tasks+7)/8)
	if rest := tasks % 8; rest > 0 {
		others[len(others)-1] = 1<<rest - 1
	}
	for i, b := range bits {
		others[i] &^= b
	}
	return others
}

// intersect clears in bits what is not in other, which is as long, and returns bits.
func intersect(bits, other []byte) []byte {
	for i := range bits {
		bits[i] &= other[i]
	}
	return bits
}

func isEmpty(bits []byte) bool {
	return !slices.ContainsFunc(bits, func(b byte) bool { return b != 0 })
}

func endedBadly(j job) bool { return j.State == model.State_FAILED || j.State == model.State_KILLED }

// newestRetry returns the newest job that descends from the one with an id, or else that job itself. If that
// did not succeed, a later retry of its own ancestors counts too. The result has no Job if there is none.
func (s *Server) newestRetry(view *fsm.View, id model.JobID) (job, error) {
	if err := s.checkCatalog(view); err != nil {
		return job{}, err
	}
	newest, err := s.findJob(view, id)
	if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
		return job{}, err
	}
	ancestor := id
	if err == nil && endedBadly(newest) {
		ancestor = model.JobID(newest.original())
	}
	// supersede takes jobs newest first, and reports whether the rest are too old.
	supersede := func(j job) bool {
		if j.ID() <= max(id, model.JobID(newest.GetId())) {
			return true
		} else if slices.Contains(j.ancestors(), uint64(ancestor)) {
			newest = j
		}
		return false
	}
	for _, live := range view.Jobs(newestJob) {
		if supersede(liveJob(view, live)) {
			break
		}
	}
	for retired := range view.RetiredJobs(newestJob) {
		if supersede(pastJob(view, retired, inCache)) {
			break
		}
	}
	stored, err := s.History.NewestRetry(ancestor, max(id, model.JobID(newest.GetId())))
	if err != nil {
		return job{}, s.badCatalog(err)
	} else if stored != nil {
		newest = pastJob(view, stored, inHistory)
	}
	return newest, nil
}

// ancestors returns the job that j retries, the one that that retried, and so on. A retry made in format 1
// has no list of them, so its own are traced as far as they are in memory.
func (j job) ancestors() []uint64 {
	ids := j.Ancestors
	if len(ids) == 0 {
		for of := j.spec.GetRetry().GetOf(); of != 0; {
			earlier, _ := j.view.Job(model.JobID(of))
			ids, of = append(ids, of), earlier.Spec.GetRetry().GetOf()
		}
	}
	return ids
}

// ancestorsOfRetry returns the Ancestors for a retry of j.
func (j job) ancestorsOfRetry() []uint64 {
	ids := append([]uint64{j.Id}, j.ancestors()...)
	if len(ids) > maxAncestors {
		ids = slices.Delete(ids, maxAncestors-1, len(ids)-1)
	}
	return ids
}

// retryRefusal says why a retry of a job would be refused for its dependencies. It returns "" if it would
// not be, or if that cannot be told now.
func (s *Server) retryRefusal(ctx context.Context, j job) string {
	if !j.State.Finished() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, maxHold) // history.dir may be down
	defer cancel()
	if unmet, _ := s.findUnmet(ctx, j); unmet != nil {
		return s.advise(ctx, unmet)
	}
	return ""
}

// findUnmet returns what would refuse a retry of j, if any dependency would. The error is from opening j's
// record.
func (s *Server) findUnmet(ctx context.Context, j job) (*unmetDependency, error) {
	j, err := s.openRecord(ctx, j)
	if err != nil {
		return nil, err
	} else if j.reduction() != nil {
		return nil, j.reducedError()
	}
	var inherited []byte
	if slices.ContainsFunc(j.spec.After, (*model.Dependency).GetEach) {
		if inherited, err = j.successes(); err != nil {
			return nil, err
		}
	}
	_, _, err = s.bindDependencies(ctx, j, inherited)
	unmet, _ := errors.AsType[*unmetDependency](err)
	return unmet, nil
}

// advise adds the way out to a refusal. The job that it names may have been killed for a dependency of its
// own, which must be retried before it.
func (s *Server) advise(ctx context.Context, refusal *unmetDependency) string {
	var steps []string
	for unmet := refusal; unmet != nil && len(steps) < maxAdvised; {
		first := unmet.newest
		if first.Job == nil {
			return fmt.Sprintf("%v; whether %s succeeded is unknown, so submit what you need as new jobs", refusal, unmet.wanted)
		} else if unmet.failure {
			return fmt.Sprintf("%v; %s can never start, so submit what you need as new jobs", refusal, unmet.dependent)
		}
		var err error
		if unmet, err = s.findUnmet(ctx, first); connect.CodeOf(err) == connect.CodeNotFound {
			return fmt.Sprintf("%v; too little is left of %s to retry it, so submit what you need as new jobs", refusal, first.ID())
		}
		step := fmt.Sprintf("`drover job retry %s`", first.ID())
		if requireOwner(ctx, first, "retry it") != nil {
			step += fmt.Sprintf(" (which %s or an admin must run)", first.User)
		}
		steps = slices.Insert(steps, 0, step)
	}
	return fmt.Sprintf("%v; first %s, and then retry %s", refusal, strings.Join(steps, ", then "), refusal.dependent)
}
