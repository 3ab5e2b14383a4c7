package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/test/chaos/evidence"
)

// earlyAge is how long after its end a job is first read. By then most have been
// retired, and so are read from the history.
const earlyAge = 4 * time.Second

// readEarly reads each job's record before it is pruned, until ctx ends. A job that it
// misses counts as lost, so the checks are no weaker for the pruning.
func (w *Workload) readEarly(ctx context.Context) error {
	c, err := client.New(client.Config{Addrs: w.config.Addrs, Key: w.config.Key, Timeout: timeout})
	if err != nil {
		return err
	}
	defer c.Close()
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
		if err := w.readAged(ctx, c); err != nil && !errors.Is(err, client.ErrNoAnswer) {
			return err
		}
	}
}

func (w *Workload) readAged(ctx context.Context, c *client.Client) error {
	jobs, err := oldestFirst(ctx, c)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if _, read := w.early[job.Id]; read || !job.State.Finished() || time.Since(time.UnixMilli(job.EndedMs)) < earlyAge {
			continue
		}
		found, err := w.read(ctx, c, job)
		if err != nil {
			return err
		}
		w.early[job.Id] = found
	}
	return nil
}

// Collect adds to a run every job that the cluster has, once it has ended or patience
// has, then those that it had and has no longer, and then the ledger. It must follow Stop.
func (w *Workload) Collect(ctx context.Context, c *client.Client, patience time.Duration, run *evidence.Run) error {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := w.pauseSchedule(ctx, c); err != nil {
		return err
	}
	jobs, err := oldestFirst(ctx, c)
	if err != nil {
		return err
	}
	missed := maps.Clone(w.early)
	for id, job := range missed {
		job.Missed = time.Now()
		missed[id] = job
	}
	for _, job := range jobs {
		if !job.State.Finished() {
			if ended, err := c.Wait(patient, job.Id, nil); err == nil {
				job = ended
			} else if !errors.Is(err, client.ErrNoAnswer) {
				return err
			}
		}
		found, err := w.read(ctx, c, job)
		early, wasRead := w.early[job.Id]
		switch {
		case wasRead && errors.Is(err, client.ErrNotFound): // pruned since it was listed
			early.Missed = time.Now()
			found = early
		case err != nil:
			return err
		case wasRead:
			found.Early = &early
		}
		delete(missed, job.Id)
		run.Jobs = append(run.Jobs, found)
	}
	for _, id := range slices.Sorted(maps.Keys(missed)) {
		run.Jobs = append(run.Jobs, missed[id])
	}
	run.Ledger, err = readLedger(w.config.Dir)
	return errors.Join(err, w.collectSchedule(run))
}

// oldestFirst lists all jobs, roughly in the order in which they will be pruned.
func oldestFirst(ctx context.Context, c *client.Client) (jobs []*api.Job, err error) {
	for job, err := range c.Jobs(ctx, client.JobFilter{All: true}) {
		if err != nil {
			return nil, fmt.Errorf("cannot list the jobs: %w", err)
		}
		jobs = append(jobs, job)
	}
	slices.Reverse(jobs)
	return jobs, nil
}

// read returns a job with its tasks and its output.
func (w *Workload) read(ctx context.Context, c *client.Client, job *api.Job) (found evidence.Job, err error) {
	found.Job = job
	for number := range uint64(job.Counts.Total()) {
		task, err := c.Task(ctx, job.Id, number+1)
		if err != nil {
			return found, fmt.Errorf("cannot read task %d of %s: %w", number+1, job.Id, err)
		}
		found.Tasks = append(found.Tasks, task)
	}
	if job.Maps != nil {
		if found.Yield, err = readYield(ctx, c, w.config.Dir, found); err != nil {
			return found, fmt.Errorf("cannot read the output of %s: %w", job.Id, err)
		}
	}
	return found, nil
}
