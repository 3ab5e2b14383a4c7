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
	// restartGrace is the longest that a read waits for a tracker to come back with its output.
	restartGrace = 10 * time.Second
	restartPoll  = 200 * time.Millisecond
)

// trackerOutages remembers when each tracker first failed to serve output. All tasks on that
// tracker then share one wait for it, rather than each waiting the whole grace.
type trackerOutages struct {
	grace time.Duration

	mu        sync.Mutex
	byTracker map[string]trackerOutage
}

type trackerOutage struct {
	since time.Time
	over  bool // the tracker has served output since
}

// begin records that a tracker failed to serve output, and returns when its outage began.
func (o *trackerOutages) begin(tracker string) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	known, ok := o.byTracker[tracker]
	if !ok || known.over && time.Since(known.since) > o.grace {
		known = trackerOutage{since: time.Now()}
		o.byTracker[tracker] = known
	}
	return known.since
}

func (o *trackerOutages) end(tracker string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if known, ok := o.byTracker[tracker]; ok {
		o.byTracker[tracker] = trackerOutage{since: known.since, over: true}
	}
}

// awaitTracker waits for a tracker that has failed to give output to be heard
// from again. It reports whether that happened within the grace.
func (c *Client) awaitTracker(ctx context.Context, name string) (bool, error) {
	for since := c.trackerOutages.begin(name); time.Since(since) < c.trackerOutages.grace; {
		waited := time.Since(since)
		res, err := await(ctx, c, listTrackers())
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(res.Trackers, func(t *api.Tracker) bool {
			return t.Name == name && t.State != "stopping" && !t.Lost() && t.SilentMs < waited.Milliseconds()
		}) {
			return true, nil
		}
		if !wait.For(ctx, restartPoll) {
			return false, ctx.Err()
		}
	}
	return false, nil
}
