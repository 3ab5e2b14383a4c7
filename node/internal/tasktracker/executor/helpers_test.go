package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/internal/tasktracker/spool"
	"github.com/drover/drover/node/jobspec"
)

// trackerArg makes the test binary a tracker that runs one script, for tests
// that kill it.
const trackerArg = "__tracker"

// patience bounds every wait, so that a bug fails a test instead of hanging it.
const patience = time.Minute

var testJob = model.NewJobID(time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC), 7)

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == runner.Arg:
		os.Exit(runner.Main())
	case len(os.Args) > 1 && os.Args[1] == worker.Arg:
		os.Exit(worker.Main())
	case len(os.Args) > 1 && os.Args[1] == trackerArg:
		os.Exit(trackerMain(os.Args[2], os.Args[3]))
	}
	goleak.VerifyTestMain(m)
}

func trackerMain(dir, text string) int {
	e, err := Open(Config{Dir: dir})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer e.Close()
	e.AddJob(testJob, script(text))
	done := make(chan *model.Result)
	e.Start(context.Background(), assignment(testJob), func(r *model.Result) { done <- r })
	fmt.Println((<-done).GetOutcome())
	return 0
}

// A rig is an executor under test, which gives each spec a job of its own.
type rig struct {
	*Executor
	t       testing.TB
	lastJob model.JobID
}

func newRig(t testing.TB, config Config) *rig {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	e, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return &rig{Executor: e, t: t, lastJob: testJob - 1}
}

func commandJob(args ...string) *model.JobSpec { return jobspec.New(args...).Spec }

func script(text string) *model.JobSpec { return commandJob("sh", "-c", text) }

// sweep makes spec a job of several tasks.
func sweep(spec *model.JobSpec) *model.JobSpec {
	spec.Ranges = []*model.Range{{First: 1, Last: 1000, Step: 1}}
	return spec
}

func assignment(job model.JobID) *model.Assignment {
	return &model.Assignment{Attempt: &model.AttemptRef{Job: uint64(job)}, TaskNumber: 1, Inline: true}
}

// assign adds a job, and returns its first attempt.
func (r *rig) assign(spec *model.JobSpec) *model.Assignment {
	r.lastJob++
	r.AddJob(r.lastJob, spec)
	return assignment(r.lastJob)
}

// A trial is one that has been started.
type trial struct {
	*rig
	id     model.AttemptID
	cancel context.CancelFunc
	done   chan *model.Result
}

func (r *rig) start(a *model.Assignment) *trial { return r.startIn(r.t.Context(), a) }

func (r *rig) startIn(ctx context.Context, a *model.Assignment) *trial {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan *model.Result, 1)
	r.Start(ctx, a, func(result *model.Result) {
		done <- result
		close(done) // a second call panics
	})
	return &trial{rig: r, id: a.Attempt.ID(), cancel: cancel, done: done}
}

func (r *rig) run(spec *model.JobSpec) *trial { return r.start(r.assign(spec)) }

// ends waits for an outcome, with a cause that mentions each of the phrases.
func (a *trial) ends(want model.Result_Outcome, phrases ...string) *model.Result {
	a.t.Helper()
	defer a.cancel()
	var result *model.Result
	select {
	case result = <-a.done:
	case <-time.After(patience):
		a.t.Fatal("the attempt did not end")
	}
	if result.Outcome != want {
		a.t.Fatalf("want %v, got %v", want, result)
	}
	if !utf8.ValidString(result.Cause) || len(result.Cause) > model.MaxCauseBytes {
		a.t.Errorf("cause of %d bytes is unfit for a result: %q", len(result.Cause), result.Cause)
	}
	mentions(a.t, result.Cause, phrases...)
	return result
}

// succeeds waits for success, and returns the inline stdout.
func (a *trial) succeeds() string {
	a.t.Helper()
	return string(a.ends(model.Result_SUCCEEDED).Stdout)
}

// read returns what is kept of a stream that has no gap.
func (a *trial) read(stream model.Stream) string {
	a.t.Helper()
	var all []byte
	for {
		data, at, err := a.spool.Read(spool.Key{Attempt: a.id, Stream: stream}, uint64(len(all)))
		if err != nil || at != uint64(len(all)) || len(data) > 1<<20 {
			a.t.Fatalf("read at %d: %d bytes at %d, %v", len(all), len(data), at, err)
		}
		if len(data) == 0 {
			return string(all)
		}
		all = append(all, data...)
	}
}

// pids waits until the task has printed n numbers.
func (a *trial) pids(n int) []int {
	a.t.Helper()
	var pids []int
	eventually(a.t, "the task prints its pids", func() bool {
		pids = numbers(a.t, a.read(model.Stream_STDOUT))
		return len(pids) == n
	})
	return pids
}

func numbers(t testing.TB, text string) []int {
	t.Helper()
	var all []int
	for field := range strings.FieldsSeq(text) {
		n, err := strconv.Atoi(field)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, n)
	}
	return all
}

func mentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q does not mention %q", text, phrase)
		}
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// list returns the paths in the executor's folder that match a pattern.
func (r *rig) list(pattern ...string) []string {
	paths, err := filepath.Glob(filepath.Join(r.config.Dir, filepath.Join(pattern...)))
	check(r.t, err)
	return paths
}

// gate returns shell text that waits until open is called.
func gate(t testing.TB) (wait string, open func()) {
	path := filepath.Join(t.TempDir(), "open")
	return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.01; done", path), func() { check(t, os.WriteFile(path, nil, 0o600)) }
}
