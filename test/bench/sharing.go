package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
)

// callMany makes a call for each number below a count, many at a time.
func (b *bench) callMany(count int, call func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(b.t.Context())
	group.SetLimit(128)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return call(ctx, i) })
	}
	harness.Must(b.t, group.Wait())
}

// manyUsers compares the leader's CPU time for a thousand users with that for a hundred, on a cluster of their own.
func manyUsers(b *bench) (float64, string) {
	many, few := b.serveUsers(b.scaled(1000)), b.another(b.config).serveUsers(b.scaled(100))
	return many / few, fmt.Sprintf("seconds of the leader's CPU: %.2f, and %.2f for a tenth of the users", many, few)
}

// serveUsers returns the leader's CPU seconds while users with ten tasks each share four slots.
func (b *bench) serveUsers(users int) float64 {
	const each = 10
	for i := range users {
		job := jobspec.New(b.pathOf("true"))
		harness.Must(b.t, job.SetArray(fmt.Sprint("1-", each)))
		user := b.ClientAs(b.AddUser(fmt.Sprint("user", i), identity.User))
		_, err := user.Submit(b.t.Context(), job, "")
		user.Close()
		harness.Must(b.t, err)
	}
	leader := b.Leader().PID()
	before := harness.UsageOf(b.t, leader).CPU
	b.AddTracker().Start()
	b.AddTracker().Start()
	b.waitWhileRising(users*each, b.gauge(`drover_attempts_ended{outcome="succeeded"}`))
	return (harness.UsageOf(b.t, leader).CPU - before).Seconds()
}

// usageReport times `drover usage`, from its start to its exit, after many users have run many jobs.
func usageReport(b *bench) (float64, string) {
	const users = 20
	jobs := b.scaled(100_000)
	b.simulate(100)
	var clients []*client.Client
	for i := range users {
		clients = append(clients, b.ClientAs(b.AddUser(fmt.Sprint("user", i), identity.User)))
	}
	began := time.Now()
	b.callMany(jobs, func(ctx context.Context, i int) error {
		submitted, err := clients[i%users].Submit(ctx, jobspec.New("true"), "")
		if err == nil && i%100 == 0 { // which keeps the submits from running far ahead
			_, err = clients[i%users].Wait(ctx, submitted.Job, nil)
		}
		return err
	})
	b.waitWhileRising(jobs, func() int { return jobs - b.Status().UnfinishedJobs })
	filling := time.Since(began)

	var seconds []float64
	for range b.rounds {
		for _, flags := range [][]string{nil, {"--since", "7d"}} {
			result := b.Go(append([]string{"usage", "--json"}, flags...)...).Expect(0)
			var rows []struct{ Jobs int }
			harness.Must(b.t, json.Unmarshal([]byte(result.Stdout), &rows))
			counted := 0
			for _, row := range rows {
				counted += row.Jobs
			}
			if counted != jobs {
				b.t.Fatalf("usage counts %d jobs of %d", counted, jobs)
			}
			seconds = append(seconds, result.Took().Seconds())
		}
	}
	return slices.Max(seconds), fmt.Sprintf("%d jobs of %d users (%.0f s to run); median %.3f s", jobs, users, filling.Seconds(), median(seconds))
}

// idleSchedules counts the log's entries while no tick of many schedules is due.
func idleSchedules(b *bench) (float64, string) {
	const lasting, entries = 30 * time.Second, "drover_entry_bytes_count"
	schedules, c := b.scaled(10_000), b.Client()
	month := time.Now().AddDate(0, 6, 0).Month()
	b.callMany(schedules, func(ctx context.Context, i int) error {
		_, err := c.AddSchedule(ctx, client.NewSchedule{Name: fmt.Sprint("s", i), Cron: fmt.Sprintf("%d 2 * %d *", i%60, month), Zone: "Europe/Paris", Job: jobspec.New("true")})
		return err
	})
	leader := b.Leader().PID()
	written, before := b.sum(entries), harness.UsageOf(b.t, leader)
	time.Sleep(lasting)
	busy := 100 * (harness.UsageOf(b.t, leader).CPU - before.CPU).Seconds() / lasting.Seconds()
	written = b.sum(entries) - written

	var listed []struct{ Name string }
	list := b.Go("schedule", "list", "--json").Expect(0)
	if harness.Must(b.t, json.Unmarshal([]byte(list.Stdout), &listed)); len(listed) != schedules {
		b.t.Fatalf("%d schedules of %d are listed", len(listed), schedules)
	}
	return written, fmt.Sprintf("%d schedules for %s, in which the leader took %.1f%% of a core; listing them took %.2f s", schedules, lasting, busy, list.Took().Seconds())
}
