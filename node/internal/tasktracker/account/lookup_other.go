//go:build !linux

package account

import (
	"context"
	"errors"
	"os/user"
	"strconv"
)

// On macOS os/user asks the system's directory service, even in a binary without cgo.

const firstUserUID = 501

func lookUp(_ context.Context, name string) (*Account, error) {
	u, err := user.Lookup(name)
	if errors.As(err, new(user.UnknownUserError)) {
		return nil, errUnknown
	} else if err != nil {
		return nil, err
	}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	credential, err := credentialOf(append([]string{u.Uid, u.Gid}, groups...)...)
	return &Account{Name: u.Username, Home: u.HomeDir, Credential: credential}, err
}

func userWithUID(_ context.Context, uid uint32) (string, error) {
	u, err := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if errors.As(err, new(user.UnknownUserIdError)) {
		return "", errUnknown
	} else if err != nil {
		return "", err
	}
	return u.Username, nil
}

func groupWithGID(_ context.Context, gid uint32) (string, error) {
	g, err := user.LookupGroupId(strconv.FormatUint(uint64(gid), 10))
	if errors.As(err, new(user.UnknownGroupIdError)) {
		return "", errUnknown
	} else if err != nil {
		return "", err
	}
	return g.Name, nil
}
