package executor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// An account is the user that tasks run as.
type account struct {
	name, home string
	// credential is nil for the current user.
	credential *syscall.Credential
}

func lookupAccount(name string) (account, error) {
	if name == "" {
		if u, err := user.Current(); err == nil {
			return account{name: u.Username, home: u.HomeDir}, nil
		}
		// A container may run under a uid that has no name.
		return account{name: cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid())), home: cmp.Or(os.Getenv("HOME"), "/")}, nil
	}
	u, err := user.Lookup(name)
	if errors.As(err, new(user.UnknownUserError)) {
		return account{}, fmt.Errorf("cannot run tasks as %q: this machine has no such user; create it, or give --run-as another", name)
	} else if err != nil {
		return account{}, fmt.Errorf("cannot run tasks as %q: %w", name, err)
	}
	a := account{name: u.Username, home: u.HomeDir}
	if u.Uid == strconv.Itoa(os.Geteuid()) {
		return a, nil
	}
	if os.Geteuid() != 0 {
		return account{}, fmt.Errorf("cannot run tasks as %q: only root can become another user; start the tracker as root, or leave out --run-as", name)
	}
	if a.credential, err = credentialOf(u); err != nil {
		return account{}, fmt.Errorf("cannot run tasks as %q: %w", name, err)
	}
	return a, nil
}

func credentialOf(u *user.User) (*syscall.Credential, error) {
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseInt(text, 10, 64) // macOS calls nobody -2
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}
