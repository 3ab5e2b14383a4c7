package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/test/harness"
)

// runInstantTasks times a job over a thousand simulated trackers, from its submit to its end.
func (b *bench) runInstantTasks() (rate float64, detail string) {
	return b.runInstantArray(b.scaled(million))
}

// millionBesideRelease gives the same rate as a ratio to the last release's.
func millionBesideRelease(b *bench) (float64, string) {
	tasks := b.scaled(million)
	ratio, detail := b.besideRelease(func(b *bench) time.Duration {
		if b.gauge("drover_trackers")() == 0 {
			b.simulate(b.scaled(1000))
		}
		return b.timeArray(tasks)
	})
	return 1 / ratio, detail
}

// timeArray runs instant tasks, each exactly once.
func (b *bench) timeArray(tasks int) time.Duration {
	began := time.Now()
	job := b.Submit("--array", fmt.Sprint("1-", tasks), "--", "true")
	b.finish(b.Go("job", "wait", job))
	took := time.Since(began)
	if done, launched := b.Job(job).Tasks.Succeeded, b.Counters(job)["Attempts"]["Launched"]; done != tasks || launched != tasks {
		b.t.Fatalf("%d tasks of %d succeeded, in %d attempts", done, tasks, launched)
	}
	return took
}

// largestJob runs as many tasks as a job may have, and returns the size of the state that they leave.
func largestJob(b *bench) (gibibytes float64, detail string) {
	_, detail = b.runInstantArray(b.scaled(10 * million))
	b.cost = cost{} // its tenth is the million
	b.expectAllInMemory()
	return float64(b.Status().StateBytes) / (1 << 30), fmt.Sprintf("%s, and hold %.1f GiB each", detail, b.sum(rssMetric)/3/(1<<30))
}

func (b *bench) runInstantArray(tasks int) (rate float64, detail string) {
	trackers := b.scaled(1000)
	b.simulate(trackers)
	term, cpu, beats := b.Status().Term, b.sum(cpuMetric), b.sum("drover_heartbeats")
	took := b.timeArray(tasks).Seconds()
	b.spent(took)
	return float64(tasks) / took, fmt.Sprintf("%d tasks on %d trackers in %.1f s, in %.0f heartbeats and with %d elections; the three jobtrackers took %.0f µs of CPU a task",
		tasks, trackers, took, b.sum("drover_heartbeats")-beats, b.Status().Term-term, (b.sum(cpuMetric)-cpu)*1e6/float64(tasks))
}

// failoverWhenLarge is failover with a million finished tasks in the state.
func failoverWhenLarge(b *bench) (float64, string) {
	b.runInstantTasks()
	seconds, detail := b.timeFailovers(1)
	b.spent(seconds)
	b.expectAllInMemory()
	return seconds, detail
}

func (b *bench) expectAllInMemory() {
	if retired := b.Status().RetiredJobs; retired > 0 {
		b.t.Fatalf("%d jobs have left the state", retired)
	}
}

// restartWhenLarge times a killed follower from its start until it has applied all its log.
func restartWhenLarge(b *bench) (float64, string) {
	b.runInstantTasks()
	var seconds []float64
	for range b.rounds {
		follower := b.Followers()[0]
		harness.Kill(follower)
		began := time.Now()
		follower.Start()
		b.WaitHealthy(0)
		seconds = append(seconds, time.Since(began).Seconds())
	}
	b.spent(median(seconds))
	b.expectAllInMemory()
	return slices.Max(seconds), fmt.Sprintf("seconds in each round: %.1f", seconds)
}

// followLargeJob runs a million tasks on simulated trackers, of which one in a thousand fails twice.
// It calls visit when the job is held halfway, once it has ended, and once only the history has it.
func (b *bench) followLargeJob(visit func(stage, job string)) {
	tasks := b.scaled(million)
	b.simulate(100, "-fail-every", "1000")
	job := b.Submit("--array", fmt.Sprint("1-", tasks), "--retries", "1", "--", "true")
	b.waitWhileRising(tasks/2, func() int { return b.Job(job).Tasks.Succeeded })
	b.Run("job", "update", job, "--hold")
	harness.Eventually(b.t, func() error {
		if running := b.Job(job).Tasks.Running; running > 0 {
			return fmt.Errorf("%d tasks still run", running)
		}
		return nil
	})
	visit("held halfway", job)

	b.Run("job", "update", job, "--release")
	b.waitWhileRising(tasks-tasks/1000, func() int { return b.Job(job).Tasks.Succeeded })
	b.Go("job", "wait", job).Expect(1)
	visit("ended", job)
	b.Set("retire.check=1s", "retire.after=1s", "retire.cache=0")
	b.waitForHistory([]string{job})
	visit("in the history", job)
}
