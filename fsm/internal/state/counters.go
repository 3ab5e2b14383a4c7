package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A job holds the names of its counters and their sums. Each task holds what it added to each, so that
// this can be subtracted again if a map has to rerun.

// addCounters adds the counters of a successful attempt to its job. It returns the result to store,
// without the counters, and what the task added to each. If the job would have too many counters, the
// result becomes a failure.
func (s *State) addCounters(job Job, reported *model.Result) (result *model.Result, counted []int64) {
	if len(reported.Counters)+len(reported.Unfetched) == 0 {
		return reported, nil
	}
	result = proto.CloneOf(reported)
	result.Counters, result.Unfetched = nil, nil
	if result.Outcome != model.Result_SUCCEEDED {
		return result, nil
	}

	sums, places := model.AddCounters(job.Counters, reported.Counters)
	if err := model.CheckCounters(sums); err != nil {
		result.Outcome, result.Cause = model.Result_FAILED, fmt.Sprintf("with those of the job's other tasks, %v; name fewer", err)
		return result, nil
	}
	counted = make([]int64, len(sums))
	for i, place := range places {
		counted[place] += reported.Counters[i].Value
	}
	s.bytes += countersBytes(sums[len(job.Counters):])
	job.Counters = sums
	return result, counted
}

// subtractCounters undoes addCounters. The names stay.
func subtractCounters(job Job, task *model.Task) {
	for place, value := range task.Counted {
		job.Counters[place].Value -= value
	}
	task.Counted = nil
}
