// Package account finds the Unix identities that tasks run as.
package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/drover/drover/fsm/model"
)

// nobodyUID is the uid of nobody, to which the kernel and NFS also map users whom they do not know.
const nobodyUID = 65534

// An Account is a Unix identity.
type Account struct {
	Name, Home string
	// Credential is nil for the user of this process.
	Credential *syscall.Credential
	// Private means that it is only a uid, which the cluster has assigned. Name is then the Drover
	// user's, and Home is the caller's to fill in.
	Private bool
}

// UID is the account's user id.
func (a *Account) UID() uint32 {
	if a.Credential == nil {
		return uint32(os.Geteuid())
	}
	return a.Credential.Uid
}

// Nobody is an identity that owns nothing, for checking what any other user could do.
var Nobody = &Account{Name: "nobody", Home: "/", Credential: &syscall.Credential{Uid: nobodyUID, Gid: nobodyUID}}

// Current returns the user of this process.
func Current() *Account {
	if u, err := user.Current(); err == nil {
		return &Account{Name: u.Username, Home: u.HomeDir}
	}
	// A container may run under a uid that has no name.
	return &Account{Name: cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid())), Home: cmp.Or(os.Getenv("HOME"), "/")}
}

// Shared returns the account that --run-as names. Any will do, root included.
func Shared(ctx context.Context, name string) (*Account, error) {
	a, err := lookUp(ctx, name)
	switch {
	case errors.Is(err, errUnknown):
		return nil, fmt.Errorf("cannot run tasks as %q: this machine has no such user; create it, or give --run-as another", name)
	case err != nil:
		return nil, fmt.Errorf("cannot run tasks as %q: %w", name, err)
	case int(a.UID()) == os.Geteuid():
		a.Credential = nil
	case os.Geteuid() != 0:
		return nil, fmt.Errorf("cannot run tasks as %q: only root can become another user; start the tracker as root, or leave out --run-as", name)
	}
	return a, nil
}

// ErrLookupFailed means that the machine's directory of users gave no answer, so that an earlier
// one still holds.
var ErrLookupFailed = errors.New("cannot look up the account")

var errUnknown = errors.New("no such entry")

// Resolve returns the identity of a Drover user's tasks on this machine. It refuses a system
// account, and a private uid that some account or group has.
func Resolve(ctx context.Context, of *model.Account) (*Account, error) {
	if of.Name == "" {
		return private(ctx, of)
	}
	switch a, err := lookUp(ctx, of.Name); {
	case errors.Is(err, errUnknown):
		return nil, fmt.Errorf("there is no account %s; create it there, or change it with `drover user update %s --account`", of.Name, of.User)
	case err != nil:
		return nil, fmt.Errorf("%w %s: %w", ErrLookupFailed, of.Name, err)
	case a.UID() < firstUserUID || a.UID() == nobodyUID || a.Credential.Gid == 0:
		return nil, fmt.Errorf("%s is a system account; give a person's with `drover user update %s --account`", of.Name, of.User)
	default:
		return a, checkOnlyName(ctx, of, a.UID())
	}
}

// checkOnlyName refuses an alias of an account. The cluster tells accounts apart by name, so by an
// alias two users could get one uid.
func checkOnlyName(ctx context.Context, of *model.Account, uid uint32) error {
	name, err := userWithUID(ctx, uid)
	if err != nil {
		return fmt.Errorf("%w with the uid %d: %w", ErrLookupFailed, uid, err)
	} else if !strings.EqualFold(name, of.Name) {
		return fmt.Errorf("%s is only another name for the account %s; give that with `drover user update %s --account`", of.Name, name, of.User)
	}
	return nil
}

func private(ctx context.Context, of *model.Account) (*Account, error) {
	for _, find := range []func(context.Context, uint32) (string, error){userWithUID, groupWithGID} {
		if holder, err := find(ctx, of.PrivateUid); err == nil {
			return nil, fmt.Errorf("their private uid %d is the id of %s there; give them an account with `drover user update %s --account`, and move users.private-uids",
				of.PrivateUid, holder, of.User)
		} else if !errors.Is(err, errUnknown) {
			return nil, fmt.Errorf("%w with the uid %d: %w", ErrLookupFailed, of.PrivateUid, err)
		}
	}
	return &Account{Name: of.User, Private: true, Credential: &syscall.Credential{Uid: of.PrivateUid, Gid: of.PrivateUid}}, nil
}

// credentialOf parses a uid, a primary gid and the other gids.
func credentialOf(ids ...string) (*syscall.Credential, error) {
	var numbers []uint32
	for _, text := range ids {
		id, err := strconv.ParseInt(text, 10, 64) // macOS calls nobody -2
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, uint32(id))
	}
	return &syscall.Credential{Uid: numbers[0], Gid: numbers[1], Groups: numbers[2:]}, nil
}
