package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/node"
)

type devCommand struct {
	data  word
	slots count
	gpus  list
	log   logFlags
}

func (c *devCommand) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster on this machine, which keeps its jobs",
		Long: `Run one jobtracker and one tracker on loopback, until Ctrl-C. Tasks run as you. Your
other drover commands find this cluster unaided, and its jobs outlast a restart.` + environmentHelp,
		Example: "  drover dev --slots 8\n\n  # In another terminal:\n  drover run --array 1-100 -- echo {}",
		PreRunE: fromEnvironment,
	}
	cmd.Flags().Var(&c.data, "data", "the `DIR` for its state (default: ~/.local/state/drover/dev)")
	bindSlots(cmd, &c.slots)
	cmd.Flags().Var(&c.gpus, "gpus", "the `IDS` of the GPUs to hand to tasks (default: CUDA_VISIBLE_DEVICES)")
	c.log.bind(cmd, hclog.Error)
	return cmd
}

func (c *devCommand) run(ctx context.Context, s *session, _ []string) error {
	data, err := c.dataDir()
	if err != nil {
		return fmt.Errorf("no folder for the cluster's state: %w; give --data an absolute path", err)
	}
	// Claimed first, so that a client that comes early waits for us.
	pointer, unfindable := claimPointer(ctx)
	if unfindable == nil {
		defer pointer.release() //nolint:errcheck // exiting releases it too
	}
	local, err := node.StartLocal(ctx, node.LocalConfig{
		DataDir: data, Slots: c.slots.value, GPUs: c.gpus, Version: s.Version, Log: c.log.open(s, s.Stderr),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, exitWith(exitRefused, "%v", err))
	}
	if unfindable == nil {
		unfindable = pointer.publish(endpointOf(local))
	}

	next := "in another terminal, try: drover run --array 1-5 -- echo {}"
	if saved, _ := savedLogin(); unfindable == nil && len(saved.Addrs) > 0 {
		unfindable = errors.New("they use your `drover login`")
	}
	if unfindable != nil {
		next = fmt.Sprintf("clients cannot find it unaided (%v), so give them:\n  export DROVER_ADDR=%s DROVER_KEY=%s", unfindable, local.Addr(), shellWord(local.KeyFile))
	}
	s.screen.Say("the dev cluster is ready at %s; Ctrl-C stops it\n  its state is in %s\n  %s", local.Addr(), data, next)
	return serve(ctx, local.Daemon)
}

// dataDir is absolute, because clients read the key in it from elsewhere.
func (c *devCommand) dataDir() (string, error) {
	if c.data != "" {
		return filepath.Abs(string(c.data))
	}
	state, err := stateDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(state, "dev"))
}

// startThrowaway starts the cluster of `run --local`, which the hooks remove.
// The channel tells of its failure.
func startThrowaway(ctx context.Context, s *session) (endpoint, <-chan error, error) {
	log := logFlags{level: logLevel(hclog.Error)}.open(s, s.screen.Stderr())
	local, err := node.StartLocal(ctx, node.LocalConfig{Throwaway: true, Version: s.Version, Log: log}, s.Hooks)
	if err != nil {
		return endpoint{}, nil, fmt.Errorf("cannot start the local cluster: %w", err)
	}
	return endpointOf(local), local.Failed(), nil
}

func endpointOf(local *node.Local) endpoint {
	return endpoint{Addrs: list{local.Addr()}, KeyFile: word(local.KeyFile)}
}
