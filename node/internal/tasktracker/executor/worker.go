package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

const (
	discardTimeout = 10 * time.Minute
	// storageTitle is what a cause calls a worker that runs nothing of the user's.
	storageTitle = "the process that reaches its storage"
)

// workerCommand completes an order, and returns the command that carries it out.
func workerCommand(j *job, order *worker.Order) (*runner.Command, error) {
	self, err := runner.Self()
	if err != nil {
		return nil, err
	}
	if order.Spec, err = proto.Marshal(j.spec); err != nil {
		return nil, err
	}
	input, err := order.Encode()
	return &runner.Command{Args: []string{self, worker.Arg, j.id.String()}, Env: j.storageEnv(), Input: input}, err
}

// employ has a worker make the attempt, of which a share is done already. If the
// worker says why it failed, that is returned too.
func (a *attempt) employ(ctx context.Context, order *worker.Order, share float32) (*model.Result, *worker.Failure) {
	order.Attempt, order.Env = a.id, a.environment()
	command, err := workerCommand(a.job, order)
	if err != nil {
		return a.blameTracker(model.Result_RETURNED, err), nil
	}
	defer a.setProgress(a.id, nil)
	news := &listener{heard: func(n worker.News) {
		a.setProgress(a.id, &model.Progress{Done: share + (1-share)*n.Done, Status: n.Status, Counters: n.Counters})
	}}
	result := a.execute(ctx, command, news)
	result.Status = news.last.Status
	if result.Outcome == model.Result_SUCCEEDED {
		result.Counters = news.last.Counters
	}
	if a.exceeded {
		return result, nil // the worker knows only that it was told to stop
	}
	return result, a.explain(result, news.last.Failure)
}

// explain rewords the result of a worker that failed, and returns why if that counts.
func (e *Executor) explain(result *model.Result, why *worker.Failure) *worker.Failure {
	if result.Outcome != model.Result_FAILED || why == nil {
		return nil
	}
	result.Cause, result.ExitCode = shorten(why.Cause, model.MaxCauseBytes), why.ExitCode
	if why.Fault {
		result.Outcome = e.blameTracker(model.Result_LOST, errors.New(why.Cause)).Outcome
	}
	return why
}

// runErrand has a worker do something for a whole job. It keeps no log.
func (a *attempt) runErrand(ctx context.Context, order *worker.Order) *model.Result {
	command, err := workerCommand(a.job, order)
	if err != nil {
		return a.blameTracker(model.Result_RETURNED, err)
	}
	command.ArchiveSize = a.archiveSize
	news := &listener{heard: func(worker.News) {}}
	switch exit, err := a.runners.run(ctx, command, a.archive, news); {
	case ctx.Err() != nil:
		return ended(model.Result_RETURNED, notStarted)
	case err != nil:
		return ended(model.Result_LOST, err.Error())
	case exit.Started.IsZero():
		return a.judgeUnstarted(a.job, a.archive, exit)
	default:
		result := a.judge(storageTitle, exit)
		a.explain(result, news.last.Failure)
		return result
	}
}

// attach gives the attempt links to its job's attachments, which the first attempt to
// get here fetches. If that cannot be done, it returns how the attempt ends.
func (a *attempt) attach(ctx context.Context) (failure *model.Result) {
	j := a.job
	if len(j.spec.GetAttachments()) == 0 {
		return nil
	}
	select {
	case j.attaching <- struct{}{}:
		defer func() { <-j.attaching }()
	case <-ctx.Done():
		return ended(model.Result_RETURNED, notStarted)
	}
	if j.links == nil {
		j.links, failure = a.fetchAttachments(ctx)
	}
	a.links = j.links
	return failure
}

func (a *attempt) fetchAttachments(ctx context.Context) (links map[string]string, failure *model.Result) {
	name := filepath.Join(scratchDir, rand.Text())
	path, dir := filepath.Join(a.dir.Name(), name), a.dir
	remove := func() { _ = runner.RemoveAll(dir, name) } // see clear

	err := dir.Mkdir(name, 0o700)
	if user := a.user.credential; err == nil && user != nil {
		err = dir.Lchown(name, int(user.Uid), int(user.Gid))
	}
	if err != nil {
		remove()
		return nil, a.blameTracker(model.Result_RETURNED, err)
	}
	if result := a.runErrand(ctx, &worker.Order{Errand: worker.Attach, Attachments: path}); result.Outcome != model.Result_SUCCEEDED {
		remove()
		return nil, result
	}

	a.job.removeLater(remove)
	links = map[string]string{}
	for _, attachment := range a.job.spec.Attachments {
		links[string(attachment.Name)] = filepath.Join(path, string(attachment.Name))
	}
	return links, nil
}

// discardOutput removes what an ended job has left staged. Every tracker that ran the
// job does so, since a killed job runs no last task, and any attempt may be the latest.
func (e *Executor) discardOutput(j *job) {
	ctx, cancel := context.WithTimeout(e.ctx, discardTimeout)
	defer cancel()
	result := (&attempt{Executor: e, job: j}).runErrand(ctx, &worker.Order{Errand: worker.Discard})
	if result.Outcome != model.Result_SUCCEEDED && e.ctx.Err() == nil {
		e.config.Log.Warn("cannot remove what a job left in _temporary", "job", j.id.String(), "error", result.Cause)
	}
}
