package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/test/harness"
)

// peerMeasures are those of `make bench-peers`. Each has one peer, so that no other idles
// on the cores. A slow peer gets a part of -tasks, and Drover then gets the same.
func peerMeasures(in installation) []measure {
	plain := harness.Config{Jobtrackers: 3, Trackers: 2}
	faster, sooner := target{1, true, "%.2f"}, target{1, false, "%.2f"}
	return []measure{
		{"dask", "/bin/true tasks a second, over Dask", plain, 3, target{2, true, "%.2f"}, in.throughput(startDask, 1)},
		{"ray", "/bin/true tasks a second, over Ray", plain, 3, faster, in.throughput(startRay, 1)},
		{"parallel", "/bin/true tasks a second, over GNU parallel", plain, 3, faster, in.throughput(startParallel, 5)},
		{"spark", "/bin/true tasks a second, over Spark", plain, 3, faster, in.throughput(startSpark, 5)},
		{"nomad", "/bin/true tasks a second, over Nomad", plain, 3, faster, in.throughput(startNomad, 125)},
		{"dask-latency", "time for one true, over Dask", plain, 5, sooner, in.latency(startDask)},
		{"ray-latency", "time for one true, over Ray", plain, 5, sooner, in.latency(startRay)},
		{"parallel-latency", "time for one true, over GNU parallel", plain, 11, sooner, in.latency(startParallel)},
		{"nomad-latency", "time for one true, over Nomad", plain, 5, sooner, in.latency(startNomad)},
		{"spark-sort", "sort of 500 MB, over a warm Spark", plain, 3, sooner, in.sortOnSpark},
		{"spark-wordcount", "word count of 20 MB in awk, over a warm Spark", plain, 3, sooner, in.countOnSpark},
		{"slurm-sbatch", "sbatch calls a second, over Slurm", plain, 5, faster, in.sbatchRate},
		{"slurm-array", "elements of an sbatch array a second, over Slurm", plain, 3, target{10, true, "%.1f"}, in.arrayRate},
		{"slurm-squeue", "time for squeue over 10,000 jobs, over Slurm", plain, 11, sooner, in.squeueTime},
	}
}

// An installation is the folder that peers.sh filled.
type installation string

func (in installation) path(b *bench, name string) string {
	path, err := filepath.Abs(filepath.Join(string(in), name))
	harness.Must(b.t, err)
	return path
}

// A peer is a running system of four slots, which ends with the measure. Its functions
// return once the work has succeeded.
type peer struct {
	name string // with its version
	// array runs a program so many times, each as a task of its own.
	array func(program string, tasks int)
	// command runs a program once, as someone at a shell would.
	command func(program string)
}

type starter func(*bench, installation) peer

// throughput compares the rates at which Drover and a peer run one of so many parts of -tasks.
func (in installation) throughput(start starter, parts int) func(*bench) (float64, string) {
	return func(b *bench) (float64, string) {
		p, program, tasks := start(b, in), b.pathOf("true"), max(1, b.tasks/parts)
		drover, other, detail := b.alternate(p.name, func() float64 { return b.rateOfTrue(tasks) }, func() float64 {
			return float64(tasks) / seconds(func() { p.array(program, tasks) })
		})
		return drover / other, fmt.Sprintf("tasks a second in rounds of %d: %s", tasks, detail)
	}
}

// latency compares the times that Drover and a peer take over one task.
func (in installation) latency(start starter) func(*bench) (float64, string) {
	return func(b *bench) (float64, string) {
		p, program := start(b, in), b.pathOf("true")
		drover, other, detail := b.alternate(p.name,
			func() float64 { return 1000 * seconds(func() { b.Run("run", "--", program) }) },
			func() float64 { return 1000 * seconds(func() { p.command(program) }) })
		return drover / other, "ms: " + detail
	}
}

// alternate takes samples of Drover and a peer in turns, and returns their medians. The peer
// first has a round that does not count, to warm it.
func (b *bench) alternate(name string, drover, other func() float64) (ours, theirs float64, detail string) {
	other()
	var drovers, others []float64
	for range b.rounds {
		syscall.Sync() // so that neither pays for the other's writing
		drovers = append(drovers, drover())
		syscall.Sync()
		others = append(others, other())
	}
	ours, theirs = median(drovers), median(others)
	return ours, theirs, fmt.Sprintf("drover %.4g of %.4g, %s %.4g of %.4g", ours, drovers, name, theirs, others)
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// firstLine runs a command that prints a version.
func (b *bench) firstLine(cmd *exec.Cmd) string {
	line, _, _ := strings.Cut(b.finish(b.Spawn(cmd)).Stdout, "\n")
	return line
}
