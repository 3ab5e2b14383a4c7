package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/screen"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

type clusterStatus struct{ jsonFlag }

func (s *clusterStatus) define() *cobra.Command {
	return s.withJSON(&cobra.Command{
		Use:     "status",
		Short:   "Show the leader, the jobtrackers and the load",
		Long:    "Show the leader, the jobtrackers and the load. This answers even without a leader.\nHealthy means that there is one, and that every voter is up and caught up.",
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

	leader := "none"
	if status.Leader != "" {
		leader = fmt.Sprintf("%s (term %d)", status.Leader, status.Term)
	}
	facts := [][2]string{
		{"leader", leader},
		{"healthy", yesNo(status.Healthy)},
		{"trackers", fmt.Sprintf("%d on %s, with %s", status.Trackers, plural(int(status.Hosts), "host"), plural(int(status.Slots), "slot"))},
		{"jobs", fmt.Sprintf("%d unfinished, %d finished, %d retired", status.UnfinishedJobs, status.FinishedJobs, status.RetiredJobs)},
		{"tasks", fmt.Sprintf("%d running, %d pending", status.RunningTasks, status.PendingTasks)},
		{"state", humanize.IBytes(status.StateBytes) + " of " + humanize.IBytes(status.MaxStateBytes)},
		{"history", describeHistory(status.History)},
	}
	for _, warning := range status.Warnings {
		facts = append(facts, [2]string{"warning", warning})
	}
	printFacts(c.screen, facts)

	fmt.Fprintln(c.screen)
	table := screen.NewTable(c.screen, "JOBTRACKER", "ADDRESS", "ROLE", "UP", "CAUGHT-UP", "LAG", "VERSION")
	for _, j := range status.Jobtrackers {
		table.Row(j.Name, j.Address, j.Role, yesNo(j.Up), yesNo(j.CaughtUp), j.Lag, j.Version)
	}
	table.End()
	return nil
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

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

type clusterWait struct {
	jsonFlag
	trackers count
}

const (
	readyPoll = 50 * time.Millisecond
	// readyPatience is how long `cluster wait` gives one look at the cluster, and
	// how long it waits before it says what for.
	readyPatience = 3 * time.Second
)

func (w *clusterWait) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Wait until the cluster is healthy",
		Long:    "Wait until there is a leader, and every voter is up and caught up.",
		Example: "  drover cluster wait --trackers 2 --timeout 1m",
	}
	w.trackers = count{most: math.MaxInt32}
	cmd.Flags().Var(&w.trackers, "trackers", "also wait for N active trackers")
	return w.withJSON(cmd)
}

func (w *clusterWait) run(ctx context.Context, c *connection, _ []string) error {
	waitCtx, cancel := c.waitContext(ctx)
	defer cancel()
	var lack, said string
	for quietUntil := time.Now().Add(readyPatience); ; {
		status, lacks, err := w.look(waitCtx, c)
		switch {
		case err != nil && !errors.Is(err, client.ErrNoAnswer):
			return err
		case err == nil && lacks == "" && w.json:
			return screen.JSON(c.screen, newStatusJSON(status))
		case err == nil && lacks == "":
			c.screen.Say("the cluster is healthy, with leader %s and %s", status.Leader, plural(int(status.Trackers), "tracker"))
			return nil
		case err == nil:
			lack = lacks
		case lack == "" || waitCtx.Err() == nil: // a look that was cut short says less than the last
			lack = err.Error()
		}

		select {
		case <-time.After(readyPoll):
		case <-waitCtx.Done():
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return timedOut(fmt.Sprintf("the cluster is not ready after --timeout %s: %s", c.waitLimit, lack))
		}
		if lack != said && time.Now().After(quietUntil) {
			c.screen.Say("still waiting: %s", lack)
			said, quietUntil = lack, time.Now().Add(readyPatience)
		}
	}
}

// look returns the cluster's status, and what it lacks to be ready.
func (w *clusterWait) look(ctx context.Context, c *connection) (status *api.StatusResponse, lacks string, err error) {
	ctx, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	// This call finds the leader, whereas a jobtracker that is cut off from it
	// would go on answering Status with its own view.
	trackers, err := c.Trackers(ctx)
	if err != nil {
		return nil, "", err
	}
	if status, err = c.Status(ctx); err != nil {
		return nil, "", err
	}
	if !status.Healthy {
		return status, join(": ", "it is not healthy", strings.Join(status.Warnings, "; ")), nil
	}
	active := 0
	for _, tracker := range trackers {
		if isActive(tracker) {
			active++
		}
	}
	if active < w.trackers.value {
		return status, fmt.Sprintf("it has %s of the %d wanted", plural(active, "active tracker"), w.trackers.value), nil
	}
	return status, "", nil
}

type clusterTransfer struct{}

func (clusterTransfer) define() *cobra.Command {
	return &cobra.Command{
		Use:     "transfer [NAME]",
		Short:   "Hand leadership to another jobtracker",
		Long:    "Hand leadership to the named jobtracker, or to any that is caught up, and print\nthe new leader's name. Jobs go on undisturbed.",
		Example: "  drover cluster transfer\n  drover cluster transfer jt2",
		Args:    operands("[NAME]"),
	}
}

func (clusterTransfer) run(ctx context.Context, c *connection, args []string) error {
	var to string
	if len(args) > 0 {
		to = args[0]
	}
	leader, err := c.Transfer(ctx, to)
	if err != nil {
		return err
	}
	fmt.Fprintln(c.screen, screen.Escape(leader))
	return nil
}

type clusterRemove struct{}

func (clusterRemove) define() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Take a jobtracker that is down out of the cluster",
		Long:    "Take a jobtracker that is down out of the cluster. It no longer counts towards the\nquorum, and one with an empty --data may take its name.",
		Example: "  drover cluster remove jt3",
		Args:    operands("NAME"),
	}
}

