package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
)

// lookup times `drover job status` and `drover job tasks`, each from its start to
// its exit, on jobs picked at random from the built-in history.
func lookup(b *bench) (float64, string) {
	b.Set("retire.check=1s", "retire.after=1s", "retire.cache=0")
	began := time.Now()
	jobs := b.createEndedJobs(b.scaled(100_000))
	b.waitForHistory(jobs)
	filling := time.Since(began)

	timed := func(command string, answer any) float64 {
		result := b.Go("job", command, jobs[rand.N(len(jobs))], "--json").Expect(0)
		harness.Must(b.t, json.Unmarshal([]byte(result.Stdout), answer))
		return result.Took().Seconds() * 1000
	}
	var status, tasks []float64
	for range b.rounds {
		var job harness.Job
		var list []harness.Task
		status, tasks = append(status, timed("status", &job)), append(tasks, timed("tasks", &list))
		if job.Source != "history" || job.State != "KILLED" || len(list) != 1 || list[0].State != "KILLED" {
			b.t.Fatalf("want killed jobs of one task from the history, and got %+v and %+v", job, list)
		}
	}
	return max(slices.Max(status), slices.Max(tasks)), fmt.Sprintf(
		"ms for %d of each among %d jobs, with no trackers (%.0f s to fill): job status median %.1f, slowest %.1f; job tasks median %.1f, slowest %.1f",
		b.rounds, len(jobs), filling.Seconds(), median(status), slices.Max(status), median(tasks), slices.Max(tasks))
}

// createEndedJobs submits and kills jobs, many at a time, and returns their ids.
func (b *bench) createEndedJobs(count int) []string {
	c := b.Client()
	jobs := make([]string, count)
	b.callMany(count, func(ctx context.Context, i int) error {
		submitted, err := c.Submit(ctx, jobspec.New("true"), "")
		if err == nil {
			jobs[i] = submitted.Job
			_, err = c.Kill(ctx, submitted.Job)
		}
		return err
	})
	return jobs
}

// waitForHistory waits until only the history has the jobs. It is patient for as long
// as there is progress.
func (b *bench) waitForHistory(jobs []string) {
	for left := len(jobs) + 1; left > 0; {
		harness.Eventually(b.t, func() error {
			status := b.Status()
			now := status.FinishedJobs + status.RetiredJobs
			if now >= left {
				return fmt.Errorf("%d jobs are still in memory: %+v", now, status)
			}
			left = now
			return nil
		})
	}
	if stored := b.Status().History.Jobs; stored != len(jobs) {
		b.t.Fatalf("the history has %d jobs of %d", stored, len(jobs))
	}
}
