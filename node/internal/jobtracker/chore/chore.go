// Package chore repeats a jobtracker's background work: often while the state changes,
// and seldom while it does not, since waking up is most of what an idle daemon costs.
package chore

import (
	"context"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
)

// Idle is the longest that a chore waits for news. It is how soon one notices what
// the state does not tell, such as a disk that has failed.
const Idle = 2 * time.Second

// A Rest is the wait before a chore's next step. The zero Rest is none.
type Rest struct {
	For time.Duration
	// Until, if set, prolongs the rest until it is closed, or Idle has passed.
	Until <-chan struct{}
}

// Repeat calls step until ctx ends, and rests as it says.
func Repeat(ctx context.Context, step func() Rest) {
	for ctx.Err() == nil {
		rest := step()
		over := time.Now().Add(rest.For)
		if rest.Until != nil {
			select {
			case <-rest.Until:
			case <-time.After(Idle):
			case <-ctx.Done():
			}
		}
		wait.For(ctx, time.Until(over))
	}
}
