package checks

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/test/chaos/evidence"
)

// pruneWithin is how long the leader may take to prune a record that is due.
const pruneWithin = 5 * time.Second

// mayBePruned reports whether a job's record may be gone at some time. The cluster counts
// only the time in which it has a leader, so its ages are never more than ours.
func mayBePruned(run *evidence.Run, job evidence.Job, at time.Time) bool {
	return run.Retain > 0 && job.State.Finished() && at.Sub(time.UnixMilli(job.EndedMs)) > run.Retain
}

// mustBePruned reports whether a job's record was overdue at the run's end, even if the
// cluster had no leader during any fault.
func mustBePruned(run *evidence.Run, job evidence.Job) bool {
	ended := time.UnixMilli(job.EndedMs)
	age := run.Ended.Sub(ended)
	for _, f := range run.Faults {
		if f.Settled.After(ended) {
			age -= f.Settled.Sub(f.Began)
		}
	}
	return run.Retain > 0 && job.State.Finished() && age > run.Retain+pruneWithin
}

func recordsAreKept(run *evidence.Run, complain complain) {
	for _, job := range run.Jobs {
		ended := time.UnixMilli(job.EndedMs).Format(clock)
		switch gone := !job.Missed.IsZero(); {
		case gone && !mayBePruned(run, job, job.Missed):
			complain("%s ended at %s, and its record was gone by %s", job.Id, ended, job.Missed.Format(clock))
		case !gone && mustBePruned(run, job):
			complain("%s ended at %s, and still has its record", job.Id, ended)
		case job.Early != nil && !sameRecord(*job.Early, job):
			complain("%s was %s with %v, and is now %s with %v", job.Id, job.Early.State, job.Early.Tasks, job.State, job.Tasks)
		}
	}
}

func sameRecord(a, b evidence.Job) bool {
	return a.State == b.State && a.EndedMs == b.EndedMs && proto.Equal(a.Counts, b.Counts) &&
		slices.EqualFunc(a.Tasks, b.Tasks, func(a, b *api.Task) bool { return proto.Equal(a, b) })
}
