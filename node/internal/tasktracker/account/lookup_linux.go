package account

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/fsm/model"
)

// Drover is a static binary, in which os/user reads only /etc/passwd and /etc/group. The programs
// getent and id also ask LDAP, SSSD and whatever else the machine is set up for.

const (
	firstUserUID  = model.FirstUserUID
	lookupTimeout = 20 * time.Second
)

func lookUp(ctx context.Context, name string) (*Account, error) {
	entry, err := getent(ctx, "passwd", name)
	if err != nil {
		return nil, err
	} else if len(entry) < 6 {
		return nil, fmt.Errorf("getent passwd gave %d fields, and not 7", len(entry))
	}
	groups, err := output(ctx, "id", "-G", "--", entry[0])
	if err != nil {
		return nil, err
	}
	credential, err := credentialOf(append([]string{entry[2], entry[3]}, strings.Fields(groups)...)...)
	return &Account{Name: entry[0], Home: entry[5], Credential: credential}, err
}

func userWithUID(ctx context.Context, uid uint32) (string, error)  { return nameOf(ctx, "passwd", uid) }
func groupWithGID(ctx context.Context, gid uint32) (string, error) { return nameOf(ctx, "group", gid) }

func nameOf(ctx context.Context, database string, id uint32) (string, error) {
	entry, err := getent(ctx, database, strconv.FormatUint(uint64(id), 10))
	if err != nil {
		return "", err
	}
	return entry[0], nil
}

// getent returns the fields of one entry.
func getent(ctx context.Context, database, key string) ([]string, error) {
	const keyNotFound = 2
	line, err := output(ctx, "getent", database, key)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == keyNotFound {
		return nil, errUnknown
	}
	return strings.Split(line, ":"), err
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return strings.TrimSpace(string(out)), nil
}
