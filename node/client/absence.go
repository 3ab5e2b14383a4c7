package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"github.com/drover/drover/node/api"
)

const (
	// restartGrace is the most that a tracker is given to come back with its output.
	restartGrace = 10 * time.Second
	restartPoll  = 200 * time.Millisecond
)

// absences remembers since when trackers have failed to give output, so that the
// tasks on one tracker share one wait for it.
type absences struct {
	grace time.Duration

	mu        sync.Mutex
	byTracker map[string]absence
}

type absence struct {
	since time.Time
	over  bool // it has given output since
}

// begin notes a tracker's failure, and returns when its absence began.
func (a *absences) begin(tracker string) time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	known, ok := a.byTracker[tracker]
	if !ok || known.over && time.Since(known.since) > a.grace {
		known = absence{since: time.Now()}
		a.byTracker[tracker] = known
	}
	return known.since
}

func (a *absences) end(tracker string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, ok := a.byTracker[tracker]; ok {
		a.byTracker[tracker] = absence{since: known.since, over: true}
	}
}

// awaitTracker waits for a tracker that has failed to give output to be heard
// from again. It reports whether that happened within the grace.
func (c *Client) awaitTracker(ctx context.Context, name string) (bool, error) {
	for since := c.absences.begin(name); time.Since(since) < c.absences.grace; {
		waited := time.Since(since)
		res, err := await(ctx, c, listTrackers())
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(res.Trackers, func(t *api.Tracker) bool {
			return t.Name == name && t.State != "stopping" && t.SilentMs < waited.Milliseconds()
		}) {
			return true, nil
		}
		if !wait.For(ctx, restartPoll) {
			return false, ctx.Err()
		}
	}
	return false, nil
}
