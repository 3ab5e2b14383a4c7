package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/drover/drover/test/harness"
)

// besideRelease returns the seconds that `drover run` takes here and on a cluster of the last release, in
// alternating rounds. Each is read to its end, and must print so many bytes.
func (b *bench) besideRelease(bytes int, args ...string) (now, before []float64) {
	release := harness.Start(b.t, harness.Config{Binary: harness.Release(b.t), Jobtrackers: 3, Trackers: 2})
	for range b.rounds {
		before = append(before, b.runAndCount(release, bytes, args...).Seconds())
		now = append(now, b.runAndCount(b.Cluster, bytes, args...).Seconds())
	}
	return now, before
}

type byteCounter int

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

func (b *bench) runAndCount(c *harness.Cluster, want int, args ...string) time.Duration {
	var printed byteCounter
	cmd := exec.Command(c.CLI, append([]string{"run", "--cwd", "/"}, args...)...)
	cmd.Stdout = &printed
	took := b.finish(c.Spawn(cmd)).Took()
	if int(printed) != want {
		b.t.Fatalf("%d bytes were printed, and not %d", printed, want)
	}
	return took
}

func describeRounds(now, before []float64) string {
	return fmt.Sprintf("seconds: %.2f of %.2f, and on %s %.2f of %.2f", median(now), now, harness.ReleaseVersion, median(before), before)
}

func rateBesideRelease(b *bench) (float64, string) {
	now, before := b.besideRelease(0, "--array", fmt.Sprint("1-", b.tasks), "--", b.truePath())
	return median(before) / median(now), describeRounds(now, before)
}

func copiesBesideRelease(b *bench) (float64, string) {
	const tasks, size = 2000, 64_000
	now, before := b.besideRelease(tasks*size, "--array", fmt.Sprint("1-", tasks), "--", "head", "-c", fmt.Sprint(size), "/dev/zero")
	return median(now) / median(before), describeRounds(now, before)
}

// largeResult compares the daemons' peaks after a result of 10 GB with those after one of a tenth of that.
func largeResult(b *bench) (growth float64, detail string) {
	var peaks [2]float64
	for i, size := range []int{b.scaled(1e9), b.scaled(1e10)} {
		took := b.runAndCount(b.Cluster, size, "--", "head", "-c", fmt.Sprint(size), "/dev/zero")
		for _, n := range b.Nodes() {
			peaks[i] = max(peaks[i], float64(harness.UsageOf(b.t, n.PID()).PeakResident)/mebibyte)
		}
		detail += fmt.Sprintf("%.0f GB in %.1f s, with a peak of %.0f MiB; ", float64(size)/1e9, took.Seconds(), peaks[i])
	}
	return 100 * (peaks[1]/peaks[0] - 1), detail
}
