package client

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

// Status returns the leader's view of the cluster or, without a leader, that of
// any jobtracker.
func (c *Client) Status(ctx context.Context) (*api.StatusResponse, error) {
	status, err := c.bestStatus(ctx)
	if err == nil && (status.Leader == "" || status.Format == 0) {
		// Only a leader knows which attempts are merely queued, and one that gives no format does not say.
		for _, share := range status.Shares {
			share.UsedSlots = min(share.Slots, status.Slots)
			status.UsedSlots = min(status.UsedSlots+share.Slots, status.Slots)
		}
	}
	return status, err
}

func (c *Client) bestStatus(ctx context.Context) (*api.StatusResponse, error) {
	first, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.Status, &api.StatusRequest{}))
	if err != nil || first.Leader != "" {
		return first, err
	}

	// The jobtracker that answered may be partitioned, or have lost its data, while the others
	// have a leader. Ask around briefly for a better answer.
	ctx, cancel := context.WithTimeout(ctx, 2*route.Quick)
	defer cancel()
	led, err := route.Call(ctx, c.router, route.Quick, func(ctx context.Context, conn *connect.Client) (*api.StatusResponse, error) {
		res, err := api.NewClusterClient(conn).Status(ctx, new(api.StatusRequest))
		if err == nil && res.Leader == "" {
			err = errors.New("no leader")
		}
		return res, err
	})
	if err != nil {
		return first, nil
	}
	return led, nil
}

// Transfer moves leadership to the named jobtracker, or with no name to any
// other that is caught up. It returns the new leader's name.
func (c *Client) Transfer(ctx context.Context, to string) (string, error) {
	req := &api.TransferRequest{To: to}
	// Name the leader to replace, so that a retry of this call does not also replace its
	// successor.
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

// OkToStop tells whether the cluster would keep its quorum without the named jobtrackers.
func (c *Client) OkToStop(ctx context.Context, names ...string) (*api.OkToStopResponse, error) {
	return askWithin(ctx, c, c.timeout, route.Held, bind(api.NewClusterClient, api.ClusterClient.OkToStop, &api.OkToStopRequest{Names: names}))
}

// SafeMode tells whether the cluster is in safe mode, and why.
func (c *Client) SafeMode(ctx context.Context) (*api.SafeMode, error) {
	return ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.GetSafeMode, &api.GetSafeModeRequest{}))
}

// SetSafeMode stops submits and assignments, or allows them again.
func (c *Client) SetSafeMode(ctx context.Context, on bool) (*api.SafeMode, error) {
	return ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.SetSafeMode, &api.SetSafeModeRequest{On: on}))
}

// RemoveJobtracker takes a jobtracker out of the cluster, and frees its name. If it is running,
// it exits. The call is refused if the rest would have no quorum.
func (c *Client) RemoveJobtracker(ctx context.Context, name string) error {
	req := &api.RemoveJobtrackerRequest{Name: name}
	if err := checkText(req.ProtoReflect()); err != nil {
		return err
	}
	before, err := c.Status(ctx)
	if err != nil {
		return err
	}
	for _, j := range before.Jobtrackers {
		if j.Name == name {
			req.Id = j.Id
		}
	}
	_, err = askWithin(ctx, c, c.timeout, route.Held, bind(api.NewClusterClient, api.ClusterClient.RemoveJobtracker, req))
	if errors.Is(err, ErrNotFound) && req.Id != "" {
		return nil // the answer to an earlier try was lost
	}
	return err
}

// Check has every replica test its invariants, and compares their states at one
// log index. A failed check is no error: see Ok.
func (c *Client) Check(ctx context.Context) (*api.CheckResponse, error) {
	return askWithin(ctx, c, c.timeout, route.Held, bind(api.NewClusterClient, api.ClusterClient.Check, &api.CheckRequest{}))
}

// requireFormat refuses a feature unless the cluster's active format has it. It is for those that a leader of an
// earlier release would misread.
func (c *Client) requireFormat(ctx context.Context, format uint32, feature string) error {
	for {
		status, err := c.Status(ctx)
		switch {
		case err != nil, status.Format >= format:
			return err
		case status.Leader != "":
			return &kindError{ErrRefused, fmt.Sprintf("%s needs format %d, which the cluster moves to once all its jobtrackers are upgraded; `drover cluster status` shows their versions", feature, format)}
		}
		if _, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.GetSafeMode, new(api.GetSafeModeRequest))); err != nil { // this waits for a leader
			return err
		}
	}
}
