package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/chaos/evidence"
)

const (
	scheduleName = "pulse"
	// tickLedgerName is the file in which the schedule's tasks note their starts.
	tickLedgerName = "ticks"
	tickPeriod     = time.Second
)

// addSchedule adds the run's schedule, as soon as the cluster takes it. One that is being upgraded does not at first.
func (w *Workload) addSchedule(ctx context.Context) error {
	c, err := client.New(client.Config{Addrs: w.config.Addrs, Key: w.config.Key, Timeout: timeout})
	if err != nil {
		return err
	}
	defer c.Close()
	job := jobspec.New("sh", "-c", `echo "$DROVER_JOB $DROVER_TICK" >>"$0"`, filepath.Join(w.config.Dir, tickLedgerName))
	for {
		// An add that had no answer may have worked, so only a read tells.
		_, _ = c.AddSchedule(ctx, client.NewSchedule{Name: scheduleName, Cron: "@every " + tickPeriod.String(), AllowOverlap: true, Job: job})
		if detail, err := c.Schedule(ctx, scheduleName); err == nil {
			w.schedule.From = time.UnixMilli(detail.Schedule.NextMs)
			return nil
		} else if !wait.For(ctx, tickPeriod) {
			return nil
		}
	}
}

// pauseSchedule ends the schedule's ticks, and notes how many the cluster has counted.
func (w *Workload) pauseSchedule(ctx context.Context, c *client.Client) error {
	paused, err := c.PauseSchedule(ctx, scheduleName)
	if errors.Is(err, client.ErrNotFound) && w.schedule.From.IsZero() {
		return nil
	}
	w.schedule.Period, w.schedule.Fired = tickPeriod, int(paused.GetFired())
	return err
}

// collectSchedule moves the schedule's jobs out of a run's others, and reads what their tasks have noted.
func (w *Workload) collectSchedule(run *evidence.Run) error {
	all := run.Jobs
	run.Schedule, run.Jobs = w.schedule, nil
	for _, job := range all {
		if job.Schedule == "" {
			run.Jobs = append(run.Jobs, job)
		} else {
			run.Schedule.Jobs = append(run.Schedule.Jobs, job.Job)
		}
	}

	text, err := os.ReadFile(filepath.Join(w.config.Dir, tickLedgerName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.Lines(text) {
		var job, due string
		_, _ = fmt.Sscanln(string(line), &job, &due) // a short line leaves no time to parse
		tick, err := time.Parse(time.RFC3339, due)
		if err != nil {
			return fmt.Errorf("the schedule's ledger has the line %q: %w", line, err)
		}
		run.Schedule.Ledger = append(run.Schedule.Ledger, evidence.TickMark{Job: job, Tick: tick})
	}
	return err
}
