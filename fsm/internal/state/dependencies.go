package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// dependencyStates returns the state of each job that a submitted job is to follow.
func (s *State) dependencyStates(c *model.SubmitJob) (map[uint64]model.State, error) {
	states := map[uint64]model.State{}
	for _, d := range c.Spec.After {
		id := model.JobID(d.Job)
		if job, ok := s.jobs.Get(id); ok {
			states[d.Job] = job.State
		} else if retired, ok := s.retired.Get(id); ok {
			states[d.Job] = retired.Job.State
		} else if states[d.Job] = c.Ended[d.Job]; !states[d.Job].Finished() {
			return nil, fmt.Errorf("job %s, which this one is to wait for: %w; `drover job list --all` shows the jobs", id, ErrNotFound)
		}
		if d.Each {
			if err := s.checkPredecessor(c, id, states[d.Job]); err != nil {
				return nil, err
			}
		}
	}
	return states, nil
}

// checkPredecessor refuses a submit that cannot follow a job task by task. The leader has compared their task
// numbers.
func (s *State) checkPredecessor(c *model.SubmitJob, id model.JobID, final model.State) error {
	job, inMemory := s.jobs.Get(id)
	successes := c.Successes[uint64(id)]
	switch {
	case c.Spec.MapReduce != nil || inMemory && (job.Maps != nil || job.Spec.TaskCount() != c.Spec.TaskCount()):
		return fmt.Errorf("%w: the job cannot follow %s task by task", ErrInvalid, id)
	case !inMemory && final != model.State_SUCCEEDED && successes == nil:
		return fmt.Errorf("the tasks of %s, which was retired just now: %w; submit the job again", id, ErrNotFound)
	default:
		return s.checkChunks(&model.JobSpec{Items: successes.GetChunks()}, nil)
	}
}

// dependenciesOf returns the ids of the jobs that a spec is to follow as a whole, and of those that it is to
// follow task by task.
func dependenciesOf(spec *model.JobSpec) (whole, each []uint64) {
	for _, d := range spec.After {
		if d.Each {
			each = append(each, d.Job)
		} else {
			whole = append(whole, d.Job)
		}
	}
	return distinct(whole), distinct(each)
}

func distinct(ids []uint64) []uint64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// noteUnmet records that a job or some of its tasks will not run because of a dependency.
func (s *State) noteUnmet(job Job, dependency model.JobID) {
	if s.format >= 2 && !slices.Contains(job.Unmet, uint64(dependency)) {
		job.Unmet = append(job.Unmet, uint64(dependency))
	}
}

func (s *State) stopAwaiting(job Job) {
	for _, awaited := range job.Awaits {
		s.jobToDependents.Remove(model.JobID(awaited), job.ID())
	}
	for _, awaited := range job.AwaitsEach {
		s.jobToFollowers.Remove(model.JobID(awaited), job.ID())
	}
	job.Awaits, job.AwaitsEach = nil, nil
}

// settleDependency tells the job id that a job which it follows has ended. It stops waiting for that one,
// or is killed if that did not end as it had to.
func (s *State) settleDependency(id, ended model.JobID, final model.State) {
	if s.jobs.At(id).State.Finished() {
		return
	}
	job := s.editJob(id)
	s.jobToDependents.Remove(ended, id)
	job.Awaits = slices.DeleteFunc(job.Awaits, func(awaited uint64) bool { return awaited == uint64(ended) })
	for _, d := range job.Spec.After {
		wanted := "success"
		if d.Failure {
			wanted = "failure"
		}
		if d.Job == uint64(ended) && (d.NeedsSuccess() && final != model.State_SUCCEEDED || d.Failure && final == model.State_SUCCEEDED) {
			outcome := strings.Replace(strings.ToLower(final.String()), "killed", "was killed", 1)
			s.noteUnmet(job, ended)
			s.stopJob(job, model.State_KILLED, fmt.Sprintf("it can never start: it was to follow the %s of %s, which %s", wanted, ended, outcome))
			return
		}
	}
}

// Namesakes returns the unfinished jobs that a submit must wait for because it is a singleton.
func (s *State) Namesakes(c *model.SubmitJob) (ids []uint64) {
	if !c.Spec.GetSingleton() {
		return nil
	}
	for id := range s.unfinished.All() {
		if job := s.jobs.At(id); job.User == c.User && job.Spec.Name == c.Spec.Name {
			ids = append(ids, uint64(id))
		}
	}
	return ids
}
