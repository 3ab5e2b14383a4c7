package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// maxAbandoned limits the calls that may be stuck in the store after their callers have left.
// On a hung mount, each of them holds an OS thread.
const maxAbandoned = 1000

// A call is one operation on the store. It runs in a goroutine of its own, so that its caller
// can return when its context ends: neither a system call nor the HDFS client can be
// interrupted.
type call struct {
	ctx    context.Context // ends with the caller's, at Close, or by cancel
	cancel context.CancelCauseFunc
	folder *Folder
	done   chan struct{}
	err    error // set before done is closed
}

// start begins a call on a name, unless it can be refused at once. The caller must
// cancel the call in the end.
func (f *Folder) start(ctx context.Context, name string, run func(ctx context.Context, name string) error) (*call, error) {
	name, err := checkName(name)
	if err := cmp.Or(err, f.ended(ctx)); err != nil {
		return nil, err
	}
	if f.abandoned.Load() >= maxAbandoned {
		return nil, fmt.Errorf("%d earlier calls are still unanswered", maxAbandoned)
	}

	c := &call{folder: f, done: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(f.lifetime, func() { c.cancel(context.Cause(f.lifetime)) })
	go func() {
		defer close(c.done)
		defer stopWatching()
		if c.err = run(c.ctx, name); c.err != nil && c.ctx.Err() != nil {
			c.err = reason(c.ctx) // rather than how the library words an interruption
		}
	}()
	return c, nil
}

// ended returns an error if the Folder is closed or ctx has ended. A call's own context
// hears of a Close only a moment later.
func (f *Folder) ended(ctx context.Context) error {
	return cmp.Or(context.Cause(f.lifetime), reason(ctx))
}

// wait returns the call's error. Once its context has ended it waits at most grace longer, and
// then abandons the call.
func (c *call) wait(grace time.Duration) error {
	select {
	case <-c.done:
		return c.err
	case <-c.ctx.Done():
	}
	select {
	case <-c.done:
		return c.err
	case <-time.After(grace):
	}
	c.folder.abandoned.Add(1)
	go func() {
		<-c.done
		c.folder.abandoned.Add(-1)
	}()
	return reason(c.ctx)
}

// callValue runs an operation as a call, and returns its value. op names it in errors.
func callValue[T any](ctx context.Context, f *Folder, op, name string, run func(ctx context.Context, name string) (T, error)) (T, error) {
	var answer, none T
	c, err := f.start(ctx, name, func(ctx context.Context, name string) (err error) {
		answer, err = run(ctx, name)
		return err
	})
	if err != nil {
		return none, f.fail(op, name, err)
	}
	defer c.cancel(nil)
	if err := c.wait(0); err != nil {
		return none, f.fail(op, name, err)
	}
	return answer, nil
}

// callVoid is callValue for an operation that returns only an error.
func callVoid(ctx context.Context, f *Folder, op, name string, run func(ctx context.Context, name string) error) error {
	_, err := callValue(ctx, f, op, name, func(ctx context.Context, name string) (struct{}, error) {
		return struct{}{}, run(ctx, name)
	})
	return err
}

// reason says why a context ended, if it has, in an error that is both its Err and its Cause.
func reason(ctx context.Context) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); err != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}
