package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/jobspec"
)

// parallelPuts lets the leader commit several chunks with one write to disk.
const parallelPuts = 4

// Submit creates a job, unless the caller has used idempotencyKey before, in
// which case it returns that job. An empty key stands for a new, random one.
//
// If no answer comes, the error is an *UnknownOutcomeError.
func (c *Client) Submit(ctx context.Context, job *jobspec.Job, idempotencyKey string) (*api.SubmitResponse, error) {
	if err := jobspec.Validate(job.Spec); err != nil {
		return nil, &kindError{ErrRefused, err.Error()}
	}
	if slices.ContainsFunc(job.Spec.After, (*model.Dependency).GetEach) { // a leader of format 1 would take it for --after
		if err := c.requireFormat(ctx, 2, "--after-each"); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(job.Spec.After, (*model.Dependency).GetFailure) { // and this for --after-any
		if err := c.requireFormat(ctx, 2, "--after-fail"); err != nil {
			return nil, err
		}
	}
	return c.create(ctx, job, idempotencyKey, func(key string, chunks []*model.Chunk) (*api.SubmitResponse, error) {
		return ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.Submit, &api.SubmitRequest{IdempotencyKey: key, Spec: job.Spec, Chunks: chunks, Umask: job.Umask, Followed: job.Followed}))
	})
}

// Retry creates a new job that runs only those tasks of an ended job that did not succeed. For
// what amendments may hold, see api.RetryJobRequest; it may be nil. The key and the errors are
// as for Submit.
func (c *Client) Retry(ctx context.Context, job string, amendments *jobspec.Job, idempotencyKey string) (*api.SubmitResponse, error) {
	if amendments == nil {
		amendments = jobspec.New()
	}
	// A bare number could come to mean the retry itself.
	whole, err := c.Job(ctx, job)
	if err != nil {
		return nil, err
	}
	changes := proto.CloneOf(amendments.Spec)
	if amendments.OutputIsEmpty {
		changes.Retry = new(model.Retry) // a jobtracker of format 1 knows only this way to say it
	}
	return c.create(ctx, amendments, idempotencyKey, func(key string, chunks []*model.Chunk) (*api.SubmitResponse, error) {
		req := &api.RetryJobRequest{
			Job: whole.Id, IdempotencyKey: key, Amendments: changes, Chunks: chunks,
			OutputIsEmpty: amendments.OutputIsEmpty, DropLostSecrets: amendments.DropLostSecrets,
		}
		return askWithin(ctx, c, c.timeout, c.timeout/3, bind(api.NewJobsClient, api.JobsClient.RetryJob, req))
	})
}

// create sends a job's chunks, and makes the call that creates the job.
func (c *Client) create(ctx context.Context, job *jobspec.Job, key string, call func(key string, along []*model.Chunk) (*api.SubmitResponse, error)) (res *api.SubmitResponse, err error) {
	key = cmp.Or(key, rand.Text())
	if err := checkText((&api.SubmitRequest{IdempotencyKey: key, Spec: job.Spec}).ProtoReflect()); err != nil { // before any upload
		return nil, err
	}
	along, err := c.uploadIfLarge(ctx, job.Chunks)
	if err == nil {
		res, err = call(key, along)
	}
	if errors.Is(err, ErrNoAnswer) {
		return nil, &UnknownOutcomeError{IdempotencyKey: key, Err: err}
	}
	return res, err
}

// uploadIfLarge uploads a job's chunks, unless they are small enough to go along with its spec. It then returns them.
func (c *Client) uploadIfLarge(ctx context.Context, chunks []*model.Chunk) (along []*model.Chunk, _ error) {
	if proto.Size(&api.SubmitRequest{Chunks: chunks}) <= model.MaxChunkBytes {
		return chunks, nil
	}
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(parallelPuts)
	for _, chunk := range chunks {
		puts.Go(func() error {
			put := bind(api.NewJobsClient, api.JobsClient.PutChunk, &api.PutChunkRequest{Chunk: chunk})
			// On a slow link a chunk takes long, and sending it again elsewhere would not help.
			_, err := askWithin(ctx, c, c.timeout, route.Held, put)
			return err
		})
	}
	return nil, puts.Wait()
}
