package usercmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
)

// Login is `drover login`.
type Login struct{ timeout flagvalue.Duration }

// Define implements [base.Command].
func (l *Login) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login ADDRESSES FILE",
		Short: "Remember a cluster, and your key to it",
		Long: `Check that the key in FILE works with the cluster, and then remember both for your
other commands. ADDRESSES are the jobtrackers' HOST:PORT, with commas between them.
Name them all, so that any may fail.

The addresses and a copy of the key, which only you can read, are saved in
~/.config/drover, or under $XDG_CONFIG_HOME. They replace any earlier login. --addr,
--key, DROVER_ADDR and DROVER_KEY override a login, and a login overrides a running
"drover dev".`,
		Example: "  drover login jt1:7420,jt2:7420,jt3:7420 ann.key",
	}
	cmd.Flags().Var(&l.timeout, "timeout", "how long to wait for the cluster to answer (30s)")
	return cmd
}

// Run implements [base.Command].
func (l *Login) Run(ctx context.Context, s *base.Session, args []string) error {
	cluster := base.ConnectFlags{Endpoint: base.Endpoint{KeyFile: flagvalue.NonEmpty(args[1])}, Timeout: l.timeout}
	if err := cluster.Addrs.Set(args[0]); err != nil {
		return fmt.Errorf("%q names no jobtracker: %w", args[0], err)
	}
	if err := base.RequireFile(args[1]); err != nil { // it is read more than once, so a pipe will not do
		return fmt.Errorf("cannot read the key: %w; give the addresses first, and then your key file", err)
	}
	key, err := identity.Load(args[1])
	if err != nil {
		return err
	}
	who := key.Identity()
	if who.Role.IsDaemon() {
		return fmt.Errorf("%s is a %s's key; give admin.key, or one from `drover user add`", args[1], who.Role)
	}

	return cluster.Use(ctx, s, func(c *base.Connection) error {
		status, err := c.Status(ctx)
		if err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
		dir, err := base.SaveLogin(cluster.Endpoint)
		if err != nil {
			return fmt.Errorf("cannot save the login: %w; set XDG_CONFIG_HOME to a folder that you can write to", err)
		}
		s.Screen.Say("logged in as %s, with the role %s; saved in %s", who.Name, who.Role, dir)
		if len(cluster.Addrs) == 1 && len(status.Jobtrackers) > 1 {
			s.Screen.Say("the cluster has %d jobtrackers; to do without this one when it is down, log in with them all", len(status.Jobtrackers))
		}
		for _, variable := range []string{"DROVER_ADDR", "DROVER_KEY"} {
			if os.Getenv(variable) != "" {
				s.Screen.Say("%s is set, and comes before the login; unset it", variable)
			}
		}
		return nil
	})
}

// Logout is `drover logout`.
type Logout struct{}

// Define implements [base.Command].
func (Logout) Define() *cobra.Command {
	return &cobra.Command{
		Use:     "logout",
		Short:   "Forget what login saved",
		Long:    "Delete the addresses and the copy of the key that \"drover login\" saved. The key\nitself stays valid until it expires, or \"drover user revoke\" revokes it.",
		Example: "  drover logout",
	}
}

// Run implements [base.Command].
func (Logout) Run(_ context.Context, s *base.Session, _ []string) error {
	dir, err := base.ConfigDir()
	if err != nil {
		return fmt.Errorf("cannot find a saved login: %w", err)
	}
	outcome := "you were not logged in"
	for _, name := range []string{base.LoginAddrsFile, base.LoginKeyFile} {
		if err := os.Remove(filepath.Join(dir, name)); err == nil {
			outcome = "logged out"
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot log out: %w", err)
		}
	}
	s.Screen.Say("%s", outcome)
	return nil
}
