package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/drover/drover/test/harness"
)

// baseline returns a bench like this one, on a new cluster of the last release.
func (b *bench) baseline() *bench {
	config := b.config
	config.Binary, config.UsersApart = harness.Release(b.t), false
	return b.another(config)
}

func (b *bench) another(config harness.Config) *bench {
	return &bench{Cluster: harness.Start(b.t, config), t: b.t, config: config, size: b.size, programs: programs{config.Binary, b.loadgen}}
}

// besideRelease times some work here and on the last release, in alternating rounds. It returns the ratio of the medians.
func (b *bench) besideRelease(work func(*bench) time.Duration) (ratio float64, detail string) {
	var now, before []float64
	for release := b.baseline(); len(now) < b.rounds; {
		before = append(before, work(release).Seconds())
		now = append(now, work(b).Seconds())
	}
	return median(now) / median(before), fmt.Sprintf("seconds: %.3f of %.3f, and on %s %.3f of %.3f", median(now), now, harness.ReleaseVersion, median(before), before)
}

type byteCounter int

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

// runAndCount times `drover run`, which is read to its end and must print so many bytes.
func (b *bench) runAndCount(want int, args ...string) time.Duration {
	var printed byteCounter
	cmd := exec.Command(b.CLI, append([]string{"run", "--cwd", "/"}, args...)...)
	cmd.Stdout = &printed
	took := b.finish(b.Spawn(cmd)).Took()
	if int(printed) != want {
		b.t.Fatalf("%d bytes were printed, and not %d", printed, want)
	}
	return took
}

func rateBesideRelease(b *bench) (float64, string) {
	ratio, detail := b.besideRelease(func(b *bench) time.Duration {
		return b.runAndCount(0, "--array", fmt.Sprint("1-", b.tasks), "--", b.pathOf("true"))
	})
	return 1 / ratio, detail
}

func copiesBesideRelease(b *bench) (float64, string) {
	const tasks, size = 2000, 64_000
	return b.besideRelease(func(b *bench) time.Duration {
		return b.runAndCount(tasks*size, "--array", fmt.Sprint("1-", tasks), "--", "head", "-c", fmt.Sprint(size), "/dev/zero")
	})
}

func latencyBesideRelease(b *bench) (float64, string) {
	return b.besideRelease(func(b *bench) time.Duration { return b.runAndCount(0, "--", "true") })
}

// tinyFiles times a streaming job that sorts one line from each of many files.
func tinyFiles(b *bench) (float64, string) {
	files := b.scaled(20_000)
	return b.besideRelease(func(b *bench) time.Duration {
		b.script(fmt.Sprintf("rm -rf out; [ -d in ] || { mkdir in; seq %d | split -l 1 -a 5 - in/; }", files))
		took := b.streaming("-mapper", "cat").Took()
		b.script(fmt.Sprintf("seq %d | sort >want; %s", files, checkSort))
		return took
	})
}

// largeResult compares the daemons' peaks after a result of 10 GB with those after one of a tenth of that.
func largeResult(b *bench) (growth float64, detail string) {
	var peaks [2]float64
	for i, size := range []int{b.scaled(1e9), b.scaled(1e10)} {
		took := b.runAndCount(size, "--", "head", "-c", fmt.Sprint(size), "/dev/zero")
		for _, n := range b.Nodes() {
			peaks[i] = max(peaks[i], float64(harness.UsageOf(b.t, n.PID()).PeakResident)/mebibyte)
		}
		detail += fmt.Sprintf("%.0f GB in %.1f s, with a peak of %.0f MiB; ", float64(size)/1e9, took.Seconds(), peaks[i])
	}
	return 100 * (peaks[1]/peaks[0] - 1), detail
}
