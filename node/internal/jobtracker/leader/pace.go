package leader

import (
	"time"

	"github.com/drover/drover/fsm/model"
)

// A slot that waited for a commit between tasks of a millisecond would be idle
// most of the time. So a tracker may queue about queueSpan of work for each.
const (
	queueSpan = 150 * time.Millisecond
	maxDepth  = 64
	// short is the slowest pace at which a job's tasks are queued.
	short = 50 * time.Millisecond
	// unproved is the pace that a job starts with. It takes six instant tasks to
	// make it short.
	unproved = 5 * short
)

// paces holds a moving average of how long each running job's tasks take.
type paces map[model.JobID]time.Duration

func (p paces) observe(e model.Event) {
	switch outcome := e.Result.GetOutcome(); {
	case e.Kind == model.Notice_JOB_ENDED, outcome == model.Result_RETURNED:
		// A task that waited too long shows that the job must prove itself again.
		delete(p, e.Job)
	case outcome == model.Result_SUCCEEDED, outcome == model.Result_FAILED:
		pace := p.of(e.Job)
		p[e.Job] = pace + (time.Duration(e.Result.DurationUs)*time.Microsecond-pace)/4
	}
}

func (p paces) of(job model.JobID) time.Duration {
	if pace, ok := p[job]; ok {
		return pace
	}
	return unproved
}

// depth is how many of a job's tasks may wait behind each slot.
func (p paces) depth(job model.JobID) int {
	if p.of(job) > short {
		return 0
	}
	return int(queueSpan / max(p.of(job), queueSpan/maxDepth))
}
