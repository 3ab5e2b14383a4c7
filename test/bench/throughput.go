package main

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"

	"github.com/drover/drover/test/harness"
)

// throughput times `drover run` and xargs, each from its start to its exit, in
// alternating rounds on the same items. The cluster idles while xargs runs.
func throughput(b *bench) (float64, string) {
	var drover, xargs []float64
	for range b.rounds {
		baseline := exec.Command("xargs", "-P4", "-n1", b.pathOf("true"))
		baseline.Stdin = numbers(b.tasks)
		xargs = append(xargs, float64(b.tasks)/b.finish(b.Spawn(baseline)).Took().Seconds())
		drover = append(drover, b.rateOfTrue(b.tasks))
	}
	b.spent(float64(b.tasks) / median(drover))
	return median(drover) / median(xargs), fmt.Sprintf("tasks a second in rounds of %d: drover %.0f of %.0f, xargs %.0f of %.0f",
		b.tasks, median(drover), drover, median(xargs), xargs)
}

// failingTasks compares tasks that all fail with as many that succeed, in alternating rounds.
func failingTasks(b *bench) (float64, string) {
	var cpu, seconds [2][]float64
	for range b.rounds {
		for exitCode, program := range []string{"true", "false"} {
			before := b.sum(cpuMetric)
			took := b.Go("run", "--array", "1-2000", "--", b.pathOf(program)).Expect(exitCode).Took()
			cpu[exitCode], seconds[exitCode] = append(cpu[exitCode], b.sum(cpuMetric)-before), append(seconds[exitCode], took.Seconds())
		}
	}
	b.also("their time", median(seconds[1])/median(seconds[0]), target{2, false, "%.1f times"})
	return median(cpu[1]) / median(cpu[0]), fmt.Sprintf("for true and false, seconds %.2f and the jobtrackers' CPU seconds %.2f", seconds, cpu)
}

// rateOfTrue runs that many tasks that do nothing, and returns how many ended in a second.
func (b *bench) rateOfTrue(tasks int) float64 {
	took := b.finish(b.Go("run", "--array", fmt.Sprint("1-", tasks), "--", b.pathOf("true"), "{}")).Took()
	if job := b.Jobs()[0]; job.Tasks.Succeeded != tasks {
		b.t.Fatalf("want %d tasks to have succeeded: %+v", tasks, job)
	}
	return float64(tasks) / took.Seconds()
}

func (b *bench) pathOf(name string) string {
	program, err := exec.LookPath(name)
	harness.Must(b.t, err)
	return program
}

// numbers reads as the lines from 1 to n.
func numbers(n int) io.Reader {
	var lines bytes.Buffer
	for i := range n {
		fmt.Fprintln(&lines, i+1)
	}
	return &lines
}
