package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/cli/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// Output that is not replicated takes a call for each task. To keep up, we make
// many at once for short outputs. A long one is copied in its turn.
const (
	prefetchTasks = 32
	prefetchBytes = 256 << 10
)

// maxNamedLosses is how many tasks with unreachable output are named one by one.
const maxNamedLosses = 10

// printResults prints each task's stdout whole and in order, until the job
// ends, and returns its outcome. With asJSON it adds them to that instead.
func (w *watch) printResults(ctx context.Context, asJSON *screen.JSONArray) error {
	p := &resultPrinter{watch: w, asJSON: asJSON}
	job, err := w.Follow(ctx, w.job, func(job *api.Job, tasks []*api.Task) error {
		for batch := range slices.Chunk(tasks, prefetchTasks) {
			if err := p.print(ctx, job, batch); err != nil {
				return err
			}
		}
		if err := w.screen.Flush(); err != nil {
			return err
		}
		w.showProgress(ctx, job)
		return nil
	})
	if err != nil {
		return err
	}
	if asJSON != nil {
		if err := errors.Join(asJSON.End(), w.screen.Flush()); err != nil {
			return err
		}
	}
	return w.conclude(ctx, job, p.losses)
}

type resultPrinter struct {
	*watch
	asJSON *screen.JSONArray
	// losses counts the tasks whose stdout could not be read.
	losses int
}

// A result is a finished task's output, on its way to the screen.
type result struct {
	task           *api.Task
	stdout, stderr fetch
}

func (p *resultPrinter) print(ctx context.Context, job *api.Job, tasks []*api.Task) error {
	var (
		results = make([]*result, 0, len(tasks))
		fetches sync.WaitGroup
	)
	for _, task := range tasks {
		attempt := lastAttempt(task)
		if !ranToEnd(attempt) {
			continue
		}
		r := &result{task: task}
		results = append(results, r)
		r.stdout.start(ctx, p.Client, &fetches, outputOf(job.Id, task, attempt, model.Stream_STDOUT), attempt.Result.StdoutSize)
		if p.throwaway { // the logs will not be there to ask for
			r.stderr.start(ctx, p.Client, &fetches, outputOf(job.Id, task, attempt, model.Stream_STDERR), attempt.Result.StderrSize)
		}
	}
	fetches.Wait()

	for _, r := range results {
		if err := p.printStdout(r); errors.Is(err, client.ErrOutputLost) {
			if p.losses++; p.losses <= maxNamedLosses {
				p.sayInOrder(err)
			}
		} else if err != nil {
			return err
		}
		if err := p.relayStderr(r); errors.Is(err, client.ErrOutputLost) {
			p.sayInOrder(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *resultPrinter) printStdout(r *result) error {
	if p.asJSON == nil {
		return r.stdout.copyTo(p.screen)
	}
	var stdout bytes.Buffer
	if err := r.stdout.copyTo(&stdout); err != nil {
		return err
	}
	return p.asJSON.Add(newOutputJSON(r.task, lastAttempt(r.task), model.Stream_STDOUT, stdout.Bytes()))
}

func (p *resultPrinter) relayStderr(r *result) error {
	if r.stderr.read == nil {
		return nil
	}
	if err := p.screen.Flush(); err != nil {
		return err
	}
	return r.stderr.copyTo(p.screen.Stderr())
}

func (p *resultPrinter) sayInOrder(err error) {
	_ = p.screen.Flush() // the next one repeats the error
	p.screen.Say("%v", err)
}

// A fetch is one output of one task. The zero fetch is an empty output.
type fetch struct {
	read func(io.Writer) error
}

// start reads a short output ahead of its turn, as one of group.
func (f *fetch) start(ctx context.Context, c *client.Client, group *sync.WaitGroup, output client.Output, size uint64) {
	if size == 0 {
		return
	}
	// The attempt has ended, but following it outlasts an outage.
	f.read = func(w io.Writer) error { return c.FollowOutput(ctx, w, output) }
	if size > prefetchBytes {
		return
	}
	group.Go(func() {
		var ahead bytes.Buffer
		readErr := f.read(&ahead)
		f.read = func(w io.Writer) error {
			if readErr != nil {
				return readErr
			}
			_, err := ahead.WriteTo(w)
			return err
		}
	})
}

func (f *fetch) copyTo(w io.Writer) error {
	if f.read == nil {
		return nil
	}
	return f.read(w)
}

// conclude returns the outcome of a job whose results were printed, but for
// those of a number of tasks.
func (w *watch) conclude(ctx context.Context, job *api.Job, losses int) error {
	outcome := w.outcome(ctx, job)
	if losses == 0 {
		return outcome
	}
	incomplete := fmt.Sprintf("the output of %s lacks %s; bring the trackers back, or run those tasks again", job.Id, plural(losses, "task"))
	if outcome == nil {
		return exitWith(exitRefused, "%s", incomplete)
	}
	w.screen.Say("%s", incomplete)
	return outcome
}

func outputOf(job string, task *api.Task, attempt *model.Attempt, stream model.Stream) client.Output {
	return client.Output{Job: job, Task: task.Number, Attempt: attempt, Stream: stream}
}

// lastAttempt returns nil for a task that has had none.
func lastAttempt(task *api.Task) *model.Attempt {
	return (&model.Task{Attempts: task.GetAttempts()}).Last()
}

// ranToEnd reports whether an attempt ended by itself, so that its output is whole.
func ranToEnd(attempt *model.Attempt) bool {
	outcome := attempt.GetResult().GetOutcome()
	return outcome == model.Result_SUCCEEDED || outcome == model.Result_FAILED
}
