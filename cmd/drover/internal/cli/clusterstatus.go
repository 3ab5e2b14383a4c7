package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

type clusterStatus struct{ jsonFlag }

func (s *clusterStatus) define() *cobra.Command {
	return s.withJSON(&cobra.Command{
		Use:   "status",
		Short: "Show the jobtrackers, the load and anything that is wrong",
		Long: `Show the jobtrackers, the load and anything that is wrong. This answers, and exits
with 0, even without a leader; it then gives one jobtracker's view, and says what to do.

Healthy means that there is a leader, and that every voter is up and caught up. LAG
is how many log entries a jobtracker is behind. FORMAT is the newest format of stored
data that it supports; the cluster writes the newest that all support. Usable slots
are those of the trackers that take work. The last table has the share of each user
with unfinished jobs; its SLOTS count queued tasks too.`,
		Example: "  drover cluster status\n  drover cluster status --json | jq -e .healthy",
	})
}

func (s *clusterStatus) run(ctx context.Context, c *connection, _ []string) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if s.json {
		return screen.JSON(c.screen, newStatusJSON(status))
	}
	printFacts(c.screen, statusFacts(status))
	if len(status.Jobtrackers) == 0 { // the cluster has yet to form
		return nil
	}

	fmt.Fprintln(c.screen)
	table := screen.NewTable(c.screen, "JOBTRACKER", "ADDRESS", "ROLE", "UP", "CAUGHT-UP", "LAG", "LAST-CONTACT", "VERSION", "FORMAT")
	for _, j := range status.Jobtrackers {
		var contact string
		if j.SilentMs != nil {
			contact = silence(*j.SilentMs)
		}
		table.Row(j.Name, j.Address, j.Role, yesNo(j.Up), yesNo(j.CaughtUp), j.Lag, contact, j.Version, when(j.Format > 0, fmt.Sprint(j.Format)))
	}
	table.End()
	printShares(c.screen, status.Shares)
	return nil
}

func printShares(s *screen.Screen, shares []*api.Share) {
	if len(shares) == 0 {
		return
	}
	fmt.Fprintln(s)
	table := screen.NewTable(s, "USER", "SLOTS", "WEIGHT", "JOBS", "PENDING-TASKS")
	for _, share := range shares {
		table.Row(share.User, share.Slots, share.Weight, share.UnfinishedJobs, share.PendingTasks)
	}
	table.End()
}

func statusFacts(s *api.StatusResponse) [][2]string {
	leader, tolerates, slots := "none", "", fmt.Sprint(s.Slots)
	if s.Leader != "" { // only a leader knows these
		leader = fmt.Sprintf("%s (term %d)", s.Leader, s.Term)
		tolerates = plural(int(s.Tolerates), "more jobtracker failure")
		slots = fmt.Sprintf("%d, of which %d usable and %d free", s.Slots, s.UsableSlots, s.FreeSlots)
	}
	facts := [][2]string{
		{"leader", leader},
		{"healthy", yesNo(s.Healthy)},
		{"tolerates", tolerates},
		{"format", when(s.Format > 0, fmt.Sprint(s.Format))},
		{"safe mode", onOff(s.SafeMode.GetOn())},
		{"trackers", fmt.Sprintf("%d on %s", s.Trackers, plural(int(s.Hosts), "host"))},
		{"drained, absent", strings.Join(s.AbsentDrained, ", ")},
		{"slots", slots},
		{"jobs", fmt.Sprintf("%d unfinished, %d finished, %d retired", s.UnfinishedJobs, s.FinishedJobs, s.RetiredJobs)},
		{"tasks", fmt.Sprintf("%d running, %d pending", s.RunningTasks, s.PendingTasks)},
		{"queue", plural(int(s.PendingJobs), "job") + " not started"},
		{"state", humanize.IBytes(s.StateBytes) + " of " + humanize.IBytes(s.MaxStateBytes)},
		{"history", describeHistory(s.History)},
	}
	for _, warning := range s.Warnings {
		facts = append(facts, [2]string{"warning", warning})
	}
	return facts
}

// describeHistory gives, for example, "12 jobs in 48 KiB; writing to s3://bucket/history".
func describeHistory(h *api.History) string {
	size := fmt.Sprintf("%s in %s", plural(int(h.GetJobs()), "job"), humanize.IBytes(h.GetBytes()))
	if !h.GetActive() {
		return "off; it still holds " + size
	}
	var unstored, failing string
	if h.Unstored > 0 {
		unstored = fmt.Sprintf("%d not stored yet", h.Unstored)
	}
	if h.Fault != "" {
		failing = "failing: " + h.Fault
	}
	return join("; ", size, "writing to "+cmp.Or(h.Dir, "the jobtrackers' disks"), unstored, failing)
}
