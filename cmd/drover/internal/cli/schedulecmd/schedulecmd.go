// Package schedulecmd holds `drover schedule`, whose commands add, inspect and change schedules.
package schedulecmd

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
)

const nameHelp = `NAME is one of your own schedules, or USER/NAME for another user's. An admin may leave
out USER if only one user has a schedule of that name.`

// New returns `drover schedule`, with its subcommands.
func New(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{
		Use:     "schedule",
		Short:   "Run a job at set times, as cron does",
		Example: "  drover schedule add nightly --cron '0 2 * * *' -- ./backup.sh\n  drover schedule show nightly",
	}, s.Leaf(new(add)), s.Remote(new(list)), s.Remote(new(show)), s.Remote(new(pause)), s.Remote(new(resume)), s.Remote(new(run)), s.Remote(new(remove)))
}
