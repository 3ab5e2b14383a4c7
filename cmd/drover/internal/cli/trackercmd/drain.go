package trackercmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const (
	drainPoll = 200 * time.Millisecond
	// reportInterval is the least time between two reports of what a drain waits for.
	reportInterval = 3 * time.Second

	soleCopy     = "has the only copy of some logs or results"
	hostFlagHelp = "act on every tracker of one host; NAME is that host, or one of its trackers"
)

type trackerDrain struct{ host, now, wait bool }

func (d *trackerDrain) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Give a tracker no more work",
		Long: `Give a tracker no more work until "drover tracker resume", even if it restarts. Its
running tasks are left to finish. With --now they are ended and run elsewhere, which uses
up none of their retries; but those of a job with --on-lost fail do fail. A task whose job
has a --kill-grace of its own starts elsewhere only once its processes have ended. --host
drains the trackers that are on the host now. To keep out later ones too, use the setting
hosts.exclude.

--wait returns once the tracker can be stopped without losing work, which means that:
  1. it runs no tasks, and
  2. another tracker has a copy of all its logs and results, finished jobs' too, and
  3. no unfinished MapReduce job needs the output of its maps.

The last two need another tracker that is not drained. With --now, --wait does not wait
for the third, and for the second only if there is such a tracker. If the cluster has just
this tracker, or the others have no room for copies, it warns and returns. So it does if the
tracker goes away. Ctrl-C and --timeout end the wait, and leave the tracker drained.`,
		Example: "  drover tracker drain t1\n  drover tracker drain worker7 --host --wait && ssh worker7 sudo reboot",
	}
	flags := cmd.Flags()
	flags.BoolVar(&d.host, "host", false, hostFlagHelp)
	flags.BoolVar(&d.now, "now", false, "end its running tasks, which then run elsewhere")
	flags.BoolVar(&d.wait, "wait", false, "wait until stopping it loses no work")
	return cmd
}

func (d *trackerDrain) Run(ctx context.Context, c *base.Connection, args []string) error {
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	names, err := c.Drain(ctx, &api.DrainTrackersRequest{Name: args[0], Host: d.host, Now: d.now})
	if err != nil {
		return err
	}
	undo := "drover tracker resume " + present.ShellWord(args[0]) + present.When(d.host, " --host")
	c.Screen.Say("%s will get no more work until `%s`", strings.Join(names, ", "), undo)
	if !d.wait {
		if d.now {
			sayStillEnding(ctx, c, names)
		}
		return nil
	}

	w := &drainWait{Connection: c, left: names, ignoreOutput: d.now}
	err = w.await(waitCtx)
	if err != nil && ctx.Err() == nil && waitCtx.Err() != nil {
		return base.Timeout(fmt.Sprintf("--timeout %s has passed, and the drain goes on: %s", c.WaitLimit, w.obstacles))
	}
	return err
}

// sayStillEnding names those of some trackers whose attempts have been told to end, and are waited for.
func sayStillEnding(ctx context.Context, c *base.Connection, names []string) {
	trackers, _ := c.Trackers(ctx) // the drain itself has worked
	for _, t := range trackers {
		if t.Attempts > 0 && slices.Contains(names, t.Name) {
			c.Screen.Say("%s is still ending %s, within their jobs' --kill-grace; --wait waits for that", t.Name, present.Plural(t.Attempts, "attempt"))
		}
	}
}

// A drainWait follows drained trackers until each may be stopped.
type drainWait struct {
	*base.Connection
	ignoreOutput bool
	// left names the trackers that may not be stopped yet, and obstacles says why.
	left      []string
	obstacles string
}

