package client

import (
	"context"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
)

// AddUser returns the contents of a new user's key file. The private key is made
// here, and the cluster never sees it.
func (c *Client) AddUser(ctx context.Context, name string, role identity.Role) (keyFile []byte, err error) {
	application, err := identity.Apply()
	if err != nil {
		return nil, err
	}
	req := &api.AddUserRequest{Name: name, Role: string(role), PublicKey: application.PublicKey}
	res, err := ask(ctx, c, bind(api.NewUsersClient, api.UsersClient.AddUser, req))
	if err != nil {
		return nil, err
	}
	return application.KeyFile(res.Certificates), nil
}

// Users returns the keys that AddUser has made, revoked ones included, by name.
func (c *Client) Users(ctx context.Context) ([]*api.User, error) {
	res, err := ask(ctx, c, bind(api.NewUsersClient, api.UsersClient.ListUsers, &api.ListUsersRequest{}))
	return res.GetUsers(), err
}

// RevokeUser refuses a user's key from now on. The user's jobs go on.
func (c *Client) RevokeUser(ctx context.Context, name string) (*api.User, error) {
	return ask(ctx, c, bind(api.NewUsersClient, api.UsersClient.RevokeUser, &api.RevokeUserRequest{Name: name}))
}
