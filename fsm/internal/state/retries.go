package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// Transitions use these limits, so changing one needs a new format.
const (
	// maxLosses is how often a task may be lost before it fails. It may be what kills its trackers.
	maxLosses = 5
	// maxFetchFailures is how often reduces may fail to fetch one map's output before the job fails. Its
	// trackers probably cannot reach each other.
	maxFetchFailures = 8
	publishRetries   = 3
	// keptAttempts is how many of a task's latest attempts its record keeps.
	keptAttempts = 16
)

// A policy says when a task runs again.
type policy struct {
	retries uint32
	onLost  model.JobSpec_OnLost
}

func (j Job) policy(id model.TaskID) policy {
	switch {
	case j.isPublisher(id):
		return policy{retries: publishRetries}
	case j.Maps != nil && !j.isMap(id):
		return policy{retries: j.Spec.MapReduce.ReduceRetries}
	default:
		return policy{j.Spec.Retries, j.Spec.OnLost}
	}
}

// nextState counts a task's last attempt against its retries or its losses, and returns the state that the
// task moves to.
func nextState(task *model.Task, p policy) model.State {
	last := task.Last()
	outcome := last.Result.Outcome
	if last.Result.LaunchExpired || last.Result.TaskSpared {
		outcome = model.Result_STOPPED
	}
	switch outcome {
	case model.Result_SUCCEEDED:
		return model.State_SUCCEEDED
	case model.Result_KILLED:
		return model.State_KILLED
	case model.Result_RETURNED, model.Result_REQUEUED, model.Result_PREEMPTED:
		return model.State_PENDING
	case model.Result_FAILED:
		if task.Failures++; task.Failures > p.retries || last.Result.Fatal {
			return model.State_FAILED
		}
		return model.State_PENDING
	case model.Result_STOPPED: // lost, but surely through no fault of the task
	default:
		if task.Losses++; task.Losses >= maxLosses {
			last.Result = proto.CloneOf(last.Result)
			last.Result.Cause = fmt.Sprintf("lost %d times, so it may be what kills its trackers; last: %s", task.Losses, last.Result.Cause)
			return model.State_FAILED
		}
	}
	if p.onLost == model.JobSpec_FAIL {
		return model.State_FAILED
	}
	return model.State_PENDING
}

// tally adds an attempt that has ended to its job's totals. task is the state in which it left its task.
func tally(t *model.Tally, result *model.Result, task model.State) {
	switch result.Outcome {
	case model.Result_RETURNED:
		t.Launched--
	case model.Result_FAILED:
		t.Failed++
	case model.Result_LOST, model.Result_STOPPED:
		t.Lost++
	case model.Result_KILLED, model.Result_REQUEUED, model.Result_PREEMPTED:
		t.Killed++
	default:
	}
	t.DurationUs += uint64(max(result.DurationUs, 0))
	if task.Finished() {
		t.StdoutBytes += result.StdoutSize
		t.StderrBytes += result.StderrSize
		if result.StdoutSize > uint64(len(result.Stdout)) || result.FilesSize > 0 {
			t.Spooled++
		}
	}
}

// trimAttempts drops the oldest attempts of a task, and the output of all but the
// last. It returns how much output that was.
func trimAttempts(task *model.Task) (freed uint64) {
	for _, earlier := range task.Attempts[:len(task.Attempts)-1] {
		freed += inlineBytes(earlier.Result)
		earlier.Result.Stdout, earlier.Result.StderrTail = nil, nil
	}
	task.Attempts = task.Attempts[max(0, len(task.Attempts)-keptAttempts):]
	return freed
}

func inlineBytes(r *model.Result) uint64 { return uint64(len(r.GetStdout()) + len(r.GetStderrTail())) }
