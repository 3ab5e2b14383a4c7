// Package launch creates jobs, and owns their output folders until the jobs publish there.
//
// Before a job is submitted, its output folder is claimed: the folder is made, with a staging area for the
// job in it. That fails if the folder holds anything but other jobs' staging areas. The cluster then
// refuses the job if another unfinished one has the same folder.
//
// The claim is given up if the cluster refuses the job, and by [Job.Close] if the job has ended without a
// result. So the same job can always be run again. If no answer comes the claim is kept, since there may
// be a job: repeat the call with the same idempotency key.
//
// A call whose context ends still takes a moment to learn its outcome, and to clean up.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/storage"
)

const (
	// answerGrace is how long an interrupted call still listens for its answer, without
	// which nobody would know whether there is a job.
	answerGrace = 2 * time.Second
	// discardTimeout bounds the removal of an output that will never be published.
	discardTimeout = 30 * time.Second
)

// A Launcher creates jobs on one cluster.
type Launcher struct {
	Client *client.Client
	// Warn, if set, is told of an output that could not be removed.
	Warn func(error)
}

// A Job is the one that a call created, or the one that had its idempotency key.
type Job struct {
	ID string
	// Spec is the spec that was sent or, if Existed, that of the existing job. In that case it is
	// nil if the job has left no record, or if the call named no output.
	Spec    *model.JobSpec
	Existed bool

	launcher Launcher
}

// Close removes the job's unpublished output if the job has failed or was killed. Call it
// when you stop following the job. It leaves alone a job that is still running.
func (j Job) Close(ctx context.Context) {
	if j.Spec.GetOutput() == nil {
		return
	}
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerGrace)
	defer cancel()
	if job, err := j.launcher.Client.Job(asking, j.ID); err == nil && Retriable(job) {
		j.launcher.discard(ctx, j.Spec.Output)
	}
}

// Submit claims the output folder at the URL output, unless that is "", and creates a job.
func (l Launcher) Submit(ctx context.Context, job *jobspec.Job, output, key string) (Job, error) {
	if output != "" {
		if err := job.ClaimOutput(ctx, output); err != nil {
			return l.earlierJob(ctx, key, job.Spec, err)
		} else if err := l.admitTasks(ctx, job.Spec.Output, ""); err != nil {
			return Job{}, err
		}
	}
	return l.create(ctx, job.Spec, key, func(ctx context.Context) (*api.SubmitResponse, error) {
		return l.Client.Submit(ctx, job, key)
	})
}

// Retriable reports whether a job has ended without succeeding. Such a job can be retried, and so can one that has
// lost results: see [NeedsRetry].
func Retriable(job *api.Job) bool {
	return job.State == model.State_FAILED || job.State == model.State_KILLED
}

// NeedsRetry reports whether a retry would have tasks to run: the job has ended without succeeding, or the results of
// some of its tasks are gone.
func NeedsRetry(why *api.ExplainJobResponse) bool { return Retriable(why.Job) || why.Missing > 0 }

// Retry claims the output folder of the job old again, and creates its retry. spec is old's
// spec.
func (l Launcher) Retry(ctx context.Context, old *api.Job, spec *model.JobSpec, amendments *jobspec.Job, key string) (Job, error) {
	// If the job cannot be retried, leave its folder alone. The cluster's refusal will say why.
	if spec.GetOutput() != nil && Retriable(old) {
		if err := l.recordInput(ctx, old, spec, amendments); err != nil {
			return Job{}, err
		}
		if err := amendments.ReclaimOutput(ctx, spec); err != nil {
			id, _ := model.ParseJobID(old.Id) // the cluster wrote it
			wanted := proto.CloneOf(spec)
			wanted.Retry = &model.Retry{Of: uint64(id)}
			return l.earlierJob(ctx, key, wanted, err)
		} else if err := l.admitTasks(ctx, amendments.Spec.Output, old.User); err != nil {
			return Job{}, err
		}
	}
	retry, err := l.create(ctx, amendments.Spec, key, func(ctx context.Context) (*api.SubmitResponse, error) {
		return l.Client.Retry(ctx, old.Id, amendments, key)
	})
	if err == nil {
		l.discard(ctx, spec.GetOutput()) // what the old job staged will never be published
	}
	return retry, err
}

