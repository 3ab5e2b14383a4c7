package apiserver

import (
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// reduction describes what the job's record left out to fit in history.max-bytes. It returns
// nil if the record is whole, or has not been opened.
func (j job) reduction() *record.Reduction {
	if j.record == nil {
		return nil
	}
	return j.record.Reduction
}

// describeReduction says why the job's record was reduced, and what it lacks. It returns ""
// for a whole one.
func (j job) describeReduction() string {
	r := j.reduction()
	if r == nil {
		return ""
	}
	var kept string
	switch r.FailedTasks {
	case 0:
	case j.Counts.Failed:
		kept = fmt.Sprintf(", except for the %d that failed", r.FailedTasks)
	default:
		kept = fmt.Sprintf(", except for the first %d of the %d that failed", r.FailedTasks, j.Counts.Failed)
	}
	return fmt.Sprintf("its record was reduced, since it would have taken over half of history.max-bytes (%s): its tasks and their output are gone%s",
		humanize.IBytes(r.HistoryMaxBytes), kept)
}

// reducedError is the answer to a call that needs what the job's reduced record lacks.
func (j job) reducedError() error {
	return connect.NewError(connect.CodeNotFound, j.reducedMessage())
}

func (j job) reducedMessage() string {
	return fmt.Sprintf("%s was retired and %s; to keep such a job whole, raise history.max-bytes and submit it again", j.ID(), j.describeReduction())
}

// checkListable refuses a list that needs more of a reduced record than its failed tasks.
func (j job) checkListable(req *api.ListTasksRequest) error {
	if j.reduction() == nil || req.From >= j.Counts.Total() {
		return nil
	}
	dropped := func(s model.State) bool { return s != model.State_FAILED && j.Counts.Of(s) > 0 }
	if len(req.States) == 0 || slices.ContainsFunc(req.States, dropped) {
		return j.reducedError()
	}
	return nil
}
