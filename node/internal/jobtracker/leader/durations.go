package leader

import (
	"time"

	"github.com/drover/drover/fsm/model"
)

// If tasks take a millisecond, a slot that waited for a commit between them would be idle most of the
// time. So a tracker may queue about queueSpan of work behind each slot.
const (
	queueSpan = 150 * time.Millisecond
	maxDepth  = 64
	// shortTask is the longest average duration at which a job's tasks are queued.
	shortTask = 50 * time.Millisecond
	// initialAverage is what a job's tasks are assumed to take at first. Six instant tasks bring it below
	// shortTask.
	initialAverage = 5 * shortTask
)

// taskDurations holds a moving average of how long each running job's tasks take.
type taskDurations map[model.JobID]time.Duration

func (p taskDurations) observe(e model.Event) {
	switch outcome := e.Result.GetOutcome(); {
	case e.Kind == model.Notice_JOB_ENDED, outcome == model.Result_RETURNED:
		// A tracker returns a task that was queued for too long. The average was then too low, so it
		// starts afresh.
		delete(p, e.Job)
	case outcome == model.Result_SUCCEEDED, outcome == model.Result_FAILED:
		average := p.of(e.Job)
		p[e.Job] = average + (time.Duration(e.Result.DurationUs)*time.Microsecond-average)/4
	}
}

func (p taskDurations) of(job model.JobID) time.Duration {
	if average, ok := p[job]; ok {
		return average
	}
	return initialAverage
}

// queueDepth is how many of a job's tasks may be queued behind each slot.
func (p taskDurations) queueDepth(job model.JobID) int {
	if p.of(job) > shortTask {
		return 0
	}
	return int(queueSpan / max(p.of(job), queueSpan/maxDepth))
}
