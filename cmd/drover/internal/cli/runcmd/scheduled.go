package runcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/node/jobspec"
)

const followsOnce = "a job that it would follow runs only once; put all steps in the one command"

// notForSchedules lists the flags of run that a schedule refuses, and why.
var notForSchedules = []struct{ flag, reason string }{
	{"output", "each job would need a new folder; have the command write to a path with $DROVER_TICK in it"},
	{"after", followsOnce},
	{"after-any", followsOnce},
	{"after-fail", followsOnce},
	{"after-each", followsOnce},
	{"idempotency-key", "each tick makes exactly one job already; leave it out"},
}

// ScheduledJobFlags are those flags of run that describe the job of a schedule.
type ScheduledJobFlags struct{ job jobFlags }

// Bind adds the flags to cmd, and leaves its operands to the caller.
func (f *ScheduledJobFlags) Bind(cmd *cobra.Command) {
	check := cmd.Args
	f.job.bind(cmd)
	cmd.Args = check
	cmd.Flags().SetInterspersed(true)
	for _, refused := range notForSchedules {
		_ = cmd.Flags().MarkHidden(refused.flag) // it fails only for an unknown flag
	}
}

// Check refuses flags that cannot go with a schedule or with each other, and a missing command.
func (f *ScheduledJobFlags) Check(cmd *cobra.Command, command []string) error {
	for _, refused := range notForSchedules {
		if cmd.Flags().Changed(refused.flag) {
			return fmt.Errorf("a schedule cannot have --%s, since %s", refused.flag, refused.reason)
		}
	}
	return f.job.check(cmd, command)
}

// Build reads the files that the flags name, and returns the job.
func (f *ScheduledJobFlags) Build(ctx context.Context, s *base.Session, command []string) (*jobspec.Job, error) {
	job, err := f.job.build(ctx, s, command)
	if err != nil {
		return nil, err
	}
	job.Umask = &base.CallersUmask
	return job, nil
}

// DryRun reports whether --dry-run was given. The caller must then call PrintCommands instead of Build.
func (f *ScheduledJobFlags) DryRun() bool { return f.job.dryRun }

// PrintCommands prints a line for each task of the job.
func (f *ScheduledJobFlags) PrintCommands(ctx context.Context, s *base.Session, command []string) error {
	return f.job.printCommands(ctx, s, command)
}
