// Package usercmd holds the commands for people's keys: `drover user`, login and logout.
package usercmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const roleHelp = `  viewer  sees jobs and the cluster, but no output or logs
  user    also submits jobs, and kills and reads their own
  admin   does everything`

type userAdd struct {
	role    flagvalue.Choice
	account flagvalue.NonEmpty
	cluster base.ConnectFlags
}

func (a *userAdd) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Make a key for a person or a program",
		Long: `Make a key for a person or a program, and write it to stdout. Redirect that to a new
file, which is then made readable by you alone. The private key is made here, and the
cluster keeps no copy. To replace a key or change its role, revoke it and add it again.

` + roleHelp + "\n\n" + accountHelp,
		Example: "  drover user add ann --account ann > ann.key\n  drover user add dashboard --role viewer > dashboard.key",
	}
	a.role = flagvalue.Choice{Value: string(identity.User), Among: "user|viewer|admin"}
	cmd.Flags().Var(&a.role, "role", "what the key may do")
	cmd.Flags().Var(&a.account, "account", "run their tasks as the Unix account `NAME`")
	a.cluster.Bind(cmd)
	return cmd
}

func (a *userAdd) Run(ctx context.Context, s *base.Session, args []string) error {
	name := args[0]
	if screen.IsTerminal(s.Stdout) {
		return fmt.Errorf("a private key is not printed on a terminal, so no user was added; repeat this with > %s", present.ShellWord(name+".key"))
	}
	if err := makePrivate(s.Stdout); err != nil {
		return fmt.Errorf("no user was added, since others could read the key: %w; redirect it to a file of your own", fileutil.WithoutPath(err))
	}
	return a.cluster.Use(ctx, s, func(c *base.Connection) error {
		again := fmt.Sprintf("run `drover user revoke %s`, and add it again", present.ShellWord(name))
		key, err := c.AddUserWithAccount(ctx, name, identity.Role(a.role.Value), accountName(a.account))
		if errors.Is(err, client.ErrNoAnswer) {
			return fmt.Errorf("%w\n  no key was written; if `drover user list` shows a new %s all the same, %s", err, name, again)
		} else if err != nil {
			return err
		}
		if _, err := c.Screen.Stdout().Write(key); err != nil {
			return base.ExitWith(base.ExitRefused, "%s was added, but the key could not be written (%v); %s", name, fileutil.WithoutPath(err), again)
		}
		c.Screen.Say("added %s, with the role %s; hand the key over in private. With it they run:\n  drover login %s %s",
			name, a.role.Value, present.ShellWord(c.Addrs.String()), present.ShellWord(name+".key"))
		return nil
	})
}

// makePrivate makes a regular file readable by its owner alone. A shell's redirect usually
// creates one that all can read.
func makePrivate(f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	return f.Chmod(info.Mode().Perm() &^ 0o077)
}

type userList struct{ base.JSONFlag }

func (l *userList) Define() *cobra.Command {
	return l.WithJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the users' keys",
		Long:    "List the keys that \"drover user add\" has made, revoked ones included. Those that\n\"drover init\" wrote are not among them.",
		Example: "  drover user list\n  drover user list --json | jq -r '.[] | select(.state == \"active\").name'",
	})
}

func (l *userList) Run(ctx context.Context, c *base.Connection, _ []string) error {
	users, err := c.Users(ctx)
	switch {
	case err != nil:
		return err
	case l.JSON:
		return screen.JSON(c.Screen, present.Each(users, newUserJSON))
	case len(users) == 0:
		c.Screen.Say("no users; add one with `drover user add NAME > NAME.key`")
		return nil
	}
	table := screen.NewTable(c.Screen, "USER", "ROLE", "STATE", "ADDED", "ADDED-BY", "EXPIRES", "REVOKED", "REVOKED-BY", "RUNS-AS")
	for _, u := range users {
		table.Row(u.Name, u.Role, present.UserState(u), present.LocalDate(u.AddedMs), u.AddedBy, present.LocalDate(u.ExpiresMs), present.LocalDate(u.RevokedMs), u.RevokedBy,
			present.RunsAs(u.Account, u.PrivateUid))
	}
	table.End()
	return nil
}

type userRevoke struct{}

func (userRevoke) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Refuse a user's key from now on",
		Long: `Refuse a user's key from now on, and end its open connections. The user's jobs go on.
The keys that "drover init" wrote cannot be revoked, and no key can revoke itself.`,
		Example: "  drover user revoke ann",
	}
}

func (userRevoke) Run(ctx context.Context, c *base.Connection, args []string) error {
	user, err := c.RevokeUser(ctx, args[0])
	if err == nil {
		c.Screen.Say("the key of %s is revoked, and any schedules of theirs are paused; their jobs go on: drover job list --user %s --state pending,running", user.Name, present.ShellWord(user.Name))
	}
	return err
}

// New returns `drover user`, with its subcommands.
func New(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{Use: "user", Short: "Add, list, update and revoke users", Example: "  drover user add ann > ann.key"},
		s.Leaf(new(userAdd)), s.Remote(new(userList)), s.Remote(new(userUpdate)), s.Remote(userRevoke{}),
	)
}

// userJSON is what --json prints. Scripts depend on it: fields may be added, never changed.
type userJSON struct {
	Name        string     `json:"name"`
	Role        string     `json:"role"`
	State       string     `json:"state"`
	Fingerprint string     `json:"fingerprint"`
	AddedBy     string     `json:"added_by"`
	Added       *time.Time `json:"added"`
	Expires     *time.Time `json:"expires"`
	RevokedBy   string     `json:"revoked_by"`
	Revoked     *time.Time `json:"revoked"`
	Account     string     `json:"account"`
	PrivateUID  uint32     `json:"private_uid"`
}

func newUserJSON(u *api.User) userJSON {
	return userJSON{
		u.Name, u.Role, present.UserState(u), u.Fingerprint, u.AddedBy, base.JSONTime(u.AddedMs), base.JSONTime(u.ExpiresMs), u.RevokedBy, base.JSONTime(u.RevokedMs),
		u.Account, u.PrivateUid,
	}
}
