// Package periodic runs a jobtracker's periodic background work. The work runs often while the
// state changes, and seldom while it does not, since wakeups are most of an idle daemon's CPU
// time.
package periodic

import (
	"context"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
)

// Idle is the longest wait for a change of state. It bounds how late the work notices a change
// outside the state, such as a failed disk.
const Idle = 2 * time.Second

// A Delay says how long to wait before the next step. With the zero Delay it runs at once.
type Delay struct {
	// For is the shortest wait.
	For time.Duration
	// Until, if set, extends the wait until it is closed, or Idle has passed.
	Until <-chan struct{}
}

// Repeat calls step until ctx ends, and after each call waits as its result says.
func Repeat(ctx context.Context, step func() Delay) {
	for ctx.Err() == nil {
		delay := step()
		over := time.Now().Add(delay.For)
		if delay.Until != nil {
			select {
			case <-delay.Until:
			case <-time.After(Idle):
			case <-ctx.Done():
			}
		}
		wait.For(ctx, time.Until(over))
	}
}
