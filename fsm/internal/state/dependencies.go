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
	}
	return states, nil
}

// dependenciesOf returns the ids of the jobs that a spec is to follow, each once.
func dependenciesOf(spec *model.JobSpec) (ids []uint64) {
	for _, d := range spec.After {
		ids = append(ids, d.Job)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *State) stopAwaiting(job Job) {
	for _, awaited := range job.Awaits {
		s.jobToDependents.Remove(model.JobID(awaited), job.ID())
	}
	job.Awaits = nil
}

// settleDependency tells the job id that a job which it follows has ended. It stops waiting for that one,
// or is killed if it needed a success and there was none.
func (s *State) settleDependency(id, ended model.JobID, final model.State) {
	if s.jobs.At(id).State.Finished() {
		return
	}
	job := s.editJob(id)
	s.jobToDependents.Remove(ended, id)
	job.Awaits = slices.DeleteFunc(job.Awaits, func(awaited uint64) bool { return awaited == uint64(ended) })
	needsSuccess := slices.ContainsFunc(job.Spec.After, func(d *model.Dependency) bool { return d.Job == uint64(ended) && !d.Any })
	if needsSuccess && final != model.State_SUCCEEDED {
		outcome := strings.Replace(strings.ToLower(final.String()), "killed", "was killed", 1)
		s.stopJob(job, model.State_KILLED, fmt.Sprintf("it can never start: it was to follow the success of %s, which %s", ended, outcome))
	}
}
