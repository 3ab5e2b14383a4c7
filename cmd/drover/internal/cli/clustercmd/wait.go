package clustercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

type clusterWait struct {
	base.JSONFlag
	jobtrackers, trackers flagvalue.Count
}

const (
	readyPoll = 50 * time.Millisecond
	// pollTimeout bounds one poll of the cluster. It is also how long `cluster wait` stays
	// quiet before it says what it is waiting for.
	pollTimeout = 3 * time.Second
)

func (w *clusterWait) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Wait until the cluster is healthy",
		Long:    "Wait until there is a leader, and every voting jobtracker is up and caught up. That\ndoes not wait for a jobtracker that has not joined yet: to wait for a new one, give\n--jobtrackers with the total that you expect.",
		Example: "  drover cluster wait --trackers 2 --timeout 1m\n  drover cluster wait --jobtrackers 5",
	}
	w.jobtrackers, w.trackers = flagvalue.Count{Max: math.MaxInt32}, flagvalue.Count{Max: math.MaxInt32}
	cmd.Flags().Var(&w.jobtrackers, "jobtrackers", "also wait for N jobtrackers that vote")
	cmd.Flags().Var(&w.trackers, "trackers", "also wait for N active trackers")
	return w.WithJSON(cmd)
}

func (w *clusterWait) Run(ctx context.Context, c *base.Connection, _ []string) error {
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	var reason, said string
	for quietUntil := time.Now().Add(pollTimeout); ; {
		status, unready, err := w.poll(waitCtx, c)
		switch {
		case err != nil && !errors.Is(err, client.ErrNoAnswer):
			return err
		case err == nil && unready == "" && w.JSON:
			return screen.JSON(c.Screen, newStatusJSON(status))
		case err == nil && unready == "":
			c.Screen.Say("the cluster is healthy, with leader %s and %s", status.Leader, present.Plural(status.Trackers, "tracker"))
			return nil
		case err == nil:
			reason = unready
		case reason == "" || waitCtx.Err() == nil: // keep the last reason if --timeout cut this poll short
			reason = err.Error()
		}

		if !wait.For(waitCtx, readyPoll) {
			return cmp.Or(ctx.Err(), error(base.Timeout(fmt.Sprintf("the cluster is not ready after --timeout %s: %s", c.WaitLimit, reason))))
		}
		if reason != said && time.Now().After(quietUntil) {
			c.Screen.Say("still waiting: %s", reason)
			said, quietUntil = reason, time.Now().Add(pollTimeout)
		}
	}
}

// poll returns the cluster's status, and why it is not ready, if it is not.
func (w *clusterWait) poll(ctx context.Context, c *base.Connection) (status *api.StatusResponse, unready string, err error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	// Trackers comes first because it makes the client find the leader. A jobtracker that is
	// cut off from the leader would go on answering Status with its own view.
	trackers, err := c.Trackers(ctx)
	if err != nil {
		return nil, "", err
	}
	if status, err = c.Status(ctx); err != nil {
		return nil, "", err
	}
	if !status.Healthy {
		return status, present.Join(": ", "it is not healthy", strings.Join(status.Warnings, "; ")), nil
	}
	voters := len(slices.DeleteFunc(slices.Clone(status.Jobtrackers), func(j *api.Jobtracker) bool { return j.Role == "non-voter" }))
	if voters < w.jobtrackers.Value {
		return status, fmt.Sprintf("it has %s of the %d wanted", present.Plural(voters, "voting jobtracker"), w.jobtrackers.Value), nil
	}
	active := len(slices.DeleteFunc(trackers, func(t *api.Tracker) bool { return t.State != "active" }))
	if active < w.trackers.Value {
		return status, fmt.Sprintf("it has %s of the %d wanted", present.Plural(active, "active tracker"), w.trackers.Value), nil
	}
	return status, "", nil
}
