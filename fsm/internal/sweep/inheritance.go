package sweep

import (
	"math"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A retry in memory has only a bit for each task that it inherited. The tasks themselves are in the job that
// it retries, until the history has copied them to the retry's own record. So one of the two must be kept.

// inheritance says which jobs the retries in memory read their inherited tasks from. It looks at every job,
// but only once it is asked.
type inheritance struct {
	state *state.State
	// sources are the jobs that have a retry with no record of its own.
	sources map[model.JobID]bool
}

// needs reports whether a retry would lose inherited tasks with a job.
func (h *inheritance) needs(id model.JobID) bool {
	if h.sources == nil {
		h.sources = map[model.JobID]bool{}
		for _, job := range h.state.Jobs(math.MaxUint64) {
			if inherits(job) && !hasRecord(h.state, job) {
				h.sources[model.JobID(job.Spec.Retry.Of)] = true
			}
		}
	}
	return h.sources[id]
}

// isRetryInMemory reports whether a job reads its inherited tasks from its own record although it is in memory.
func (h *inheritance) isRetryInMemory(id model.JobID) bool {
	job, ok := h.state.Job(id)
	return ok && inherits(job)
}

func inherits(job state.Job) bool { return len(job.Spec.Retry.GetInherited()) > 0 }

// hasRecord reports whether a majority has stored a job's record, and it has not been pruned.
func hasRecord(s *state.State, job state.Job) bool {
	seq := job.Archive.GetSeq()
	return s.History().Pruned < seq && seq <= s.History().Stored
}
