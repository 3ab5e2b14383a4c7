package client

import (
	"context"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
)

// AddUser returns the contents of a new user's key file. The private key is made
// here, and the cluster never sees it.
func (c *Client) AddUser(ctx context.Context, name string, role identity.Role) (keyFile []byte, err error) {
	return c.AddUserWithAccount(ctx, name, role, "")
}

// AddUserWithAccount is AddUser for a user whose tasks are to run as a Unix account.
func (c *Client) AddUserWithAccount(ctx context.Context, name string, role identity.Role, account string) (keyFile []byte, err error) {
	if account != "" {
		// A jobtracker of format 1 would add the user, and ignore the account.
		if status, err := c.Status(ctx); err != nil {
			return nil, err
		} else if status.Format == 0 {
			return nil, &kindError{ErrRefused, "this cluster's release knows no accounts; upgrade its jobtrackers"}
		}
	}
	application, err := identity.Apply()
	if err != nil {
		return nil, err
	}
	req := &api.AddUserRequest{Name: name, Role: string(role), PublicKey: application.PublicKey, Account: account}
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

// SetAccount has a user's later attempts run as a Unix account or, given "", as their private
// uid. It returns that uid.
func (c *Client) SetAccount(ctx context.Context, name, account string) (privateUID uint32, err error) {
	res, err := ask(ctx, c, bind(api.NewUsersClient, api.UsersClient.UpdateUser, &api.UpdateUserRequest{Name: name, Account: account}))
	return res.GetPrivateUid(), err
}

// TaskIdentities returns who a user's tasks may run as. An empty name means the caller.
func (c *Client) TaskIdentities(ctx context.Context, name string) (*api.GetTaskIdentitiesResponse, error) {
	return ask(ctx, c, bind(api.NewUsersClient, api.UsersClient.GetTaskIdentities, &api.GetTaskIdentitiesRequest{User: name}))
}
