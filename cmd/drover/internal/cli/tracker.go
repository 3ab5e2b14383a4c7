package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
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
whether its peers can reach it. SLOTS, MEMORY and GPUS give what its tasks have asked
for, and what it has. HEALTH gives its fault; the jobs that have blacklisted its host,
after four failures in a row there; and whether that is graylisted, and gets work last.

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
	table := screen.NewTable(c.screen, "TRACKER", "STATE", "HOST", "ADDRESS", "SLOTS", "MEMORY", "GPUS", "RACK", "LABELS", "SILENT", "GOSSIP", "VERSION", "HEALTH")
	for _, t := range trackers {
		slots, bytes, gpus := describeUse(t, "/")
		table.Row(t.Name, t.State, t.Host, t.Address, slots, bytes, gpus, t.Rack, strings.Join(t.Labels, ","),
			silence(t.SilentMs), yesNo(t.InGossip), t.Version, describeHealth(t))
	}
	table.End()
	return nil
}

// usedSlots leaves out the very short tasks that queue on a tracker.
func usedSlots(t *api.Tracker) uint32 { return min(t.Used.GetSlots(), t.Slots) }

// describeUse gives, for example, "3/8" of each thing that a tracker has.
func describeUse(t *api.Tracker, of string) (slots, bytes, gpus string) {
	return fmt.Sprintf("%d%s%d", usedSlots(t), of, t.Slots),
		when(t.MemoryBytes > 0, cmp.Or(memory(t.Used.GetMemoryBytes()), "0")+of+memory(t.MemoryBytes)),
		when(len(t.Gpus) > 0, fmt.Sprintf("%d%s%d", t.Used.GetGpus(), of, len(t.Gpus)))
}

func describeHealth(t *api.Tracker) string {
	blacklisted := when(len(t.BlacklistedBy) > 0, "blacklisted by "+strings.Join(t.BlacklistedBy, ", "))
	return cmp.Or(join("; ", t.Fault, when(t.Graylisted, "graylisted"), blacklisted), "ok")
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
	slots, bytes, gpus := describeUse(t, " in use, of ")
	printFacts(c.screen, [][2]string{
		{"tracker", t.Name},
		{"state", t.State},
		{"fault", t.Fault},
		{"graylisted", when(t.Graylisted, "yes, so its host gets work last")},
		{"host's faults", when(t.Faults > 0, plural(int(t.Faults), "job")+" blacklisted it within graylist.window")},
		{"blacklisted by", strings.Join(t.BlacklistedBy, ", ")},
		{"drained", drained},
		{"holds output of", strings.Join(t.HoldsOutputOf, ", ")},
		{"host", t.Host},
		{"rack", t.Rack},
		{"address", t.Address},
		{"labels", strings.Join(t.Labels, ", ")},
		{"slots", slots},
		{"memory", bytes},
		{"gpus", join(": ", gpus, strings.Join(t.Gpus, ", "))},
		{"attempts", fmt.Sprint(t.Attempts)},
		{"last heartbeat", silence(t.SilentMs) + " ago"},
		{"in gossip", yesNo(t.InGossip)},
		{"version", t.Version},
		{"format", when(t.Format > 0, fmt.Sprint(t.Format))},
		{"key expires", localDate(t.KeyExpiresMs)},
	})
	if len(detail.Attempts) == 0 {
		return nil
	}

	fmt.Fprintln(c.screen)
	table := screen.NewTable(c.screen, "JOB", "TASK", "ATTEMPT", "USER", "TIME")
	for _, a := range detail.Attempts {
		table.Row(a.Job, a.TaskName, a.Attempt, a.User, elapsed(a.AssignedMs, 0))
	}
	table.End()
	return nil
}
