package daemoncmd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node"
)

// Dev is `drover dev`.
type Dev struct {
	data  flagvalue.NonEmpty
	slots flagvalue.Count
	gpus  flagvalue.List
	log   logFlags
}

// Define implements [base.Command].
func (c *Dev) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster on this machine, which keeps its jobs",
		Long: `Run one jobtracker and one tracker on loopback, until Ctrl-C. Tasks run as you. Your
other drover commands find this cluster by themselves, and its jobs survive a restart.` + environmentHelp,
		Example: "  drover dev --slots 8\n\n  # In another terminal:\n  drover run --array 1-100 -- echo {}",
		PreRunE: base.FromEnvironment,
	}
	cmd.Flags().Var(&c.data, "data", "the `DIR` for its state (default: ~/.local/state/drover/dev)")
	bindSlots(cmd, &c.slots)
	cmd.Flags().Var(&c.gpus, "gpus", "the `IDS` of the GPUs to hand to tasks (default: CUDA_VISIBLE_DEVICES)")
	c.log.bind(cmd, hclog.Error)
	return cmd
}

// Run implements [base.Command].
func (c *Dev) Run(ctx context.Context, s *base.Session, _ []string) error {
	data, err := c.dataDir()
	if err != nil {
		return fmt.Errorf("no folder for the cluster's state: %w; give --data an absolute path", err)
	}
	// The file is locked before the cluster starts, so that a client that comes early waits
	// for it.
	pointer, unfindable := base.LockDevFile(ctx)
	if unfindable == nil {
		defer pointer.Release() //nolint:errcheck // exiting releases it too
	}
	local, err := node.StartLocal(ctx, node.LocalConfig{
		DataDir: data, Slots: c.slots.Value, GPUs: c.gpus, Version: s.Version, Log: c.log.open(s, s.Stderr),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, base.ExitWith(base.ExitRefused, "%v", err))
	}
	if unfindable == nil {
		unfindable = pointer.Publish(endpointOf(local))
	}

	next := "in another terminal, try: drover run --array 1-5 -- echo {}"
	if saved, _ := base.SavedLogin(); unfindable == nil && len(saved.Addrs) > 0 {
		unfindable = errors.New("they use your `drover login`")
	}
	if unfindable != nil {
		next = fmt.Sprintf("clients cannot find it by themselves (%v), so give them:\n  export DROVER_ADDR=%s DROVER_KEY=%s", unfindable, local.Addr(), present.ShellWord(local.KeyFile))
	}
	s.Screen.Say("the dev cluster is ready at %s; Ctrl-C stops it\n  its state is in %s\n  %s", local.Addr(), data, next)
	return serve(ctx, local.Daemon)
}

// dataDir is absolute, because clients read the key in it from elsewhere.
func (c *Dev) dataDir() (string, error) {
	if c.data != "" {
		return filepath.Abs(string(c.data))
	}
	state, err := base.StateDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(state, "dev"))
}

// StartThrowaway starts the cluster of --local, which the shutdown hooks remove. The channel
// receives an error if that cluster fails.
func StartThrowaway(ctx context.Context, s *base.Session) (base.Endpoint, <-chan error, error) {
	log := logFlags{level: flagvalue.LogLevel(hclog.Error)}.open(s, s.Screen.Stderr())
	local, err := node.StartLocal(ctx, node.LocalConfig{Throwaway: true, Version: s.Version, Log: log}, s.Hooks)
	if err != nil {
		return base.Endpoint{}, nil, fmt.Errorf("cannot start the local cluster: %w", err)
	}
	return endpointOf(local), local.Failed(), nil
}

func endpointOf(local *node.Local) base.Endpoint {
	return base.Endpoint{Addrs: flagvalue.List{local.Addr()}, KeyFile: flagvalue.NonEmpty(local.KeyFile)}
}
