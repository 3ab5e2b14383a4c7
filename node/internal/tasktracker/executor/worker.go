package executor

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/storage"
)

const (
	discardTimeout = 10 * time.Minute
	// storageTitle is how a failure message names a worker that runs no command of the user's.
	storageTitle = "the process that reads and writes the job's files"
)

// workerCommand fills in a worker's request, and returns the command that carries it out.
func (a *attempt) workerCommand(request *worker.Request) (*runner.Command, error) {
	self, err := runner.Self()
	if err != nil {
		return nil, err
	}
	if request.Spec, err = proto.Marshal(a.job.spec); err != nil {
		return nil, err
	}
	input, err := request.Encode()
	return &runner.Command{Args: []string{self, worker.Arg, a.job.id.String()}, Env: a.user.storageEnv(), Input: input, Umask: umaskOf(a.assignment)}, err
}

// runWorker runs the attempt in a worker process. share is the fraction of its progress that is
// already done, such as a reduce's fetch. If the worker reported why it failed, that is
// returned too.
func (a *attempt) runWorker(ctx context.Context, request *worker.Request, share float32) (*model.Result, *worker.Failure) {
	request.Attempt, request.Env, request.Scratch = a.id, a.environment(), filepath.Join(a.dir.Name(), scratchDir)
	command, err := a.workerCommand(request)
	if err != nil {
		return a.blameTracker(model.Result_RETURNED, err), nil
	}
	if out, isLocal := strings.CutPrefix(storage.Display(a.job.spec.Output.GetUrl()), "file:"); isLocal {
		command.Results = out
	}
	return a.followWorker(ctx, command, share)
}

// followWorker is runWorker for a prepared command, or with none for an adopted worker.
func (a *attempt) followWorker(ctx context.Context, command *runner.Command, share float32) (*model.Result, *worker.Failure) {
	defer a.setProgress(nil)
	reports := &reportReader{onReport: func(n worker.Report) {
		a.setProgress(&model.Progress{Done: share + (1-share)*n.Done, Status: n.Status, Counters: n.Counters, WaitsFor: n.WaitsFor})
	}}
	result := a.execute(ctx, command, reports)
	result.Status = reports.last.Status
	if result.Outcome == model.Result_SUCCEEDED {
		result.Counters, result.OutputDigest = reports.last.Counters, reports.last.OutputDigest
	}
	if a.exceeded {
		return result, nil // the worker knows only that it was told to stop
	}
	return result, a.applyFailure(result, reports.last.Failure)
}

// applyFailure copies a worker's own account of its failure into a FAILED result, and returns
// it. For any other result it returns nil.
func (e *Executor) applyFailure(result *model.Result, why *worker.Failure) *worker.Failure {
	if result.Outcome != model.Result_FAILED || why == nil {
		return nil
	}
	result.Cause, result.ExitCode = shorten(why.Cause, model.MaxCauseBytes), why.ExitCode
	switch {
	case why.Fault:
		result.Outcome = e.blameTracker(model.Result_LOST, errors.New(why.Cause)).Outcome
	case why.StartOver:
		result.Outcome = model.Result_STOPPED
	default:
		result.Fatal = why.Fatal
	}
	return why
}

// runJobAction runs a worker for the job as a whole, to fetch attachments or discard output.
// Its stderr is not kept.
func (a *attempt) runJobAction(ctx context.Context, request *worker.Request) *model.Result {
	command, err := a.workerCommand(request)
	if err != nil {
		return a.blameTracker(model.Result_RETURNED, err)
	}
	command.ArchiveSize = a.archiveSize
	reports := &reportReader{onReport: func(worker.Report) {}}
	if request.Action == worker.Attach { // which an attempt waits for
		reports.onReport = func(n worker.Report) { a.setWait(n.WaitsFor) }
		defer a.setWait("")
	}
	switch exit, err := a.runners.run(ctx, a.user.Account, command, a.archive, reports); {
	case ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case err != nil:
		return ended(model.Result_LOST, err.Error())
	case exit.Started.IsZero():
		return a.unstartedResult(a.job, a.archive, exit)
	default:
		result := a.exitResult(storageTitle, exit)
		a.applyFailure(result, reports.last.Failure)
		return result
	}
}

// discardOutput deletes the unpublished files that an ended job has left in its output folder.
// Every tracker that ran the job does so, because a killed job runs no final task to clean up,
// and any tracker's attempt may be the last to write.
func (e *Executor) discardOutput(j *job, user *jobUser) {
	ctx, cancel := context.WithTimeout(e.ctx, discardTimeout)
	defer cancel()
	result := (&attempt{Executor: e, job: j, user: user}).runJobAction(ctx, &worker.Request{Action: worker.Discard})
	if result.Outcome != model.Result_SUCCEEDED && e.ctx.Err() == nil {
		e.config.Log.Warn("cannot remove what a job left in _temporary", "job", j.id.String(), "error", result.Cause)
	}
}
