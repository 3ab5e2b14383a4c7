package api

import (
	"strconv"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// Last returns the attempt that the task's state comes from, which need not have the
// highest number. It returns nil for a task that has had none.
func (t *Task) Last() *model.Attempt { return (&model.Task{Attempts: t.GetAttempts()}).Last() }

// TaskNumber returns the number of the task with a name such as 12, m12 or r3. A map or a
// reduce must be one of the job's; whether a bare number is, only the cluster can tell.
func (j *Job) TaskNumber(name string) (number uint64, ok bool) {
	maps := uint64(j.GetMaps().GetCounts().Total())
	if digits, isMap := strings.CutPrefix(name, "m"); isMap {
		position, err := strconv.ParseUint(digits, 10, 32)
		return 1 + position, err == nil && position < maps
	}
	if digits, isReduce := strings.CutPrefix(name, "r"); isReduce {
		position, err := strconv.ParseUint(digits, 10, 32)
		return 1 + maps + position, err == nil && position < uint64(j.GetReduces().GetCounts().Total())
	}
	number, err := strconv.ParseUint(name, 10, 64)
	return number, err == nil
}

// UsageOf returns what one of the task's attempts has used, or has used so far. It is nil if that is not known.
func (t *Task) UsageOf(a *model.Attempt) *AttemptUsage {
	switch {
	case a == nil:
		return nil
	case a.Result == nil:
		return t.GetUsage()[a.Number]
	default:
		return &AttemptUsage{CpuUs: a.Result.CpuUs, PeakMemoryBytes: a.Result.PeakMemoryBytes}
	}
}
