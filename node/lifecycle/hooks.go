// Package lifecycle starts the parts of a daemon in order, and stops them in
// order however the daemon ends.
//
// A [Service] is one part, and [NewComposite] makes one service of several.
// [Hooks] holds what must happen at shutdown, such as handing over leadership
// and then stopping the composite.
//
// Everything here is safe for concurrent use. The package watches no signal
// and never exits the process: the caller decides when to call [Hooks.Run].
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// defaultTimeout bounds shutdown work for which the caller gave no bound.
const defaultTimeout = 30 * time.Second

// ErrShuttingDown refuses a change to the hooks once they have begun to run.
var ErrShuttingDown = errors.New("shutdown is in progress")

// A Hook is one piece of work to do at shutdown.
type Hook struct {
	// Name identifies the hook.
	Name string
	// Priority orders hooks, highest first. Equals run in the order of Add.
	Priority int
	// Timeout ends Run's context, and the wait for it. Zero means 30 seconds.
	Timeout time.Duration
	Run     func(context.Context) error
}

// Hooks runs shutdown hooks, one at a time and each once.
type Hooks struct {
	log hclog.Logger

	done chan struct{} // closed when err is set
	err  error

	mu    sync.Mutex
	hooks []Hook // in running order; fixed once begun
	begun bool
}

// NewHooks returns an empty set of hooks that logs their failures to log.
func NewHooks(log hclog.Logger) *Hooks {
	return &Hooks{log: log, done: make(chan struct{})}
}

// Add registers a hook. If one of that name is registered, it stays as it is.
func (h *Hooks) Add(hook Hook) error {
	if hook.Name == "" || hook.Run == nil || hook.Timeout < 0 {
		return fmt.Errorf("shutdown hook %q needs a name, a Run function and a timeout that is not negative", hook.Name)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.begun {
		return ErrShuttingDown
	}
	if h.index(hook.Name) < 0 {
		h.hooks = append(h.hooks, hook)
		slices.SortStableFunc(h.hooks, func(a, b Hook) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	return nil
}

// Remove unregisters a hook, and reports whether it was registered.
func (h *Hooks) Remove(name string) (bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.begun {
		return false, ErrShuttingDown
	}
	i := h.index(name)
	if i >= 0 {
		h.hooks = slices.Delete(h.hooks, i, i+1)
	}
	return i >= 0, nil
}

// Has reports whether a hook is registered, during and after shutdown too.
func (h *Hooks) Has(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.index(name) >= 0
}

// InProgress reports whether Run has been called.
func (h *Hooks) InProgress() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.begun
}

// Run runs the hooks and returns all their failures. A hook that fails, panics
// or overruns does not hold up the rest; one that overruns is left running, and
// counts as [context.DeadlineExceeded]. Any later call waits for the first and
// returns the same result.
func (h *Hooks) Run() error {
	h.mu.Lock()
	first := !h.begun
	h.begun = true
	h.mu.Unlock()

	if first {
		h.err = h.runAll()
		close(h.done)
	}
	<-h.done
	return h.err
}

// Skip makes Run do nothing, unless it has begun. The process then ends as if it had crashed.
func (h *Hooks) Skip() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.begun {
		h.begun = true
		close(h.done)
	}
}

func (h *Hooks) index(name string) int {
	return slices.IndexFunc(h.hooks, func(hook Hook) bool { return hook.Name == name })
}

func (h *Hooks) runAll() error {
	var failures []error
	for _, hook := range h.hooks {
		h.log.Debug("running shutdown hook", "hook", hook.Name)
		if err := h.runOne(hook); err != nil {
			h.log.Warn("shutdown hook failed", "hook", hook.Name, "error", err)
			failures = append(failures, fmt.Errorf("shutdown hook %s: %w", hook.Name, err))
		}
	}
	return errors.Join(failures...)
}

// runOne gives the hook a goroutine of its own, so that one which ignores its
// context can be abandoned.
func (h *Hooks) runOne(hook Hook) error {
	timeout := cmp.Or(hook.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()

	result := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				h.log.Error("shutdown hook panicked", "hook", hook.Name, "stack", string(debug.Stack()))
				result <- fmt.Errorf("panic: %v", p)
			}
		}()
		result <- hook.Run(ctx)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("not finished after %s: %w", timeout, ctx.Err())
	}
}
