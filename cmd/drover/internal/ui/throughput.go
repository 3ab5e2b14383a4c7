package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// The cluster keeps no rates, so we take them from how its jobs' counts change.
const (
	readingEvery = 2 * time.Second
	keptReadings = 90
	// recentReadings are those that make up the present rate.
	recentReadings = 5
	// A reading covers at most watchedUnfinished unfinished jobs, and the watchedNewest newest
	// jobs in any state.
	watchedUnfinished, watchedNewest = 5000, 200
)

// A reading is how many tasks a second have ended since the one before.
type reading struct {
	at                time.Time
	succeeded, failed float64
}

// A meter holds the latest readings, oldest first.
type meter struct {
	mu       sync.Mutex
	readings []reading
}

// A snapshot holds, at one time, the jobs whose counts may be changing.
type snapshot struct {
	at   time.Time
	jobs map[string]*api.Job
}

// measureThroughput feeds the meter until ctx ends. An outage leaves a gap.
func (s *Server) measureThroughput(ctx context.Context) {
	var before snapshot
	for {
		now, err := s.takeSnapshot(ctx, before)
		if err != nil {
			now = snapshot{}
		} else if before.jobs != nil {
			s.throughput.add(now.since(before))
		}
		if before = now; !wait.For(ctx, readingEvery) {
			return
		}
	}
}

// takeSnapshot reads the jobs. It also adds each new retry to the previous snapshot, so that
// the tasks that a retry inherits are not counted as having just ended.
func (s *Server) takeSnapshot(ctx context.Context, before snapshot) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*readingEvery)
	defer cancel()
	now := snapshot{time.Now(), map[string]*api.Job{}}
	for _, filter := range []client.JobFilter{{}, {Limit: watchedNewest}} {
		jobs, err := s.listJobs(ctx, filter, cmp.Or(filter.Limit, watchedUnfinished), nil)
		if err != nil {
			return now, err
		}
		for _, job := range jobs {
			now.jobs[job.Id] = job
		}
	}

	for id, job := range before.jobs {
		if now.jobs[id] == nil && job.Counts.Running > 0 { // it has ended, and is too old to be listed
			ended, err := s.client.Job(ctx, id)
			if err == nil {
				now.jobs[id] = ended
			} else if !errors.Is(err, client.ErrNotFound) {
				return now, err
			}
		}
	}
	for id, job := range now.jobs {
		if before.jobs != nil && before.jobs[id] == nil && job.Counts.Total() > 1 && job.Counts.Succeeded > 0 {
			spec, err := s.client.Spec(ctx, id)
			if err != nil {
				return now, err
			} else if spec.GetRetry() != nil {
				before.jobs[id] = job
			}
		}
	}
	return now, nil
}

func (c snapshot) since(before snapshot) reading {
	newest := slices.Max(append(slices.Collect(maps.Keys(before.jobs)), ""))
	r, seconds := reading{at: c.at}, c.at.Sub(before.at).Seconds()
	for id, job := range c.jobs {
		if was := before.jobs[id].GetCounts(); was != nil || id > newest {
			// A map whose output is lost no longer counts as succeeded.
			r.succeeded += max(float64(job.Counts.Succeeded)-float64(was.GetSucceeded()), 0) / seconds
			r.failed += max(float64(job.Counts.Failed)-float64(was.GetFailed()), 0) / seconds
		}
	}
	return r
}

func (m *meter) add(r reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readings = append(m.readings[max(0, len(m.readings)+1-keptReadings):], r)
}

// draw returns the chart of the readings, and the present rate if that is known.
func (m *meter) draw(now time.Time) (c chart, rate string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.readings) == 0 || now.Sub(m.readings[len(m.readings)-1].at) > recentReadings*readingEvery {
		return c, ""
	}
	latest := m.readings[len(m.readings)-1].at
	age := func(r reading) int { return int(latest.Sub(r.at).Round(readingEvery) / readingEvery) }
	readings := slices.DeleteFunc(slices.Clone(m.readings), func(r reading) bool { return age(r) >= keptReadings })

	peak := 1.0
	var sum, recent float64
	for _, r := range readings {
		if peak = max(peak, r.succeeded+r.failed); age(r) < recentReadings {
			sum, recent = sum+r.succeeded+r.failed, recent+1
		}
	}
	for _, r := range readings {
		title := fmt.Sprintf("%s: %s succeeded and %s failed a second", r.at.Format(time.TimeOnly), perSecond(r.succeeded), perSecond(r.failed))
		c.stack(keptReadings-1-age(r), keptReadings, share(r.succeeded, peak), share(r.failed, peak), title)
	}
	const window = keptReadings * readingEvery
	for back := window; back > 0; back -= time.Minute {
		c.Ticks = append(c.Ticks, tick{100 - share(back, window), fmt.Sprintf("%.0f min ago", back.Minutes())})
	}
	c.Label, c.Top, c.Ticks = "Tasks ended a second", perSecond(peak)+" a second", append(c.Ticks, tick{100, "now"})
	return c, perSecond(sum / recent)
}

func perSecond(rate float64) string {
	if rate < 10 {
		return humanize.FtoaWithDigits(rate+0.05, 1) // which would round down
	}
	return count(rate + 0.5)
}
