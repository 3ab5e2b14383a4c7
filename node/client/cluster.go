package client

import (
	"context"
	"errors"
	"slices"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

// Status returns the leader's view of the cluster or, without a leader, that of
// any jobtracker.
func (c *Client) Status(ctx context.Context) (*api.StatusResponse, error) {
	return ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.Status, &api.StatusRequest{}))
}

// Trackers returns the trackers, by name.
func (c *Client) Trackers(ctx context.Context) ([]*api.Tracker, error) {
	res, err := ask(ctx, c, listTrackers())
	return res.GetTrackers(), err
}

func listTrackers() rpc[*api.ListTrackersResponse] {
	return bind(api.NewClusterClient, api.ClusterClient.ListTrackers, &api.ListTrackersRequest{})
}

// Transfer moves leadership to the named jobtracker, or with no name to any
// other that is caught up. It returns the new leader's name.
func (c *Client) Transfer(ctx context.Context, to string) (string, error) {
	req := &api.TransferRequest{To: to}
	// Naming the leader to replace keeps a repeated call from deposing the next.
	for req.To == "" && req.From == "" {
		// Unlike Status, this is answered only once there is a leader.
		if _, err := c.Trackers(ctx); err != nil {
			return "", err
		}
		status, err := c.Status(ctx)
		if err != nil {
			return "", err
		}
		req.From = status.Leader
	}
	res, err := askWithin(ctx, c, c.timeout, route.Held, bind(api.NewClusterClient, api.ClusterClient.Transfer, req))
	return res.GetLeader(), err
}

// RemoveJobtracker takes a jobtracker that is down out of the cluster, and frees
// its name.
func (c *Client) RemoveJobtracker(ctx context.Context, name string) error {
	remove := bind(api.NewClusterClient, api.ClusterClient.RemoveJobtracker, &api.RemoveJobtrackerRequest{Name: name})
	if err := checkText(remove.request.ProtoReflect()); err != nil {
		return err
	}
	before, err := c.Status(ctx)
	if err != nil {
		return err
	}
	_, err = askWithin(ctx, c, c.timeout, route.Held, remove)
	if errors.Is(err, ErrNotFound) && slices.ContainsFunc(before.Jobtrackers, func(j *api.Jobtracker) bool { return j.Name == name }) {
		return nil // the answer to an earlier try was lost
	}
	return err
}

// Check has every replica test its invariants, and compares their states at one
// log index. A failed check is no error: see Ok.
func (c *Client) Check(ctx context.Context) (*api.CheckResponse, error) {
	return askWithin(ctx, c, c.timeout, route.Held, bind(api.NewClusterClient, api.ClusterClient.Check, &api.CheckRequest{}))
}
