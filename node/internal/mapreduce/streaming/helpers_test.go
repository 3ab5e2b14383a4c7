package streaming

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/storage"
)

func TestMain(m *testing.M) {
	// Properties are checked on the same cases each time, unless -rapid.seed is given.
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "30")
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func program(args ...string) jobconf.Step {
	return jobconf.Step{Kind: jobconf.Command, Args: args, InputSeparator: []byte("\t"), OutputSeparator: []byte("\t"), KeyFields: 1}
}

func shell(script string) jobconf.Step { return program("sh", "-c", script) }

// A job runs attempts one after another, with one meter and one log for all.
type job struct {
	jobconf.Plan
	t       testing.TB
	ctx     context.Context
	dir     string
	meter   Meter
	log     bytes.Buffer
	outputs int
	waiter  outage.Waiter
	version *inputs.Version
	digests []uint64 // of the maps that have run
}

// newJob returns a job with Hadoop's defaults and cat for a mapper.
func newJob(t testing.TB) *job {
	return &job{t: t, ctx: t.Context(), dir: t.TempDir(), Plan: jobconf.Plan{
		Input: jobconf.Input{IgnoreKey: true, KeySeparator: '\t'}, Mapper: program("cat"), Reduces: 1,
		Output: jobconf.Output{Separator: []byte("\t")}, SortBytes: 100 << 20, MergeWidth: 10, ReporterPrefix: "reporter:",
	}}
}

func (j *job) attempt(number int) *Attempt {
	output := storage.Local(filepath.Join(j.dir, "out"))
	j.t.Cleanup(func() { output.Close() })
	env := []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	return &Attempt{Plan: &j.Plan, Number: number, Env: env, Scratch: j.dir, Stderr: &j.log, Output: output, Meter: &j.meter, Waiter: &j.waiter, Input: j.version}
}

// input writes a file and cuts it into splits of a size, or into one if that is 0.
func (j *job) input(name, data string, size int) (splits []model.Split) {
	path := filepath.Join(j.dir, name)
	must(j.t, os.WriteFile(path, []byte(data), 0o600))
	size = cmp.Or(size, len(data), 1)
	for start := 0; start == 0 || start < len(data); start += size {
		splits = append(splits, model.Split{URL: "file://" + path, Start: int64(start), Length: int64(min(size, len(data)-start))})
	}
	return splits
}

// mapAll returns the runs of each reduce.
func (j *job) mapAll(splits []model.Split) ([][]extsort.Run, error) {
	runs := make([][]extsort.Run, j.Reduces)
	for number, split := range splits {
		var sorted *os.File
		if j.Reduces > 0 {
			var err error
			j.outputs++
			sorted, err = os.Create(filepath.Join(j.dir, fmt.Sprint("map-", j.outputs)))
			must(j.t, err)
			defer sorted.Close()
		}
		digest, err := j.attempt(number).Map(j.ctx, split, sorted)
		if err != nil {
			return nil, err
		}
		j.digests = append(j.digests, digest)
		for r := range runs {
			offset, length, err := extsort.Locate(sorted, r)
			must(j.t, err)
			runs[r] = append(runs[r], extsort.Run{Path: sorted.Name(), Offset: offset, Length: length})
		}
	}
	return runs, nil
}

func (j *job) runSplits(splits []model.Split) error {
	runs, err := j.mapAll(splits)
	for r := 0; r < len(runs) && err == nil; r++ {
		err = j.attempt(r).Reduce(j.ctx, runs[r])
	}
	return err
}

func (j *job) run(data string) error { return j.runSplits(j.input("in", data, 0)) }

// parts returns the output's files in the order of their names.
func (j *job) parts() (parts []string) {
	paths, _ := filepath.Glob(filepath.Join(j.dir, "out", "*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(j.t, err)
		parts = append(parts, string(data))
	}
	return parts
}

func counters(m *Meter, builtIn bool) map[string]int64 {
	values := map[string]int64{}
	_, _, all := m.Read()
	for _, c := range all {
		if c.GetBuiltIn() == builtIn {
			values[c.GetGroup()+"/"+c.GetName()] = c.GetValue()
		}
	}
	return values
}
