package clustercmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

type clusterTransfer struct{}

func (clusterTransfer) Define() *cobra.Command {
	return &cobra.Command{
		Use:     "transfer [NAME]",
		Short:   "Hand leadership to another jobtracker",
		Long:    "Hand leadership to the named jobtracker, or to any that is caught up, and print\nthe new leader's name. Jobs go on undisturbed.",
		Example: "  drover cluster transfer\n  drover cluster transfer jt2",
	}
}

func (clusterTransfer) Run(ctx context.Context, c *base.Connection, args []string) error {
	var to string
	if len(args) > 0 {
		to = args[0]
	}
	leader, err := c.Transfer(ctx, to)
	if err != nil {
		return err
	}
	fmt.Fprintln(c.Screen, screen.Escape(leader))
	return nil
}

type clusterOkToStop struct{ base.JSONFlag }

func (o *clusterOkToStop) Define() *cobra.Command {
	return o.WithJSON(&cobra.Command{
		Use:   "ok-to-stop NAME...",
		Short: "Check whether some jobtrackers can be stopped safely",
		Long: `Tell whether the cluster would keep its quorum if all the named jobtrackers stopped
now. Exits with 0 if so, and with 2 and the reason if not. It changes nothing.

For a tracker, use "drover tracker drain NAME --wait".`,
		Example: "  drover cluster ok-to-stop jt2 && ssh jt2 sudo reboot\n  drover cluster ok-to-stop jt4 jt5",
	})
}

func (o *clusterOkToStop) Run(ctx context.Context, c *base.Connection, args []string) error {
	var names flagvalue.List
	if err := names.Set(strings.Join(args, ",")); err != nil {
		return fmt.Errorf("NAME: %w", err)
	}
	answer, err := c.OkToStop(ctx, names...)
	if err != nil {
		return err
	}
	if o.JSON {
		err = screen.JSON(c.Screen, okToStopJSON{answer.Ok, answer.Reason})
	} else if answer.Ok {
		fmt.Fprintf(c.Screen, "ok: the cluster keeps its quorum without %s\n", screen.Escape(strings.Join(names, ", ")))
	}
	if !answer.Ok {
		return base.ExitWith(base.ExitRefused, "%s", answer.Reason)
	}
	return err
}

type clusterRemove struct{}

func (clusterRemove) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Take a jobtracker out of the cluster for good",
		Long: `Take a jobtracker out of the cluster for good, whether it is up or down. If it is
running it exits, and if it is the leader it first hands over to another. This is refused
if the rest would have no quorum.

It no longer counts towards the quorum, and a new jobtracker with an empty --data may take
its name. To add a jobtracker, just start it with --join.`,
		Example: "  drover cluster remove jt3",
	}
}

func (clusterRemove) Run(ctx context.Context, c *base.Connection, args []string) error {
	if err := c.RemoveJobtracker(ctx, args[0]); err != nil {
		return err
	}
	c.Screen.Say("jobtracker %s was removed; to join again, it needs an empty --data", screen.Escape(args[0]))
	return nil
}