// recordInput gives the retry of a streaming job its InputManifest. It fails if the old job's splits no
// longer fit their files.
func (l Launcher) recordInput(ctx context.Context, old *api.Job, spec *model.JobSpec, retry *jobspec.Job) (err error) {
	if spec.MapReduce == nil {
		return nil
	}
	var splits []model.Split
	for task, err := range l.Client.Tasks(ctx, old.Id) {
		if err != nil {
			return err
		} else if len(splits) == int(spec.Maps()) {
			break
		}
		split, err := model.ParseSplit(task.Item)
		if err != nil {
			return fmt.Errorf("cannot tell the input of %s: %w", old.Id, err)
		}
		splits = append(splits, split)
	}
	if err := checkS3Server(spec, splits); err != nil {
		return err
	}
	retry.InputManifest, err = inputs.Renew(ctx, splits)
	return err
}

// checkS3Server keeps the retry of a job that has its own S3 server from looking for its files at
// Amazon. The API shows only the names of settings, so the caller must say which server that is.
func checkS3Server(spec *model.JobSpec, splits []model.Split) error {
	inS3 := func(url string) bool { return strings.HasPrefix(url, "s3://") }
	usesS3 := inS3(spec.Output.Url) || slices.ContainsFunc(splits, func(s model.Split) bool { return inS3(s.URL) })
	hasServer := slices.ContainsFunc(spec.MapReduce.Settings, func(name []byte) bool { return string(name) == "fs.s3a.endpoint" })
	if usesS3 && hasServer && os.Getenv("AWS_ENDPOINT_URL_S3")+os.Getenv("AWS_ENDPOINT_URL") == "" {
		return errors.New("the job has its own S3 server, in fs.s3a.endpoint: to retry it, set AWS_ENDPOINT_URL to that server, and AWS's variables to its credentials")
	}
	return nil
}

// earlierJob handles a failed claim of an output folder. If a job has this idempotency key
// already, the call is a repeat and that job made the folder, so the job is returned. Otherwise
// claimErr is.
func (l Launcher) earlierJob(ctx context.Context, key string, wanted *model.JobSpec, claimErr error) (Job, error) {
	if key == "" || !errors.Is(claimErr, jobspec.ErrOutputExists) {
		return Job{}, claimErr
	}
	job, err := l.Client.JobWithKey(ctx, key)
	if errors.Is(err, client.ErrNotFound) {
		return Job{}, claimErr
	} else if err != nil {
		return Job{}, err
	}
	spec, err := l.Client.Spec(ctx, job.Id)
	if spec != nil && spec.WorkDigest() != wanted.WorkDigest() {
		return Job{}, &model.KeyReusedError{Key: key, Job: job.Id}
	}
	return Job{ID: job.Id, Spec: spec, Existed: true, launcher: l}, err
}

// create makes a call that sends a spec. Afterwards it gives up the claim on the spec's output,
// unless the job that it returns uses that claim, or the outcome is unknown.
func (l Launcher) create(ctx context.Context, sent *model.JobSpec, key string, call func(context.Context) (*api.SubmitResponse, error)) (Job, error) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, cancel) })()

	created, err := call(graced)
	switch _, unknown := errors.AsType[*client.UnknownOutcomeError](err); {
	case unknown: // there may be a job, which needs its output
		return Job{}, err
	case err != nil:
		l.discard(ctx, sent.Output)
		return Job{}, err
	case !created.Existed, key == "": // a random key can have been used only by an earlier try of this call
		return Job{ID: created.Job, Spec: sent, launcher: l}, nil
	case sent.Output == nil:
		return Job{ID: created.Job, Existed: true, launcher: l}, nil
	}
	spec, err := l.Client.Spec(ctx, created.Job)
	if err != nil {
		return Job{}, err
	}
	// The existing job may be our own, from an earlier try whose answer was lost. It then has our
	// staging folder.
	if spec.GetOutput().GetStaging() != sent.Output.Staging {
		l.discard(ctx, sent.Output)
	}
	return Job{ID: created.Job, Spec: spec, Existed: true, launcher: l}, nil
}

// discard removes what there is of an unpublished output, which may be nil.
func (l Launcher) discard(ctx context.Context, output *model.Output) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	if err := jobspec.DiscardOutput(ctx, output); err != nil && l.Warn != nil {
		l.Warn(fmt.Errorf("%w; remove %s before you run this again", err, storage.Display(output.GetUrl())))
	}
}
