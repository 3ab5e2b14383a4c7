// Package usagecmd holds `drover usage`, which tells how much of the cluster each user has had.
package usagecmd

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

// New returns `drover usage`.
func New(s *base.Session) *cobra.Command { return s.Remote(new(usage)) }

type usage struct {
	base.JSONFlag
	csv    bool
	format flagvalue.Choice
	since  flagvalue.Time
	user   flagvalue.NonEmpty
}

func (u *usage) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show how much of the cluster each user has had",
		Long: `Show how many jobs each user has submitted, and the slots, CPU time and GPUs that their
tasks have had. Every attempt counts, however it ended, and so do running ones. A terminal
gets a table in hours, and a file or a pipe gets CSV in seconds.

TIME is a duration ago (2h, 7d), a date (2026-12-25, yesterday), or a date and a time.
It is rounded down: to a minute within 2 hours, to an hour within 32 days, and else to a
day in UTC.`,
		Example: "  drover usage --since 7d\n  drover usage --since 2026-12-01 --csv > december.csv\n  drover usage --user ann --json",
		Args: cobra.MatchAll(base.CheckOperands, func(*cobra.Command, []string) error {
			if len(u.formatsGiven()) > 1 {
				return errors.New("--csv, --json and --format each say how to print; give only one")
			}
			return nil
		}),
	}
	u.format = flagvalue.Choice{Among: "csv|json|table"}
	flags := cmd.Flags()
	flags.Var(&u.since, "since", "count from this time on (default: all that is recorded)")
	flags.Var(&u.user, "user", "only the usage of this `USER`")
	flags.Var(&u.format, "format", "how to print the rows")
	flags.BoolVar(&u.csv, "csv", false, "print CSV")
	return u.WithJSON(cmd)
}

func (u *usage) formatsGiven() []string {
	given := []string{present.When(u.csv, "csv"), u.format.Value, present.When(u.JSON, "json")}
	return slices.Compact(slices.DeleteFunc(given, func(format string) bool { return format == "" }))
}

func (u *usage) Run(ctx context.Context, c *base.Connection, _ []string) error {
	res, err := c.Usage(ctx, u.since.Time, string(u.user))
	if err != nil {
		return err
	}
	if u.since.Sub(time.UnixMilli(res.SinceMs)) > time.Minute {
		c.Screen.Say("counted from %s, since older usage is kept by the hour or by the day", present.LocalTime(res.SinceMs))
	}
	switch format := present.Join("", u.formatsGiven()...); {
	case format == "json":
		return screen.JSON(c.Screen, present.Each(res.Users, newUsageJSON))
	case format == "csv", format == "" && !c.Screen.StdoutIsTerminal():
		return printCSV(c.Screen, res.Users)
	default:
		printTable(c.Screen, res.Users)
		return nil
	}
}

// usageJSON is what --json prints. Scripts depend on it: fields may be added, never changed.
type usageJSON struct {
	User        string  `json:"user"`
	Jobs        int64   `json:"jobs"`
	SlotSeconds float64 `json:"slot_seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	GPUSeconds  float64 `json:"gpu_seconds"`
}

func newUsageJSON(u *api.UserUsage) usageJSON {
	return usageJSON{u.User, u.Jobs, u.SlotSeconds, u.CpuSeconds, u.GpuSeconds}
}

// printCSV escapes nothing for a spreadsheet: a user's name begins with a letter or a digit, so it is no formula.
func printCSV(s *screen.Screen, users []*api.UserUsage) error {
	rows := [][]string{{"user", "jobs", "slot_seconds", "cpu_seconds", "gpu_seconds"}}
	for _, u := range users {
		rows = append(rows, []string{u.User, fmt.Sprint(u.Jobs), fmt.Sprintf("%.3f", u.SlotSeconds), fmt.Sprintf("%.3f", u.CpuSeconds), fmt.Sprintf("%.3f", u.GpuSeconds)})
	}
	return csv.NewWriter(s).WriteAll(rows)
}

func printTable(s *screen.Screen, users []*api.UserUsage) {
	if len(users) == 0 {
		s.Say("no usage")
		return
	}
	table := screen.NewTable(s, "USER", "JOBS", "SLOT-HOURS", "CPU-HOURS", "GPU-HOURS")
	for _, u := range users {
		table.Row(u.User, u.Jobs, present.Hours(u.SlotSeconds), present.Hours(u.CpuSeconds), present.Hours(u.GpuSeconds))
	}
	table.End()
}
