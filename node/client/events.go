package client

import (
	"context"
	"iter"

	"github.com/drover/drover/node/api"
)

// JobEvents yields a job's stored events, oldest first. With follow it is a wait: it also
// yields each new event, once, until the job has ended. An error ends the sequence.
func (c *Client) JobEvents(ctx context.Context, job string, follow bool) iter.Seq2[*api.Event, error] {
	return c.events(ctx, follow, func(after uint64, hold uint32, last *api.ListEventsResponse) rpc[*api.ListEventsResponse] {
		req := &api.ListJobEventsRequest{Job: job, After: after, HoldMs: hold}
		if last != nil {
			req.Job = last.Job // a bare number may come to mean another job
		}
		return bind(api.NewJobsClient, api.JobsClient.ListJobEvents, req)
	})
}

// ClusterEvents is JobEvents for the cluster, whose events have no end.
func (c *Client) ClusterEvents(ctx context.Context, follow bool) iter.Seq2[*api.Event, error] {
	return c.events(ctx, follow, func(after uint64, hold uint32, _ *api.ListEventsResponse) rpc[*api.ListEventsResponse] {
		return bind(api.NewClusterClient, api.ClusterClient.ListEvents, &api.ListEventsRequest{After: after, HoldMs: hold})
	})
}

// An eventCall asks for the events past a seq. last is the answer before, or nil.
type eventCall func(after uint64, holdMs uint32, last *api.ListEventsResponse) rpc[*api.ListEventsResponse]

func (c *Client) events(ctx context.Context, follow bool, list eventCall) iter.Seq2[*api.Event, error] {
	return func(yield func(*api.Event, error) bool) {
		if !follow {
			page, err := ask(ctx, c, list(0, 0, nil))
			yieldPage(yield, page.GetEvents(), err)
			return
		}
		var last *api.ListEventsResponse
		for after := uint64(0); !last.GetEnded(); {
			page, err := await(ctx, c, list(after, holdMs, last))
			if !yieldPage(yield, page.GetEvents(), err) {
				return
			}
			if last = page; len(page.Events) > 0 {
				after = page.Events[len(page.Events)-1].Seq
			}
		}
	}
}
