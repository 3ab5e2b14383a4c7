package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"github.com/spf13/cobra"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const (
	drainPoll = 200 * time.Millisecond
	// drainNews is the least time between two reports of what a drain waits for.
	drainNews = 3 * time.Second

	hostFlagHelp = "mean all trackers on the host NAME, or on the host of the tracker NAME"
)

type trackerDrain struct{ host, now, wait bool }

func (d *trackerDrain) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Give a tracker no more work",
		Long: `Give a tracker no more work until "drover tracker resume", even if it restarts. Its
running tasks finish; with --now they are ended and run elsewhere, at no cost in retries,
except that those of a job with --on-lost fail do fail. --host means the trackers that
are there now; to keep later ones out too, use the setting hosts.exclude.

--wait returns once stopping the tracker loses no work: it runs nothing, and no
unfinished job has stdout that is on it alone. With --now it waits only for the first.
Such a job must end first, and needs another tracker for its pending tasks.
It also returns if the tracker goes away. Ctrl-C and --timeout leave the drain in place.

Logs, and the long stdout of finished jobs, can be read only while their tracker is up.`,
		Example: "  drover tracker drain t1\n  drover tracker drain worker7 --host --wait && ssh worker7 sudo reboot",
		Args:    operands("NAME"),
	}
	flags := cmd.Flags()
	flags.BoolVar(&d.host, "host", false, hostFlagHelp)
	flags.BoolVar(&d.now, "now", false, "end its running tasks, which then run elsewhere")
	flags.BoolVar(&d.wait, "wait", false, "wait until stopping it loses no work")
	return cmd
}

func (d *trackerDrain) run(ctx context.Context, c *connection, args []string) error {
	waitCtx, cancel := c.waitContext(ctx)
	defer cancel()
	names, err := c.Drain(ctx, &api.DrainTrackersRequest{Name: args[0], Host: d.host, Now: d.now})
	if err != nil {
		return err
	}
	undo := "drover tracker resume " + shellWord(args[0])
	if d.host {
		undo += " --host"
	}
	c.screen.Say("%s will get no more work until `%s`", strings.Join(names, ", "), undo)
	if !d.wait {
		return nil
	}

	w := &drainWait{connection: c, left: names, ignoreOutput: d.now}
	err = w.await(waitCtx)
	if err != nil && ctx.Err() == nil && waitCtx.Err() != nil {
		return timedOut(fmt.Sprintf("--timeout %s has passed, and the drain goes on: %s", c.waitLimit, w.obstacles))
	}
	return err
}

// A drainWait follows drained trackers until each may be stopped.
type drainWait struct {
	*connection
	ignoreOutput bool
	// left names those that may not be stopped yet, and obstacles tells why.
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
			w.reportOutage(err)
		case w.obstacles == "":
			w.obstacles = err.Error()
		}
		if w.obstacles != said && time.Now().After(quietUntil) && ctx.Err() == nil {
			w.screen.Say("waiting: %s", w.obstacles)
			said, quietUntil = w.obstacles, time.Now().Add(drainNews)
		}

		if !wait.For(ctx, drainPoll) {
			return ctx.Err()
		}
	}
}

// update takes in a fresh list of the trackers, and tells of those that are done.
func (w *drainWait) update(trackers []*api.Tracker) error {
	var left, obstacles []string
	for _, name := range w.left {
		i := slices.IndexFunc(trackers, func(t *api.Tracker) bool { return t.Name == name })
		if i < 0 {
			w.screen.Say("%s has gone, so there is nothing to wait for", name)
			continue
		}
		t := trackers[i]
		switch obstacle := w.obstacle(t); {
		case t.DrainedBy == "":
			return fmt.Errorf("%s was resumed meanwhile, and takes work again; `drover cluster events` tells by whom", name)
		case obstacle != "":
			left, obstacles = append(left, name), append(obstacles, name+" "+obstacle)
		case len(t.HoldsOutputOf) > 0:
			w.screen.Say("%s is drained, but %s, which cannot be read while it is down", name, heldOutput(t))
		default:
			w.screen.Say("%s is drained, and may be stopped", name)
		}
	}
	w.left, w.obstacles = left, strings.Join(obstacles, "; ")
	return nil
}

// obstacle tells why stopping t would lose work, if it would.
func (w *drainWait) obstacle(t *api.Tracker) string {
	switch {
	case t.Attempts > 0:
		return "runs " + plural(int(t.Attempts), "attempt")
	case t.Busy:
		return "has yet to report that its tasks' processes have ended"
	case len(t.HoldsOutputOf) > 0 && !w.ignoreOutput:
		return heldOutput(t)
	default:
		return ""
	}
}

func heldOutput(t *api.Tracker) string {
	return "holds output of the unfinished " + strings.Join(t.HoldsOutputOf, ", ")
}

type trackerResume struct{ host bool }

func (r *trackerResume) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume NAME",
		Short:   "Give a drained tracker work again",
		Long:    "Give a drained tracker work again. This also clears the drain of one that has gone.",
		Example: "  drover tracker resume t1\n  drover tracker resume worker7 --host",
		Args:    operands("NAME"),
	}
	cmd.Flags().BoolVar(&r.host, "host", false, hostFlagHelp)
	return cmd
}

func (r *trackerResume) run(ctx context.Context, c *connection, args []string) error {
	names, err := c.Resume(ctx, &api.ResumeTrackersRequest{Name: args[0], Host: r.host})
	if err == nil {
		c.screen.Say("%s may take work again", strings.Join(names, ", "))
	}
	return err
}
