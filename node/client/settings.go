package client

import (
	"context"

	"github.com/drover/drover/node/api"
)

// Settings returns the cluster's settings, by key.
func (c *Client) Settings(ctx context.Context) ([]*api.Setting, error) { return c.settings(ctx, "") }

// Setting returns one of the cluster's settings.
func (c *Client) Setting(ctx context.Context, key string) (*api.Setting, error) {
	settings, err := c.settings(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(settings) != 1 {
		return nil, &kindError{ErrNotFound, "give the key of a setting"}
	}
	return settings[0], nil
}

func (c *Client) settings(ctx context.Context, key string) ([]*api.Setting, error) {
	res, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.ListSettings, &api.ListSettingsRequest{Key: key}))
	return res.GetSettings(), err
}

// Set changes a setting, and returns it. A value that is refused changes nothing.
func (c *Client) Set(ctx context.Context, key, value string) (*api.Setting, error) {
	return c.set(ctx, &api.SetSettingRequest{Key: key, Value: &value})
}

// Unset gives a setting its default again, and returns it.
func (c *Client) Unset(ctx context.Context, key string) (*api.Setting, error) {
	return c.set(ctx, &api.SetSettingRequest{Key: key})
}

func (c *Client) set(ctx context.Context, req *api.SetSettingRequest) (*api.Setting, error) {
	res, err := ask(ctx, c, bind(api.NewClusterClient, api.ClusterClient.SetSetting, req))
	return res.GetSetting(), err
}
