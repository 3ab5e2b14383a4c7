package daemoncmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/ui"
)

// usualUIAddr stays the same between launches, so that bookmarks last.
const usualUIAddr = "127.0.0.1:7480"

// UI is `drover ui`.
type UI struct {
	listen  flagvalue.NonEmpty
	cluster base.ConnectFlags
}

// Define implements [base.Command].
func (u *UI) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the cluster and its jobs in a browser",
		Long: `Serve web pages of the cluster, its jobs and its trackers, until Ctrl-C, and print their URL.
They are served on loopback only, and can do just what your key can. The URL holds a
token that is new at each launch. Anyone on this machine who has that token can act as you.`,
		Example: "  drover ui\n\n  # To watch, with no way to change anything:\n  drover ui --key viewer.key --listen 127.0.0.1:8080",
	}
	cmd.Flags().Var(&u.listen, "listen", "the loopback `HOST:PORT` to serve on (default: "+usualUIAddr+", or a free port if that is taken)")
	u.cluster.Bind(cmd)
	return cmd
}

// Run implements [base.Command].
func (u *UI) Run(ctx context.Context, s *base.Session, _ []string) error {
	c, err := u.cluster.Connect(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()

	config := ui.Config{Listen: cmp.Or(string(u.listen), usualUIAddr), Client: c.Client, Caller: c.Caller}
	server, err := ui.Listen(ctx, config)
	if u.listen == "" && errors.Is(err, syscall.EADDRINUSE) {
		config.Listen = "127.0.0.1:0"
		server, err = ui.Listen(ctx, config)
	}
	if err != nil {
		return cannotStart(ctx, base.ExitWith(base.ExitRefused, "%v", err))
	}
	if _, err := fmt.Fprintln(s.Screen.Stdout(), server.URL()); err != nil {
		return err
	}
	s.Screen.Say("open that URL in a browser; it acts as %s, with the role %s; Ctrl-C stops it", config.Caller.Name, config.Caller.Role)
	if err := server.Serve(ctx); err != nil {
		return base.ExitWith(base.ExitFailed, "%v", err)
	}
	return nil
}
