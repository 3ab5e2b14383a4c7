package apiserver

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type usersService struct{ *Server }

func (s usersService) AddUser(ctx context.Context, req *api.AddUserRequest) (*api.AddUserResponse, error) {
	certificates, id, err := s.Key.Certify(req.Name, identity.Role(req.Role), req.PublicKey)
	if err = cmp.Or(err, checkAccount(req.Account)); err != nil {
		return nil, invalid(err)
	}
	user := &model.User{Account: req.Account, Name: id.Name, Role: req.Role, Fingerprint: []byte(id.Fingerprint), AddedBy: callerIn(ctx).Name, ExpiresMs: id.Expires.UnixMilli()}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_AddUser{AddUser: user}}); err != nil {
		return nil, err
	}
	return &api.AddUserResponse{User: s.describe(s.FSM.View().User(id.Fingerprint)), Certificates: certificates}, nil
}

func (s usersService) ListUsers(ctx context.Context, _ *api.ListUsersRequest) (*api.ListUsersResponse, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	res := new(api.ListUsersResponse)
	for _, user := range usersByName(s.FSM.View()) {
		res.Users = append(res.Users, s.describe(user))
	}
	return res, nil
}

func (s usersService) RevokeUser(ctx context.Context, req *api.RevokeUserRequest) (*api.User, error) {
	if initIdentity(identity.Role(req.Name)).IsFounding() {
		return nil, invalid(errors.New("the keys that `drover init` wrote cannot be revoked; keep admin.key locked away, and work with keys from `drover user add`"))
	}
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	// Find the user's active key. If there is none take the last revoked one, so that repeating
	// the call succeeds.
	var user *model.User
	for _, u := range usersByName(s.FSM.View()) {
		if strings.EqualFold(u.Name, req.Name) && (user == nil || user.RevokedBy != "") {
			user = u
		}
	}
	if user == nil {
		return nil, connect.Errorf(connect.CodeNotFound, "there is no user %.80q; `drover user list` shows them", req.Name)
	} else if string(user.Fingerprint) == callerIn(ctx).Fingerprint {
		return nil, invalid(errors.New("a key cannot revoke itself; use admin.key, or ask another admin"))
	}

	revoke := &model.RevokeUser{Fingerprint: user.Fingerprint, By: callerIn(ctx).Name}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_RevokeUser{RevokeUser: revoke}}); err != nil {
		return nil, err
	}
	return s.describe(s.FSM.View().User(string(user.Fingerprint))), nil
}

func usersByName(view *fsm.View) (users []*model.User) {
	for _, user := range view.Users() {
		users = append(users, user)
	}
	slices.SortStableFunc(users, func(a, b *model.User) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.AddedMs, b.AddedMs))
	})
	return users
}

func (s usersService) describe(u *model.User) *api.User {
	account := s.FSM.View().Account(u.GetName())
	return &api.User{
		Name: u.GetName(), Role: u.GetRole(), Fingerprint: hex.EncodeToString(u.GetFingerprint()),
		AddedBy: u.GetAddedBy(), AddedMs: u.GetAddedMs(), ExpiresMs: u.GetExpiresMs(), RevokedBy: u.GetRevokedBy(), RevokedMs: u.GetRevokedMs(),
		Account: account.GetName(), PrivateUid: account.GetPrivateUid(),
	}
}
