// Package trackercmd holds `drover tracker`, whose commands show, drain, resume and forget
// tasktrackers.
package trackercmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

const trackerStateHelp = `A tracker is in one of these states, and takes work only in the first:
  active
  draining   told to drain, and still has tasks
  drained    told to drain, and has none
  stopping   got SIGTERM, and lets its tasks finish
  unhealthy  has a fault, which is shown
  silent     its heartbeats are overdue, and it will count as lost unless it returns
  lost       was given up for its silence; listed, with no slots, until it returns,
             "drover tracker forget" is run, or a week has passed`

type trackerList struct{ base.JSONFlag }

func (l *trackerList) Define() *cobra.Command {
	return l.WithJSON(&cobra.Command{
		Use:   "list",
		Short: "List the trackers",
		Long: `List the trackers. SILENT is the time since the last heartbeat, and GOSSIP tells
whether its peers can reach it. SLOTS, MEMORY and GPUS give what its tasks have asked
for, out of what it has.

HEALTH is "ok", or shows the tracker's fault and whether its host is blacklisted or
graylisted. A job blacklists a host, and avoids it, after four failures in a row there.
A host that too many jobs have blacklisted is graylisted: it gets work last, from any job.

` + trackerStateHelp,
		Example: "  drover tracker list\n  drover tracker list --json | jq 'map(.slots) | add'",
	})
}

func (l *trackerList) Run(ctx context.Context, c *base.Connection, _ []string) error {
	trackers, err := c.Trackers(ctx)
	switch {
	case err != nil:
		return err
	case l.JSON:
		return screen.JSON(c.Screen, present.Each(trackers, newTrackerJSON))
	case len(trackers) == 0:
		c.Screen.Say("no trackers; start one with `drover tasktracker`")
		return nil
	}
	table := screen.NewTable(c.Screen, "TRACKER", "STATE", "HOST", "ADDRESS", "SLOTS", "MEMORY", "GPUS", "RACK", "LABELS", "SILENT", "GOSSIP", "VERSION", "HEALTH")
	for _, t := range trackers {
		slots, bytes, gpus := present.TrackerUse(t, "/")
		table.Row(t.Name, t.State, t.Host, t.Address, slots, bytes, gpus, t.Rack, strings.Join(t.Labels, ","),
			present.When(!t.Lost(), present.Milliseconds(t.SilentMs)), present.YesNo(t.InGossip), t.Version, present.TrackerHealth(t))
	}
	table.End()
	return nil
}

type trackerShow struct{ base.JSONFlag }

func (s *trackerShow) Define() *cobra.Command {
	return s.WithJSON(&cobra.Command{
		Use:     "show NAME",
		Short:   "Show a tracker, and the attempts that it runs",
		Example: "  drover tracker show t1\n  drover tracker show t1 --json | jq -r '.running[].job'",
	})
}

func (s *trackerShow) Run(ctx context.Context, c *base.Connection, args []string) error {
	detail, err := c.Tracker(ctx, args[0])
	if err != nil {
		return err
	}
	t := detail.Tracker
	if s.JSON {
		return screen.JSON(c.Screen, trackerDetailJSON{newTrackerJSON(t), present.Each(detail.Attempts, newRunningJSON)})
	}
	slots, bytes, gpus := present.TrackerUse(t, " in use, of ")
	base.PrintFacts(c.Screen, []present.Fact{
		{"tracker", t.Name},
		{"state", t.State},
		{"lost", present.TrackerLoss(t)},
		{"fault", t.Fault},
		{"graylisted", present.When(t.Graylisted, "yes, so its host gets work last")},
		{"host's faults", present.When(t.Faults > 0, present.Plural(t.Faults, "job")+" blacklisted it within graylist.window")},
		{"blacklisted by", strings.Join(t.BlacklistedBy, ", ")},
		{"drained", present.When(t.DrainedBy != "", "by "+t.DrainedBy+" at "+present.LocalTime(t.DrainedMs))},
		{"holds output of", strings.Join(t.HoldsOutputOf, ", ")},
		{"host", t.Host},
		{"rack", t.Rack},
		{"address", t.Address},
		{"labels", strings.Join(t.Labels, ", ")},
		{"slots", slots},
		{"memory", bytes},
		{"gpus", present.Join(": ", gpus, strings.Join(t.Gpus, ", "))},
		{"tasks run as", present.TaskIdentity(t)},
		{"limits held by", present.TrackerLimits(t)},
		{"attempts", fmt.Sprint(t.Attempts) + present.When(t.QueuedAttempts > 0, fmt.Sprintf(", of which %d queued for a slot", t.QueuedAttempts))},
		{"last heartbeat", present.When(!t.Lost(), present.Milliseconds(t.SilentMs)+" ago")},
		{"in gossip", present.YesNo(t.InGossip)},
		{"version", t.Version},
		{"format", present.When(t.Format > 0, fmt.Sprint(t.Format))},
		{"key expires", present.LocalDate(t.KeyExpiresMs)},
	})
	if len(detail.Attempts) == 0 {
		return nil
	}

	fmt.Fprintln(c.Screen)
	table := screen.NewTable(c.Screen, "JOB", "TASK", "ATTEMPT", "USER", "TIME")
	for _, a := range detail.Attempts {
		table.Row(a.Job, a.TaskName, a.Attempt, a.User, cmp.Or(present.When(a.Queued, "queued"), present.Elapsed(a.AssignedMs, 0)))
	}
	table.End()
	return nil
}

// New returns `drover tracker`, with its subcommands.
func New(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{Use: "tracker", Short: "Show, drain, resume and forget the tasktrackers", Example: "  drover tracker list\n  drover tracker drain t1 --wait"},
		s.Remote(new(trackerList)), s.Remote(new(trackerShow)), s.Remote(new(trackerDrain)), s.Remote(new(trackerResume)), s.Remote(new(trackerForget)),
	)
}
