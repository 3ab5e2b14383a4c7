package trackercmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
)

type trackerForget struct{}

func (*trackerForget) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "forget NAME",
		Short: "Say that a silent or lost tracker is dead, and stop waiting for it",
		Long: `Say that a tracker is dead. The cluster waits for the long tasks of a silent tracker,
for up to tracker.patience, in case it returns. This ends the wait, and they start
elsewhere at once. A lost tracker is no longer listed, or warned of.

If the tracker does return, it joins again, and kills those tasks. To take a live
tracker out of service, use "drover tracker drain".`,
		Example: "  drover tracker forget t1",
	}
}

func (*trackerForget) Run(ctx context.Context, c *base.Connection, args []string) error {
	err := c.Forget(ctx, args[0])
	if err == nil {
		c.Screen.Say("%s is forgotten, and any attempts that it had are lost", args[0])
	}
	return err
}
