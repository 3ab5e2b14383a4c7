package client

import (
	"context"

	"github.com/drover/drover/node/api"
)

// Trackers returns the trackers, by name.
func (c *Client) Trackers(ctx context.Context) ([]*api.Tracker, error) {
	res, err := ask(ctx, c, listTrackers())
	return res.GetTrackers(), err
}

func listTrackers() rpc[*api.ListTrackersResponse] {
	return bind(api.NewClusterClient, api.ClusterClient.ListTrackers, &api.ListTrackersRequest{})
}

// Tracker returns one tracker, with its running attempts.
func (c *Client) Tracker(ctx context.Context, name string) (*api.GetTrackerResponse, error) {
	return ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.GetTracker, &api.GetTrackerRequest{Name: name}))
}

// Drain has trackers take no more work until they are resumed, and returns their names.
func (c *Client) Drain(ctx context.Context, req *api.DrainTrackersRequest) ([]string, error) {
	res, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.DrainTrackers, req))
	return res.GetNames(), err
}

// Resume undoes Drain, and returns the names of the trackers.
func (c *Client) Resume(ctx context.Context, req *api.ResumeTrackersRequest) ([]string, error) {
	res, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.ResumeTrackers, req))
	return res.GetNames(), err
}

// Forget declares a tracker dead, so that its attempts start elsewhere at once.
func (c *Client) Forget(ctx context.Context, name string) error {
	_, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.ForgetTracker, &api.ForgetTrackerRequest{Name: name}))
	return err
}
