package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

const (
	sortBytes  = 500_000_000
	countBytes = 200_000_000

	// The scripts that write the right results, and those that hold Drover's against them.
	plainSort  = "sort in -o want"
	plainCount = "awk -f map.awk in | sort | awk -f reduce.awk >want"
	checkSort  = "sort -m out/part-* | tr -d '\t' | cmp - want"
	checkCount = "sort -m out/part-* | cmp - want"
)

// sortLines times a sort beside sort(1), which also writes its result to a file.
func sortLines(b *bench) (float64, string) {
	b.writeLines(false)
	return b.race(plainSort, checkSort, "-mapper", "cat")
}

// countWords times a word count beside the same two awk programs around sort(1).
func countWords(b *bench) (float64, string) {
	ratio, detail := b.race(plainCount, checkCount, b.writeWords(countBytes)...)
	// No job can be faster than the two programs alone, shared evenly among the cores.
	awk := b.script("awk -f map.awk in >/dev/null").Took()
	b.script("awk -f map.awk in | sort >sorted")
	awk += b.script("awk -f reduce.awk sorted >/dev/null").Took()
	floor := awk.Seconds() / float64(runtime.NumCPU())
	return ratio, fmt.Sprintf("%s; awk alone sets a floor of %.2f s, or %.2f of the pipeline", detail, floor, ratio*floor/b.cost.seconds)
}

// writeWords writes the input and the programs of a word count, and returns the job's options.
func (b *bench) writeWords(size int) []string {
	random := rand.New(rand.NewPCG(1, 1))
	b.writeFile("in", b.scaled(size), func() string { return scenario.Words(random, 1000) })
	b.writeFile("map.awk", 1, func() string { return scenario.CountMapper })
	b.writeFile("reduce.awk", 1, func() string { return scenario.CountReducer })
	return []string{"-files", "map.awk,reduce.awk", "-mapper", "awk -f map.awk", "-reducer", "awk -f reduce.awk"}
}

// race runs a script and a streaming job of four reduces in alternating rounds, each from
// its start to its exit, and returns the ratio of their times. check compares their outputs.
func (b *bench) race(baseline, check string, options ...string) (float64, string) {
	var drover, plain []float64
	for range b.rounds {
		b.script("rm -rf out want")
		syscall.Sync() // so that neither pays for the other's writing
		plain = append(plain, b.script(baseline).Took().Seconds())
		syscall.Sync()
		drover = append(drover, b.streaming(append(options, "-numReduceTasks", "4")...).Took().Seconds())
		b.script(check)
	}
	b.spent(median(drover))
	return median(drover) / median(plain), fmt.Sprintf("seconds: drover %.2f of %.2f, `%s` %.2f of %.2f", median(drover), drover, baseline, median(plain), plain)
}

// sortMemory finds the peak memory of one map and one reduce that sort ten times their buffer,
// first with keys that all differ and then with one key, beyond that of a task with no input.
func sortMemory(b *bench) (float64, string) {
	buffer := max(1, b.scaled(sortBytes)/10>>20)
	peak := func() float64 {
		b.script("rm -rf out")
		stop := harness.WatchTaskMemory(b.Dir)
		// The commands outlive the last look at the process that feeds them.
		b.streaming("-D", fmt.Sprint("mapreduce.task.io.sort.mb=", buffer), "-D", fmt.Sprint("mapred.min.split.size=", 2*sortBytes),
			"-mapper", `sh -c "cat; sleep 0.2"`, "-reducer", `sh -c "cat; sleep 0.2"`)
		b.script(`[ "$(cat out/part-* | wc -l)" = "$(wc -l <in)" ]`)
		return float64(stop()) / (1 << 20)
	}
	b.script("echo >in")
	idle := peak()
	b.writeLines(false)
	many := peak()
	b.writeLines(true)
	one := peak()
	if idle == 0 {
		b.t.Fatalf("no task's memory was seen")
	}
	return (max(many, one) - idle) / float64(buffer),
		fmt.Sprintf("peak resident MiB with a buffer of %d: %.1f with many keys, %.1f with one, %.1f with no input", buffer, many, one, idle)
}

// writeLines fills the input with lines of 100 bytes, which are random but for a key that they may share.
func (b *bench) writeLines(oneKey bool) {
	random, line := rand.New(rand.NewPCG(1, 1)), []byte(strings.Repeat(" ", 99)+"\n")
	b.writeFile("in", b.scaled(sortBytes), func() string {
		for i := range 99 {
			line[i] = byte('!' + random.Uint32()%94)
		}
		if oneKey {
			copy(line, "key\t")
		}
		return string(line)
	})
}

func (b *bench) writeFile(name string, size int, next func() string) {
	file, err := os.Create(filepath.Join(b.Dir, name))
	harness.Must(b.t, err)
	defer file.Close()
	w := bufio.NewWriterSize(file, 1<<20)
	for written := 0; written < size; {
		n, err := w.WriteString(next())
		harness.Must(b.t, err)
		written += n
	}
	harness.Must(b.t, w.Flush())
}

func (b *bench) streaming(options ...string) harness.Result {
	return b.finish(b.Go(append([]string{"streaming", "-cmdenv", "LC_ALL=C", "-input", "in", "-output", "out"}, options...)...))
}

func (b *bench) script(text string) harness.Result {
	return b.finish(b.Spawn(exec.Command("env", "LC_ALL=C", "sh", "-c", text)))
}

// finish requires a process to succeed. The caller chose the size of its work, so the
// harness's patience does not apply.
func (b *bench) finish(p *harness.Process) harness.Result {
	_, err := p.Join(b.t.Context())
	harness.Must(b.t, err)
	return p.Expect(0)
}