func (w *drainWait) await(ctx context.Context) error {
	var (
		said       string
		quietUntil time.Time
	)
	for {
		trackers, err := w.Trackers(ctx)
		switch {
		case err == nil:
			if err := w.update(trackers); err != nil || len(w.left) == 0 {
				return err
			}
		case !errors.Is(err, client.ErrNoAnswer):
			return err
		case ctx.Err() == nil:
			w.ReportOutage(err)
		case w.obstacles == "":
			w.obstacles = err.Error()
		}
		if w.obstacles != said && time.Now().After(quietUntil) && ctx.Err() == nil {
			w.Screen.Say("waiting: %s", w.obstacles)
			said, quietUntil = w.obstacles, time.Now().Add(reportInterval)
		}

		if !wait.For(ctx, drainPoll) {
			return ctx.Err()
		}
	}
}

// update checks a fresh list of the trackers, and announces those that may now be stopped.
func (w *drainWait) update(trackers []*api.Tracker) error {
	var left, obstacles []string
	for _, name := range w.left {
		i := slices.IndexFunc(trackers, func(t *api.Tracker) bool { return t.Name == name })
		if i < 0 {
			w.Screen.Say("%s has gone, so there is nothing to wait for", name)
			continue
		}
		t := trackers[i]
		if t.Lost() {
			w.Screen.Say("%s has been lost, so there is nothing to wait for", name)
			continue
		}
		switch obstacle := w.obstacle(t, slices.ContainsFunc(trackers, func(t *api.Tracker) bool { return t.State == "active" && t.Format >= 2 })); {
		case t.DrainedBy == "":
			return fmt.Errorf("%s was resumed meanwhile, and takes work again; `drover cluster events` tells by whom", name)
		case obstacle != "":
			left, obstacles = append(left, name), append(obstacles, name+" "+obstacle)
		case len(t.HoldsOutputOf) > 0:
			w.Screen.Say("%s is drained, but %s, which cannot be read while it is down", name, heldOutput(t))
		case t.SoleHolder:
			w.Screen.Say("%s is drained, but %s, which cannot be read while it is down", name, soleCopy)
		default:
			w.Screen.Say("%s is drained, and may be stopped", name)
		}
	}
	w.left, w.obstacles = left, strings.Join(obstacles, "; ")
	return nil
}

// obstacle tells why stopping t would lose work, if it would.
func (w *drainWait) obstacle(t *api.Tracker, othersTakeCopies bool) string {
	switch {
	case t.Attempts > 0:
		return "runs " + present.Plural(t.Attempts, "attempt")
	case t.Busy:
		return "has yet to report that its tasks' processes have ended"
	case t.SoleHolder && !t.StaysSoleHolder && othersTakeCopies:
		return "is copying its logs and results to another tracker"
	case len(t.HoldsOutputOf) > 0 && !w.ignoreOutput:
		return heldOutput(t)
	case t.SoleHolder && !t.StaysSoleHolder && !w.ignoreOutput:
		return soleCopy + ", and no other tracker takes copies; start or resume one, or give --now to do without"
	default:
		return ""
	}
}

func heldOutput(t *api.Tracker) string {
	return "holds output of the unfinished " + strings.Join(t.HoldsOutputOf, ", ")
}

type trackerResume struct{ host bool }

func (r *trackerResume) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume NAME",
		Short:   "Give a drained tracker work again",
		Long:    "Give a drained tracker work again. This also clears the drain of one that has gone.",
		Example: "  drover tracker resume t1\n  drover tracker resume worker7 --host",
	}
	cmd.Flags().BoolVar(&r.host, "host", false, hostFlagHelp)
	return cmd
}

func (r *trackerResume) Run(ctx context.Context, c *base.Connection, args []string) error {
	names, err := c.Resume(ctx, &api.ResumeTrackersRequest{Name: args[0], Host: r.host})
	if err != nil {
		return err
	}
	trackers, err := c.Trackers(ctx)
	if err != nil { // the resume itself has worked
		c.Screen.Say("resumed %s", strings.Join(names, ", "))
		return nil
	}
	byName := map[string]*api.Tracker{}
	for _, t := range trackers {
		byName[t.Name] = t
	}
	for _, name := range names {
		c.Screen.Say("%s", present.Resumed(name, byName[name]))
	}
	return nil
}
