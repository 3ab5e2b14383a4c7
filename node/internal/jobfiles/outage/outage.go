// Package outage lets a task wait while a store is unavailable, so that it does not fail for that.
package outage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/storage"
)

// limit is how long one operation waits for its store.
const limit = 10 * time.Minute

// A Waiter repeats the operations of one attempt. The zero value tells nobody of its waits. It is safe
// for concurrent use.
type Waiter struct {
	// Notify is told what the attempt waits for, in words that follow "waits for", and is given "" when
	// the wait is over. The words are the same for all attempts that wait for one store.
	Notify func(waitsFor string)
	// Log is given the error with which each wait began.
	Log io.Writer

	mu      sync.Mutex
	waiting int       // operations
	since   time.Time // when the first of those began to wait
	gaveUp  atomic.Bool
}

// Is reports whether an error is a store's outage that nobody has waited for yet.
func Is(err error) bool { return errors.As(err, new(*storage.UnavailableError)) }

// Do calls op, and calls it again for as long as it fails with an outage, until ctx ends or ten
// minutes have passed since its first failure. Once a call has given up so, later ones do not wait.
// The error that it returns is never one for which [Is] holds.
func (w *Waiter) Do(ctx context.Context, op func() error) error {
	err := op()
	unavailable, ok := errors.AsType[*storage.UnavailableError](err)
	if !ok {
		return err
	}
	w.begin(unavailable.Store, err)
	defer w.end()

	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 100*time.Millisecond, 3*time.Second
	for deadline := time.Now().Add(limit); Is(err); err = op() {
		if w.gaveUp.Load() || time.Now().After(deadline) {
			w.gaveUp.Store(true)
			return fmt.Errorf("%s has been unavailable for %.0f minutes: %s", unavailable.Store, limit.Minutes(), err.Error())
		}
		if !wait.For(ctx, pace.NextBackOff()) {
			return context.Cause(ctx)
		}
	}
	return err
}

// Waiting reports whether any operation is waiting for its store. That is so for ten minutes at most, even
// if a repeated call never returns.
func (w *Waiter) Waiting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting > 0 && time.Since(w.since) < limit
}

func (w *Waiter) begin(store string, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting++; w.waiting > 1 {
		return
	}
	w.since = time.Now()
	if w.Log != nil {
		fmt.Fprintf(w.Log, "drover: waiting up to %.0f minutes for %s: %v\n", limit.Minutes(), store, cause)
	}
	if w.Notify != nil {
		w.Notify(store + ", which is unavailable")
	}
}

func (w *Waiter) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting--; w.waiting == 0 && w.Notify != nil {
		w.Notify("")
	}
}
