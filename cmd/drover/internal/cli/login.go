package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/drover/drover/cluster/pkg/fileutil"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
)

// A saved login is two files in configDir. It counts while the first exists.
const (
	loginAddrs = "addresses"
	loginKey   = "login.key"
)

type loginCommand struct{ timeout duration }

func (l *loginCommand) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login ADDRESSES FILE",
		Short: "Remember a cluster, and your key to it",
		Long: `Check that the key in FILE works with the cluster, and then remember both for your
other commands. ADDRESSES are the jobtrackers' HOST:PORT, with commas between them.
Name them all, so that any may fail.

The addresses and a copy of the key, which only you can read, are saved in
~/.config/drover, or under $XDG_CONFIG_HOME. They replace any earlier login. --addr,
--key, DROVER_ADDR and DROVER_KEY come before a login, and "drover dev" after it.`,
		Example: "  drover login jt1:7420,jt2:7420,jt3:7420 ann.key",
		Args:    operands("ADDRESSES", "FILE"),
	}
	cmd.Flags().Var(&l.timeout, "timeout", "how long to try for an answer (30s)")
	return cmd
}

func (l *loginCommand) run(ctx context.Context, s *session, args []string) error {
	cluster := connectFlags{endpoint{KeyFile: word(args[1])}, l.timeout}
	if err := cluster.Addrs.Set(args[0]); err != nil {
		return fmt.Errorf("%q names no jobtracker: %w", args[0], err)
	}
	if err := requireFile(args[1]); err != nil { // it is read more than once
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

	return cluster.use(ctx, s, func(c *connection) error {
		status, err := c.Status(ctx)
		if err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
		dir, err := saveLogin(cluster.endpoint)
		if err != nil {
			return fmt.Errorf("cannot save the login: %w; set XDG_CONFIG_HOME to a folder that you can write to", err)
		}
		s.screen.Say("logged in as %s, with the role %s; saved in %s", who.Name, who.Role, dir)
		if len(cluster.Addrs) == 1 && len(status.Jobtrackers) > 1 {
			s.screen.Say("the cluster has %d jobtrackers; to do without this one when it is down, log in with them all", len(status.Jobtrackers))
		}
		for _, variable := range []string{"DROVER_ADDR", "DROVER_KEY"} {
			if os.Getenv(variable) != "" {
				s.screen.Say("%s is set, and comes before the login; unset it", variable)
			}
		}
		return nil
	})
}

func saveLogin(e endpoint) (dir string, err error) {
	key, err := os.ReadFile(string(e.KeyFile))
	if err != nil {
		return "", err
	}
	if dir, err = configDir(); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	write := func(name string, content []byte) error {
		return renameio.WriteFile(filepath.Join(dir, name), content, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	}
	if err := write(loginKey, key); err != nil {
		return "", err
	}
	return dir, write(loginAddrs, []byte(e.Addrs.String()+"\n"))
}

// savedLogin returns the zero endpoint if there is none.
func savedLogin() (e endpoint, err error) {
	dir, err := configDir()
	if err != nil {
		return e, nil // with no home, there is nowhere to have saved one
	}
	path := filepath.Join(dir, loginAddrs)
	addrs, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return e, nil
	} else if err == nil {
		err = e.Addrs.Set(strings.TrimPrefix(string(addrs), "\ufeff"))
	}
	if err != nil {
		return e, fmt.Errorf("cannot use the login saved in %s: %w; run `drover login` again, or `drover logout`", path, fileutil.WithoutPath(err))
	}
	e.KeyFile = word(filepath.Join(dir, loginKey))
	return e, nil
}

type logoutCommand struct{}

func (logoutCommand) define() *cobra.Command {
	return &cobra.Command{
		Use:     "logout",
		Short:   "Forget what login saved",
		Long:    "Delete the addresses and the copy of the key that \"drover login\" saved. The key\nitself stays good; \"drover user revoke\" ends that.",
		Example: "  drover logout",
	}
}

func (logoutCommand) run(_ context.Context, s *session, _ []string) error {
	dir, err := configDir()
	if err != nil {
		return fmt.Errorf("cannot find a saved login: %w", err)
	}
	outcome := "you were not logged in"
	for _, name := range []string{loginAddrs, loginKey} {
		if err := os.Remove(filepath.Join(dir, name)); err == nil {
			outcome = "logged out"
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot log out: %w", err)
		}
	}
	s.screen.Say("%s", outcome)
	return nil
}
