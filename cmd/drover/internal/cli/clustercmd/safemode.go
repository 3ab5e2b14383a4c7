package clustercmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

const safeModeHelp = `In safe mode the cluster refuses new jobs and assigns no tasks. Running tasks go on, and
all other commands work. Safe mode lasts, even through restarts, until an admin leaves it.
A cluster is in safe mode after a restore or a recovery.`

type safeModeSet struct{ on bool }

func (s safeModeSet) Define() *cobra.Command {
	if s.on {
		return &cobra.Command{Use: "enter", Short: "Refuse new jobs, and assign no tasks", Long: safeModeHelp, Example: "  drover cluster safemode enter"}
	}
	return &cobra.Command{Use: "leave", Short: "Take jobs and assign tasks again", Example: "  drover cluster safemode leave"}
}

func (s safeModeSet) Run(ctx context.Context, c *base.Connection, _ []string) error {
	mode, err := c.SetSafeMode(ctx, s.on)
	switch {
	case err != nil:
		return err
	case mode.On:
		c.Screen.Say("safe mode is on: no job is taken and no task assigned until `drover cluster safemode leave`")
	default:
		c.Screen.Say("safe mode is off")
	}
	return nil
}

type safeModeGet struct{ base.JSONFlag }

func (g *safeModeGet) Define() *cobra.Command {
	return g.WithJSON(&cobra.Command{
		Use:     "get",
		Short:   `Print "on" or "off"`,
		Long:    `Print "on" or "off", and exit with 0 either way. Why it is on goes to stderr.`,
		Example: "  drover cluster safemode get",
	})
}

func (g *safeModeGet) Run(ctx context.Context, c *base.Connection, _ []string) error {
	mode, err := c.SafeMode(ctx)
	if err != nil {
		return err
	}
	if g.JSON {
		return screen.JSON(c.Screen, newSafeModeJSON(mode))
	}
	_, err = fmt.Fprintln(c.Screen.Stdout(), onOff(mode.On))
	if mode.On {
		c.Screen.Say("%s; end it with `drover cluster safemode leave`", screen.Escape(mode.Reason))
	}
	return err
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}
