package schedulecmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/runcmd"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/client"
)

type add struct {
	base.JSONFlag
	cron, zone flagvalue.NonEmpty
	overlap    flagvalue.Choice
	job        runcmd.ScheduledJobFlags
	cluster    base.ConnectFlags
}

func (a *add) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME --cron LINE [flags] -- COMMAND [ARG...]",
		Short: "Have the cluster submit a job at each tick of a cron line",
		Long: `Have the cluster submit a job for you at each tick of a cron line. Each tick makes
exactly one job, through any failover. Ticks that are missed in an outage make one.

LINE is minute, hour, day, month and weekday, as in "30 2 * * mon-fri". It may also be
@hourly, @daily, @weekly, @monthly, @yearly, or a period such as "@every 10m".

The job takes the flags of run, but for --output, --after and its like, and
--idempotency-key. Files, items and variables are read now, once. Each job is named after
the schedule, and its tasks have DROVER_SCHEDULE and DROVER_TICK. --dry-run also shows
the next ticks.`,
		Example: `  drover schedule add nightly --cron '0 2 * * *' --zone Europe/Paris --time-limit 3h -- ./backup.sh
  drover schedule add probe --cron '@every 30s' --each-line urls.txt -- curl -fsS {}`,
		Args: a.check,
	}
	a.overlap = flagvalue.Choice{Value: "skip", Among: "skip|allow"}
	flags := cmd.Flags()
	flags.Var(&a.cron, "cron", "when to run, as a cron `LINE` in quotes")
	flags.Var(&a.zone, "zone", "the time `ZONE` of the line, such as Europe/Paris (default UTC)")
	flags.Var(&a.overlap, "overlap", "whether a tick makes a job while an earlier one has not ended")
	a.job.Bind(cmd)
	a.cluster.Bind(a.WithJSON(cmd))
	return cmd
}

func (a *add) check(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case len(args) == 0 || dash == 0:
		return base.UsageError(cmd, "NAME is missing: give one before --")
	case a.cron == "":
		return base.UsageError(cmd, "--cron is missing: say when to run, as in --cron '0 2 * * *'")
	case dash < 0:
		return base.UsageError(cmd, "COMMAND is missing: give one after --")
	case dash > 1:
		return base.UsageError(cmd, "unexpected argument %q: give one NAME, and the cron line in quotes, as in --cron '0 2 * * *'", args[1])
	case a.JSON && a.job.DryRun():
		return errors.New("--dry-run prints commands, so it cannot go with --json; give only one")
	}
	return a.job.Check(cmd, args[1:])
}

func (a *add) Run(ctx context.Context, s *base.Session, args []string) error {
	c, err := a.cluster.Connect(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()
	// A wrong line is refused before any file is read or sent.
	ticks, err := c.PreviewTicks(ctx, string(a.cron), string(a.zone))
	if err != nil {
		return err
	}
	if a.job.DryRun() {
		times := present.Each(ticks, func(tick int64) string { return present.Tick(tick, string(a.zone)) })
		s.Screen.Say("the next ticks would be:\n  %s", strings.Join(times, "\n  "))
		return a.job.PrintCommands(ctx, s, args[1:])
	}

	job, err := a.job.Build(ctx, s, args[1:])
	if err != nil {
		return err
	}
	added, err := c.AddSchedule(ctx, client.NewSchedule{Name: args[0], Cron: string(a.cron), Zone: string(a.zone), AllowOverlap: a.overlap.Value == "allow", Job: job})
	switch {
	case errors.Is(err, client.ErrNoAnswer):
		return fmt.Errorf("%w\n  the schedule may or may not have been added; to find out: drover schedule show %s", err, args[0])
	case err != nil:
		return err
	case a.JSON:
		return screen.JSON(s.Screen.Stdout(), newScheduleJSON(added))
	}
	usesClock := !strings.HasPrefix(strings.ToLower(added.Timetable.Cron), "@every")
	s.Screen.Say("added schedule %s; its next tick is at %s%s", added.Name, present.NextTick(added),
		present.When(a.zone == "" && usesClock, "\n  its times are in UTC, since it has no --zone"))
	return nil
}
