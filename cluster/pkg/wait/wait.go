// Package wait sleeps under a context.
package wait

import (
	"context"
	"time"
)

// For sleeps for d and returns true, or returns false as soon as ctx ends. It returns true at
// once if d is not positive.
func For(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
