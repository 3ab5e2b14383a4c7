package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/screen"
)

const trackerStateHelp = `A tracker is in one of these states, and takes work only in the first:
  active
  draining   told to drain, and still has tasks
  drained    told to drain, and has none
  stopping   got SIGTERM, and lets its tasks finish
  unhealthy  has a fault, which is shown
  silent     its heartbeats are overdue, and it will soon be given up`

type trackerList struct{ jsonFlag }

func (l *trackerList) define() *cobra.Command {
	return l.withJSON(&cobra.Command{
		Use:   "list",
		Short: "List the trackers",
		Long: `List the trackers. SILENT is the time since the last heartbeat, and GOSSIP tells
whether its peers can reach it. ATTEMPTS may pass SLOTS, since very short tasks queue.

` + trackerStateHelp,
		Example: "  drover tracker list\n  drover tracker list --json | jq 'map(.slots) | add'",
	})
}

func (l *trackerList) run(ctx context.Context, c *connection, _ []string) error {
	trackers, err := c.Trackers(ctx)
	switch {
	case err != nil:
		return err
	case l.json:
		return screen.JSON(c.screen, convert(trackers, newTrackerJSON))
	case len(trackers) == 0:
		c.screen.Say("no trackers; start one with `drover tasktracker`")
		return nil
	}
	table := screen.NewTable(c.screen, "TRACKER", "STATE", "HOST", "ADDRESS", "SLOTS", "ATTEMPTS", "RACK", "SILENT", "GOSSIP", "VERSION", "FAULT")
	for _, t := range trackers {
		table.Row(t.Name, t.State, t.Host, t.Address, t.Slots, t.Attempts, t.Rack, silence(t.SilentMs), yesNo(t.InGossip), t.Version, t.Fault)
	}
	table.End()
	return nil
}

type trackerShow struct{ jsonFlag }

func (s *trackerShow) define() *cobra.Command {
	return s.withJSON(&cobra.Command{
		Use:     "show NAME",
		Short:   "Show a tracker, and the attempts that it runs",
		Example: "  drover tracker show t1\n  drover tracker show t1 --json | jq -r '.running[].job'",
		Args:    operands("NAME"),
	})
}

func (s *trackerShow) run(ctx context.Context, c *connection, args []string) error {
	detail, err := c.Tracker(ctx, args[0])
	if err != nil {
		return err
	}
	t := detail.Tracker
	if s.json {
		return screen.JSON(c.screen, trackerDetailJSON{newTrackerJSON(t), convert(detail.Attempts, newRunningJSON)})
	}
	var drained string
	if t.DrainedBy != "" {
		drained = fmt.Sprintf("by %s at %s", t.DrainedBy, localTime(t.DrainedMs))
	}
	printFacts(c.screen, [][2]string{
		{"tracker", t.Name},
		{"state", t.State},
		{"fault", t.Fault},
		{"drained", drained},
		{"holds output of", strings.Join(t.HoldsOutputOf, ", ")},
		{"host", t.Host},
		{"rack", t.Rack},
		{"address", t.Address},
		{"slots", fmt.Sprint(t.Slots)},
		{"attempts", fmt.Sprint(t.Attempts)},
		{"last heartbeat", silence(t.SilentMs) + " ago"},
		{"in gossip", yesNo(t.InGossip)},
		{"version", t.Version},
		{"key expires", localDate(t.KeyExpiresMs)},
	})
	if len(detail.Attempts) == 0 {
		return nil
	}

	fmt.Fprintln(c.screen)
	table := screen.NewTable(c.screen, "JOB", "TASK", "ATTEMPT", "USER", "TIME")
	for _, a := range detail.Attempts {
		table.Row(a.Job, a.Task, a.Attempt, a.User, elapsed(a.AssignedMs, 0))
	}
	table.End()
	return nil
}