func (clusterRemove) run(ctx context.Context, c *connection, args []string) error {
	if err := c.RemoveJobtracker(ctx, args[0]); err != nil {
		return err
	}
	c.screen.Say("jobtracker %s was removed", screen.Escape(args[0]))
	return nil
}

type clusterCheck struct{ jsonFlag }

func (k *clusterCheck) define() *cobra.Command {
	return k.withJSON(&cobra.Command{
		Use:     "check",
		Short:   "Check that every replica is sound and that all agree",
		Long:    "Have every jobtracker test the invariants of its state, and compare their states at\none log index. Exits with 1 if any has a problem or gives no answer.",
		Example: "  drover cluster check",
	})
}

func (k *clusterCheck) run(ctx context.Context, c *connection, _ []string) error {
	check, err := c.Check(ctx)
	if err != nil {
		return err
	}
	if k.json {
		if err := screen.JSON(c.screen, newCheckJSON(check)); err != nil {
			return err
		}
	} else {
		table := screen.NewTable(c.screen, "JOBTRACKER", "DIGEST", "PROBLEM")
		for _, replica := range check.Replicas {
			table.Row(replica.Name, replica.Digest, replica.Problem)
		}
		table.End()
		if check.Ok {
			fmt.Fprintf(c.screen, "\nok: the invariants hold, and all replicas agree at index %d\n", check.Index)
		}
	}
	if !check.Ok {
		return exitWith(exitFailed, "the check at index %d failed; see the log of each jobtracker with a problem", check.Index)
	}
	return nil
}

type trackerList struct{ jsonFlag }

func (l *trackerList) define() *cobra.Command {
	return l.withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the trackers",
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
	table := screen.NewTable(c.screen, "TRACKER", "STATE", "HOST", "ADDRESS", "SLOTS", "ATTEMPTS", "SILENT", "FAULT")
	for _, t := range trackers {
		table.Row(t.Name, t.State, t.Host, t.Address, t.Slots, t.Attempts, roughly(time.Duration(t.SilentMs)*time.Millisecond), t.Fault)
	}
	table.End()
	return nil
}
