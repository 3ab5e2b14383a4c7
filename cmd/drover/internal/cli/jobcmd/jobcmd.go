// Package jobcmd holds `drover job`, whose commands list, inspect and change jobs that
// exist. `job retry` creates a job, so it is in package runcmd.
package jobcmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/runcmd"
)

// New returns `drover job`, with its subcommands.
func New(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{Use: "job", Short: "List, watch, change and retry jobs, and read their output", Example: "  drover job list\n  drover job why 7\n  drover job output 7"},
		s.Remote(new(jobList)), s.Remote(new(jobStatus)), s.Remote(new(jobWait)), s.Remote(new(jobKill)),
		s.Remote(new(jobWhy)), s.Leaf(new(runcmd.Retry)), s.Remote(new(jobUpdate)), s.Remote(new(jobSignal)), s.Remote(new(jobRequeue)),
		s.Remote(new(jobResults)),
		s.Remote(new(jobTasks)), s.Remote(new(jobOutput)), s.Remote(new(jobLogs)), s.Remote(new(jobCounters)), s.Remote(new(jobEvents)),
	)
}

// findTask returns the number of a task that is called 12, m12 or r3.
func findTask(ctx context.Context, c *base.Connection, name, task string) (uint64, error) {
	digits := strings.TrimLeft(task, "mrMR")
	if number, err := strconv.ParseUint(digits, 10, 64); err != nil {
		return 0, fmt.Errorf("%q is not a task; give its number or name, as `drover job tasks %s` shows it", task, name)
	} else if digits == task {
		return number, nil
	}
	job, err := c.Job(ctx, name)
	if err != nil {
		return 0, err
	}
	number, ok := job.TaskNumber(strings.ToLower(task))
	if !ok {
		return 0, fmt.Errorf("%s has no task %s; `drover job tasks %s` shows its tasks", job.Id, task, name)
	}
	return number, nil
}

// noAttempt is the value of --attempt when the flag is left out.
const noAttempt = -1
