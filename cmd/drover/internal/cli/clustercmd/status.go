package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

type clusterStatus struct{ base.JSONFlag }

func (s *clusterStatus) Define() *cobra.Command {
	return s.WithJSON(&cobra.Command{
		Use:   "status",
		Short: "Show the jobtrackers, the load and anything that is wrong",
		Long: `Show the jobtrackers, the load and anything that is wrong. This answers, and exits
with 0, even without a leader; it then gives one jobtracker's view, and says what to do.

The cluster is healthy if it has a leader, and every voting jobtracker is up and caught
up. LAG is how many log entries a jobtracker is behind. FORMAT is the newest format of
stored data that it supports; the cluster writes the newest that all support. Usable
slots are those of the trackers that take work.

The last table shows each user who has unfinished jobs. SLOTS are those in which the
user's tasks run. QUEUED-TASKS are very short ones that wait on a tracker for a slot.`,
		Example: "  drover cluster status\n  drover cluster status --json | jq -e .healthy",
	})
}

func (s *clusterStatus) Run(ctx context.Context, c *base.Connection, _ []string) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if s.JSON {
		return screen.JSON(c.Screen, newStatusJSON(status))
	}
	base.PrintFacts(c.Screen, statusFacts(status))
	if len(status.Jobtrackers) == 0 { // the cluster has yet to form
		return nil
	}

	fmt.Fprintln(c.Screen)
	table := screen.NewTable(c.Screen, "JOBTRACKER", "ADDRESS", "ROLE", "UP", "CAUGHT-UP", "LAG", "LAST-CONTACT", "VERSION", "FORMAT")
	for _, j := range status.Jobtrackers {
		contact := present.When(j.SilentMs != nil, present.Milliseconds(j.GetSilentMs()))
		table.Row(j.Name, j.Address, j.Role, present.YesNo(j.Up), present.YesNo(j.CaughtUp), j.Lag, contact, j.Version, present.When(j.Format > 0, fmt.Sprint(j.Format)))
	}
	table.End()
	printShares(c.Screen, status.Shares)
	return nil
}

func printShares(s *screen.Screen, shares []*api.Share) {
	if len(shares) == 0 {
		return
	}
	fmt.Fprintln(s)
	table := screen.NewTable(s, "USER", "SLOTS", "WEIGHT", "JOBS", "PENDING-TASKS", "QUEUED-TASKS")
	for _, share := range shares {
		table.Row(share.User, share.UsedSlots, share.Weight, share.UnfinishedJobs, share.PendingTasks, share.QueuedTasks)
	}
	table.End()
}

func statusFacts(s *api.StatusResponse) []present.Fact {
	leader, tolerates, slots := "none", "", fmt.Sprint(s.Slots)
	if s.Leader != "" { // only a leader knows these
		leader = fmt.Sprintf("%s (term %d)", s.Leader, s.Term)
		tolerates = present.Plural(s.Tolerates, "more jobtracker failure")
		slots = fmt.Sprintf("%d, of which %d usable and %d free", s.Slots, s.UsableSlots, s.FreeSlots) + present.When(s.UsedSlots > 0, fmt.Sprintf("; %d in use", s.UsedSlots))
	}
	facts := []present.Fact{
		{"leader", leader},
		{"healthy", present.YesNo(s.Healthy)},
		{"tolerates", tolerates},
		{"format", present.When(s.Format > 0, fmt.Sprint(s.Format))},
		{"safe mode", onOff(s.SafeMode.GetOn())},
		{"trackers", fmt.Sprintf("%d on %s", s.Trackers, present.Plural(s.Hosts, "host")) + present.When(s.LostTrackers > 0, fmt.Sprintf(", and %d lost", s.LostTrackers))},
		{"drained, absent", strings.Join(s.AbsentDrained, ", ")},
		{"slots", slots},
		{"jobs", fmt.Sprintf("%d unfinished, %d finished, %d retired", s.UnfinishedJobs, s.FinishedJobs, s.RetiredJobs)},
		{"tasks", present.Join(", ", fmt.Sprint(present.RunningTasks(s), " running"),
			present.When(s.QueuedTasks > 0, fmt.Sprint(s.QueuedTasks, " queued on trackers")), fmt.Sprint(s.PendingTasks, " pending"))},
		{"queue", present.Plural(s.PendingJobs, "job") + " not started"},
		{"state", present.Size(s.StateBytes) + " of " + present.Size(s.MaxStateBytes)},
		{"history", present.History(s.History)},
		{"last backup", present.When(s.Format >= 2, present.LastBackup(s))},
		{"output", present.When(s.Output != nil && (s.Trackers > 0 || s.Output.GetDir() != ""), present.Copies(s.Output))},
	}
	for _, warning := range s.Warnings {
		facts = append(facts, present.Fact{"warning", warning})
	}
	return facts
}

type clusterCheck struct{ base.JSONFlag }

func (k *clusterCheck) Define() *cobra.Command {
	return k.WithJSON(&cobra.Command{
		Use:     "check",
		Short:   "Check that every jobtracker's state is valid, and that all agree",
		Long:    "Have every jobtracker test the invariants of its state, and compare their states at\none log index. Exits with 1 if any has a problem or gives no answer.",
		Example: "  drover cluster check",
	})
}

func (k *clusterCheck) Run(ctx context.Context, c *base.Connection, _ []string) error {
	check, err := c.Check(ctx)
	if err != nil {
		return err
	}
	if k.JSON {
		if err := screen.JSON(c.Screen, newCheckJSON(check)); err != nil {
			return err
		}
	} else {
		table := screen.NewTable(c.Screen, "JOBTRACKER", "DIGEST", "PROBLEM")
		for _, replica := range check.Replicas {
			table.Row(replica.Name, replica.Digest, replica.Problem)
		}
		table.End()
		if check.Ok {
			fmt.Fprintf(c.Screen, "\nok: the invariants hold, and all replicas agree at index %d\n", check.Index)
		}
	}
	if !check.Ok {
		return base.ExitWith(base.ExitFailed, "the check at index %d failed; see the log of each jobtracker with a problem", check.Index)
	}
	return nil
}

type clusterEvents struct{ base.EventFlags }

func (e *clusterEvents) Define() *cobra.Command {
	return e.WithFlags(&cobra.Command{
		Use:     "events",
		Short:   "Show what has happened to the cluster, and why",
		Long:    "Show the cluster's latest events, oldest first. Brackets name who acted: a user, a\njobtracker, or one of the leader's periodic checks (sweepers).",
		Example: "  drover cluster events\n  drover cluster events --follow --json | jq -r .message",
	}, "keep printing until Ctrl-C")
}

func (e *clusterEvents) Run(ctx context.Context, c *base.Connection, _ []string) error {
	if !e.Follow {
		return e.Print(c.Screen, c.ClusterEvents(ctx, false))
	}
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	err := e.Print(c.Screen, c.ClusterEvents(waitCtx, true))
	if errors.Is(err, context.DeadlineExceeded) {
		return base.Timeout(fmt.Sprintf("--timeout %s has passed", c.WaitLimit))
	}
	return err
}
