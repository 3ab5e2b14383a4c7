package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/drover/drover/test/harness"
)

//go:embed peer_slurm.sh
var slurmDriver string

// startSlurm returns two runs of one driver: over Drover's Slurm commands, and over Slurm's own.
func (in installation) startSlurm(b *bench) (front, slurm *driver) {
	if os.Geteuid() != 0 {
		b.t.Fatalf("only root can run Slurm; leave it out with -only")
	}
	b.Set("jobs.max-unfinished=1000000")
	links := filepath.Join(b.Dir, "links")
	b.Run("slurm", "install", links)
	front = spawnDriver(b, exec.Command("env", "PATH="+links+":"+os.Getenv("PATH"), "sh", "-c", slurmDriver))

	tests, err := filepath.Abs("test")
	harness.Must(b.t, err)
	slurm = spawnDriver(b, exec.Command("env", "SITE="+tests+"/bench/peer_slurm.conf", "STATE="+filepath.Join(b.Dir, "slurm"),
		tests+"/slurm/oracle.sh", in.path(b, "."), "sh", "-c", slurmDriver))
	return front, slurm
}

// timed returns how many seconds a request takes, whose answer must be this count.
func (d *driver) timed(count int, request ...any) float64 {
	return seconds(func() {
		if answer := d.ask(request...); answer != strconv.Itoa(count) {
			d.b.t.Fatalf("want %d for %v from %s, but it says %q", count, request, d.name, answer)
		}
	})
}

// rate returns a sampler of how many things a second a request does.
func (d *driver) rate(verb string, count int, more ...any) func() float64 {
	return func() float64 { return float64(count) / d.timed(count, append([]any{verb, count}, more...)...) }
}

func (in installation) sbatchRate(b *bench) (float64, string) {
	front, slurm := in.startSlurm(b)
	calls := b.scaled(500)
	ours, theirs, detail := b.alternate(slurm.name, front.rate("submit", calls), slurm.rate("submit", calls))
	return ours / theirs, fmt.Sprintf("calls a second in rounds of %d: %s", calls, detail)
}

func (in installation) arrayRate(b *bench) (float64, string) {
	front, slurm := in.startSlurm(b)
	size := b.scaled(1000)
	ours, theirs, crowded := b.alternate(slurm.name, front.rate("array", size), slurm.rate("array", size, "crowded"))
	b.also("with Slurm free to run 128 at once", ours/theirs, target{1, true, "%.1f"})
	ours, theirs, detail := b.alternate(slurm.name, front.rate("array", size), slurm.rate("array", size))
	return ours / theirs, fmt.Sprintf("elements a second in arrays of %d: %s; with 128 at once: %s", size, detail, crowded)
}

func (in installation) squeueTime(b *bench) (float64, string) {
	front, slurm := in.startSlurm(b)
	jobs := b.scaled(10_000)
	front.timed(jobs, "submit", jobs)
	slurm.timed(jobs, "submit", jobs)
	ours, theirs, detail := b.alternate(slurm.name,
		func() float64 { return 1000 * front.timed(jobs, "list") },
		func() float64 { return 1000 * slurm.timed(jobs, "list") })
	return ours / theirs, fmt.Sprintf("ms over %d jobs: %s", jobs, detail)
}
