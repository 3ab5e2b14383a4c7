package client

import (
	"context"
	"time"

	"github.com/drover/drover/node/api"
)

// Usage returns what a user, or with "" each user, has had of the cluster since a time. The zero time means all
// that is recorded.
func (c *Client) Usage(ctx context.Context, since time.Time, user string) (*api.GetUsageResponse, error) {
	return ask(ctx, c, bind(api.NewUsageClient, api.UsageClient.GetUsage, &api.GetUsageRequest{SinceMs: boundMs(since), User: user}))
}
