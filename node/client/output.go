package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

// An Output names the stdout, the stderr or the files of one attempt at a task.
type Output struct {
	Job string
	// Task is the task's number.
	Task uint64
	// Attempt is one of the task's Attempts, such as its Last; nil is ErrNotFound. If its result
	// holds the whole output, that is used, and no call is made.
	Attempt *model.Attempt
	Stream  model.Stream
	// From is how many of its first bytes to pass over.
	From uint64
}

// ReadOutput copies to w what an attempt has written so far. Where the middle of
// a long stderr was dropped, a line says so.
//
// Output that cannot be reached is named in an error that wraps ErrOutputLost.
func (c *Client) ReadOutput(ctx context.Context, w io.Writer, o Output) error {
	return (&outputCopy{Output: o, client: c, to: w, offset: o.From}).run(ctx)
}

// FollowOutput is ReadOutput as a wait: it copies the output as it comes, until the attempt has
// ended. If the tracker is unreachable, as in a restart, it waits for 10 seconds or a third of
// Config.Timeout, whichever is less. All reads from one tracker share that wait.
func (c *Client) FollowOutput(ctx context.Context, w io.Writer, o Output) error {
	return (&outputCopy{Output: o, client: c, to: w, offset: o.From, follow: true}).run(ctx)
}

// ReportDelivery says how much of its stdout the submitter of a job has read: see jobspec.Job.Followed.
func (c *Client) ReportDelivery(ctx context.Context, job string, d *model.Delivery) error {
	_, err := ask(ctx, c, bind(api.NewJobsClient, api.JobsClient.ReportDelivery, &api.ReportDeliveryRequest{Job: job, Delivery: d}))
	return err
}

// An outputCopy is a ReadOutput or FollowOutput in progress.
type outputCopy struct {
	Output
	client *Client
	to     io.Writer
	follow bool
	offset uint64
}

func (o *outputCopy) run(ctx context.Context) error {
	if o.Attempt == nil {
		return &kindError{ErrNotFound, fmt.Sprintf("task %d has no attempt to read: it has not started, or is inherited from a job that has left no record", o.Task)}
	}
	for awaited := false; ; {
		if whole, ok := o.replicated(); ok {
			return o.write(whole[min(o.offset, uint64(len(whole))):])
		}
		err := o.fromTracker(ctx)
		if !errors.Is(err, ErrOutputLost) && !errors.Is(err, ErrNotFound) {
			return err
		}
		// The tracker of an unfinished attempt may yet start it, or come back.
		if o.follow && o.Attempt.Result == nil {
			stillThere, refreshErr := o.refresh(ctx)
			if refreshErr != nil {
				return refreshErr
			}
			if stillThere {
				continue
			}
		}
		if o.follow && o.Attempt.Result.RanToEnd() && errors.Is(err, ErrOutputLost) && !awaited {
			var waitErr error
			if awaited, waitErr = o.client.awaitTracker(ctx, o.Attempt.Tracker); waitErr != nil {
				return waitErr
			}
			if awaited {
				continue
			}
		}
		return fmt.Errorf("cannot read the %s of task %d: %w", strings.ToLower(o.Stream.String()), o.Task, o.writeStderrTail(err))
	}
}

// replicated returns the output if the attempt's result holds all of it.
func (o *outputCopy) replicated() ([]byte, bool) {
	if !o.Attempt.Result.RanToEnd() {
		return nil, false // its end was not seen, so its sizes mean nothing
	}
	held, size := o.Attempt.Result.Tail(o.Stream)
	return held, uint64(len(held)) == size
}

func (o *outputCopy) fromTracker(ctx context.Context) error {
	for {
		piece, err := o.nextPiece(ctx)
		if err != nil {
			return err
		}
		if len(piece.Data) > 0 {
			o.client.trackerOutages.end(o.Attempt.Tracker)
		}
		if piece.Offset > o.offset {
			if _, err := fmt.Fprintf(o.to, "\n[drover: %d bytes were dropped here]\n", piece.Offset-o.offset); err != nil {
				return err
			}
			o.offset = piece.Offset
		}
		if err := o.write(piece.Data); err != nil {
			return err
		}
		if piece.Eof || len(piece.Data) == 0 && !o.follow {
			return o.checkWhole()
		}
	}
}

// writeStderrTail falls back on the end of stderr that the attempt's result holds, when the
// full log is lost. It does nothing if part of the log has been written already.
func (o *outputCopy) writeStderrTail(lost error) error {
	tail := o.Attempt.Result.GetStderrTail()
	if o.Stream != model.Stream_STDERR || o.offset > 0 || len(tail) == 0 {
		return lost
	}
	if err := o.write(tail); err != nil {
		return err
	}
	return fmt.Errorf("only its last %d bytes are available: %w", len(tail), lost)
}

// checkWhole fails if the tracker had fewer bytes than the attempt's result says, so that a
// truncated copy is not taken for the task's output.
func (o *outputCopy) checkWhole() error {
	if _, size := o.Attempt.Result.Tail(o.Stream); o.Stream != model.Stream_STDERR && o.offset < size {
		return &kindError{ErrOutputLost, fmt.Sprintf("tracker %s has only %d of its %d bytes", o.Attempt.Tracker, o.offset, size)}
	}
	return nil
}

func (o *outputCopy) nextPiece(ctx context.Context) (*api.ReadOutputResponse, error) {
	req := &api.ReadOutputRequest{Job: o.Job, Number: o.Task, Attempt: o.Attempt.Number, Stream: o.Stream, Offset: o.offset}
	read := bind(api.NewJobsClient, api.JobsClient.ReadOutput, req)
	if !o.follow {
		return askWithin(ctx, o.client, o.client.timeout, route.Held, read)
	}
	req.HoldMs = holdMs
	return await(ctx, o.client, read)
}

// refresh pauses, and then learns what has become of the attempt. It reports
// whether there is any point in trying again.
func (o *outputCopy) refresh(ctx context.Context) (bool, error) {
	if err := o.client.pause(ctx, o.Job, batchDelayMs); err != nil {
		return false, err
	}
	task, err := o.client.WaitAttempt(ctx, o.Job, o.Task, o.Attempt.Number, nil)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return a.Number == o.Attempt.Number })
	if i < 0 {
		return false, nil
	}
	o.Attempt = task.Attempts[i]
	return o.Attempt.Result != nil || !task.State.Finished(), nil
}

func (o *outputCopy) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	o.offset += uint64(len(data))
	_, err := o.to.Write(data)
	return err
}
