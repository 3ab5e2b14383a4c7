package schedulecmd

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

type list struct {
	base.JSONFlag
	user flagvalue.NonEmpty
}

func (l *list) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List everyone's schedules, with their next ticks and last jobs",
		Example: "  drover schedule list\n  drover schedule list --user ann --json",
	}
	cmd.Flags().Var(&l.user, "user", "only the schedules of this `USER`")
	return l.WithJSON(cmd)
}

func (l *list) Run(ctx context.Context, c *base.Connection, _ []string) error {
	schedules := c.Schedules(ctx, string(l.user), "")
	if l.JSON {
		return base.PrintJSONArray(c.Screen, schedules, newScheduleJSON)
	}
	ifNone := "no schedules; `drover schedule add --help` shows how to add one"
	if l.user != "" {
		ifNone = string(l.user) + " has no schedules"
	}
	return base.PrintTable(c.Screen, schedules, ifNone, []any{"NAME", "USER", "STATE", "LAST-JOB", "LAST-STATE", "ZONE", "NEXT", "CRON"}, func(s *api.Schedule) []any {
		t := s.Timetable
		return []any{s.Name, s.User, present.ScheduleState(s), s.LastJob.GetId(), present.LastJobState(s), t.Zone, present.Tick(s.NextMs, t.Zone), t.Cron}
	})
}

type show struct{ base.JSONFlag }

func (s *show) Define() *cobra.Command {
	return s.WithJSON(&cobra.Command{
		Use:     "show NAME",
		Short:   "Show a schedule, and what keeps it from making jobs",
		Long:    "Show a schedule, its job, what keeps its ticks from making jobs, and its latest events,\nsuch as skipped ticks.\n\n" + nameHelp,
		Example: "  drover schedule show nightly\n  drover schedule show ann/nightly --json",
	})
}

func (s *show) Run(ctx context.Context, c *base.Connection, args []string) error {
	detail, err := c.Schedule(ctx, args[0])
	if err != nil {
		return err
	} else if s.JSON {
		return screen.JSON(c.Screen, newDetailJSON(detail))
	}
	schedule := detail.Schedule
	base.PrintFacts(c.Screen, slices.Concat(
		[]present.Fact{{"schedule", schedule.Name}, {"user", schedule.User}, {"state", present.ScheduleState(schedule)}},
		present.Each(detail.Obstacles, func(obstacle string) present.Fact { return present.Fact{"why", obstacle} }),
		present.Timetable(schedule),
		[]present.Fact{
			{"last job", present.Join(", ", schedule.LastJob.GetId(), present.LastJobState(schedule))},
			{"unfinished", strings.Join(detail.UnfinishedJobs, ", ")},
		},
		present.ScheduledJob(detail.Spec),
		present.Each(detail.Events, func(e *api.Event) present.Fact {
			return present.Fact{"event", present.Join(" ", present.LocalTime(e.AtMs), e.Message, present.When(e.By != "", "["+e.By+"]"))}
		}),
	))
	return nil
}
