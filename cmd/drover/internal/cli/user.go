package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/cluster/pkg/fileutil"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const roleHelp = `  viewer  sees jobs and the cluster, but no output or logs
  user    also submits jobs, and kills and reads their own
  admin   does everything`

type userAdd struct {
	role    role
	cluster connectFlags
}

func (a *userAdd) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Make a key for a person or a program",
		Long: `Make a key for a person or a program, and write it to stdout. Redirect that to a new
file, which is then made readable by you alone. The private key is made here, and the
cluster keeps no copy. To replace a key or change its role, revoke it and add it again.

` + roleHelp,
		Example: "  drover user add ann --role user > ann.key\n  drover user add dashboard --role viewer > dashboard.key",
		Args:    operands("NAME"),
	}
	a.role = role(identity.User)
	cmd.Flags().Var(&a.role, "role", "what the key may do")
	a.cluster.bind(cmd)
	return cmd
}

func (a *userAdd) run(ctx context.Context, s *session, args []string) error {
	name := args[0]
	if screen.IsTerminal(s.Stdout) {
		return fmt.Errorf("a private key is not printed on a terminal, so no user was added; repeat this with > %s", shellWord(name+".key"))
	}
	if err := makePrivate(s.Stdout); err != nil {
		return fmt.Errorf("no user was added, since others could read the key: %w; redirect it to a file of your own", fileutil.WithoutPath(err))
	}
	return a.cluster.use(ctx, s, func(c *connection) error {
		again := fmt.Sprintf("run `drover user revoke %s`, and add it again", shellWord(name))
		key, err := c.AddUser(ctx, name, identity.Role(a.role))
		if errors.Is(err, client.ErrNoAnswer) {
			return fmt.Errorf("%w\n  no key was written; if `drover user list` shows a new %s all the same, %s", err, name, again)
		} else if err != nil {
			return err
		}
		if _, err := c.screen.Stdout().Write(key); err != nil {
			return exitWith(exitRefused, "%s was added, but the key could not be written (%v); %s", name, fileutil.WithoutPath(err), again)
		}
		c.screen.Say("added %s, with the role %s; hand the key over in private. With it they run:\n  drover login %s %s",
			name, &a.role, shellWord(c.addrs.String()), shellWord(name+".key"))
		return nil
	})
}

// makePrivate closes a regular file to others. A shell's redirect leaves it open to all.
func makePrivate(f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	return f.Chmod(info.Mode().Perm() &^ 0o077)
}

// A role is a flag for one of the roles that people have.
type role identity.Role

func (r *role) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(strings.Split(r.Type(), "|"), text) {
		return errors.New("give user, viewer or admin")
	}
	*r = role(text)
	return nil
}

func (r *role) String() string { return string(*r) }
func (*role) Type() string     { return "user|viewer|admin" }

type userList struct{ jsonFlag }

func (l *userList) define() *cobra.Command {
	return l.withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the users' keys",
		Long:    "List the keys that \"drover user add\" has made, revoked ones included. Those that\n\"drover init\" wrote are not among them.",
		Example: "  drover user list\n  drover user list --json | jq -r '.[] | select(.state == \"active\").name'",
	})
}

func (l *userList) run(ctx context.Context, c *connection, _ []string) error {
	users, err := c.Users(ctx)
	switch {
	case err != nil:
		return err
	case l.json:
		return screen.JSON(c.screen, convert(users, newUserJSON))
	case len(users) == 0:
		c.screen.Say("no users; add one with `drover user add NAME > NAME.key`")
		return nil
	}
	table := screen.NewTable(c.screen, "USER", "ROLE", "STATE", "ADDED", "ADDED-BY", "EXPIRES", "REVOKED", "REVOKED-BY")
	for _, u := range users {
		table.Row(u.Name, u.Role, userState(u), localDate(u.AddedMs), u.AddedBy, localDate(u.ExpiresMs), localDate(u.RevokedMs), u.RevokedBy)
	}
	table.End()
	return nil
}

func userState(u *api.User) string {
	switch {
	case u.RevokedBy != "":
		return "revoked"
	case time.Now().UnixMilli() > u.ExpiresMs:
		return "expired"
	default:
		return "active"
	}
}

type userRevoke struct{}

func (userRevoke) define() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Refuse a user's key from now on",
		Long: `Refuse a user's key from now on, and end its open connections. The user's jobs go on.
The keys that "drover init" wrote cannot be revoked, and no key can revoke itself.`,
		Example: "  drover user revoke ann",
		Args:    operands("NAME"),
	}
}

func (userRevoke) run(ctx context.Context, c *connection, args []string) error {
	user, err := c.RevokeUser(ctx, args[0])
	if err == nil {
		c.screen.Say("the key of %s is revoked; their jobs go on: drover job list --user %s --state pending,running", user.Name, shellWord(user.Name))
	}
	return err
}
