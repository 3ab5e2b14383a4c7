package upgrade_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// results is what an array of tasks prints, if each prints "result {}".
func results(tasks int) string {
	var text strings.Builder
	for task := range tasks {
		fmt.Fprintln(&text, "result", task+1)
	}
	return text.String()
}

// A load runs one array job after another, with each version's command line in turn. Every
// run must succeed, whatever happens to the cluster meanwhile.
type load struct {
	c        *cluster
	ledger   *harness.Ledger
	runs     atomic.Int64 // that have succeeded
	stopping atomic.Bool
	done     chan struct{}
	err      error // set when done
}

const tasksPerRun = 8

func loadJobName(run int64) string { return fmt.Sprint("load-", run) }

func startLoad(c *cluster) *load {
	l := &load{c: c, ledger: c.NewLedger(), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for l.err == nil && !l.stopping.Load() {
			l.err = l.runOnce(c.t.Context())
		}
	}()
	c.t.Cleanup(func() { <-l.done }) // the test's context has ended by then
	return l
}

func (l *load) runOnce(ctx context.Context) error {
	run := l.runs.Load()
	cli := []string{l.c.release, l.c.current}[run%2]
	// Trackers queue tasks that are very short, and not the others.
	pause := []string{"0", "0.1"}[run/2%2]
	args := []string{"run", "--name", loadJobName(run), "--array", fmt.Sprint("1-", tasksPerRun), "--"}
	args = append(args, l.ledger.Before("sh", "-c", `sleep "$0"; echo result "$1"`, pause, "{}")...)

	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	result, err := l.c.goWith(cli, args...).Join(ctx)
	if err != nil {
		return err
	} else if result.Code != 0 || result.Stdout != results(tasksPerRun) {
		return fmt.Errorf("with %s, %s\nand printed %q", cli, result, result.Stdout)
	}
	l.runs.Add(1)
	return nil
}

// awaitProgress waits until each command line has begun and ended another run.
func (l *load) awaitProgress() {
	l.c.t.Helper()
	want := l.runs.Load() + 3 // one is under way
	scenario.WaitFor(l.c.t, "the load goes on", func() bool {
		select {
		case <-l.done:
			l.c.t.Fatalf("the load has ended: %v", l.err)
		default:
		}
		return l.runs.Load() >= want
	}, true)
}

// finish requires that each run made one job, which is still known, and started each task once.
func (l *load) finish() {
	t := l.c.t
	t.Helper()
	l.stopping.Store(true)
	<-l.done
	harness.Must(t, l.err)

	var got, want []string
	for _, job := range slices.Backward(l.c.Jobs()) {
		if strings.HasPrefix(job.Name, "load-") {
			got = append(got, fmt.Sprint(job.Name, " ", job.State, " ", job.Tasks.Succeeded))
		}
	}
	for run := range l.runs.Load() {
		want = append(want, fmt.Sprint(loadJobName(run), " SUCCEEDED ", tasksPerRun))
	}
	scenario.ExpectEqual(t, "the jobs of the load", got, want)
	l.ledger.ExpectOnce(len(want) * tasksPerRun)
	t.Logf("the load ran %d jobs", len(want))
}

// A waitingRun is one `drover run` of the release, which waits through the whole upgrade. Two
// of its tasks run at any time, and go on for as long as their tracker is held.
type waitingRun struct {
	c      *cluster
	ledger *harness.Ledger
	client *harness.Process
}

const waitingTasks = 10

func (c *cluster) startWaitingRun() *waitingRun {
	c.t.Helper()
	w := &waitingRun{c: c, ledger: c.NewLedger()}
	for _, n := range c.Trackers {
		w.hold(n)
	}
	const script = `while [ -e "$0/$DROVER_TRACKER.hold" ]; do sleep 0.2; done; echo result "$1"`
	args := []string{"run", "--array", fmt.Sprint("1-", waitingTasks), "--max-running", "2", "--"}
	w.client = c.goWith(c.release, append(args, w.ledger.Before("sh", "-c", script, c.Dir, "{}")...)...)
	w.ledger.Wait(2)
	return w
}

func (w *waitingRun) hold(tracker *harness.Node) {
	harness.Must(w.c.t, os.WriteFile(filepath.Join(w.c.Dir, tracker.Name+".hold"), nil, 0o600))
}

func (w *waitingRun) letGo(tracker *harness.Node) {
	harness.Must(w.c.t, os.Remove(filepath.Join(w.c.Dir, tracker.Name+".hold")))
}

func (w *waitingRun) finish() {
	t := w.c.t
	t.Helper()
	if w.client.Exited() {
		t.Fatalf("the run did not wait: %s", w.client.Wait())
	}
	for _, n := range w.c.Trackers {
		w.letGo(n)
	}
	scenario.ExpectEqual(t, "the output of the waiting run", w.client.Expect(0).Stdout, results(waitingTasks))
	w.ledger.ExpectOnce(waitingTasks)
}

// A wordCount is a streaming job from the release's command line, whose tasks wait at a gate.
type wordCount struct {
	c      *cluster
	ledger *harness.Ledger
	gate   *harness.Gate
	client *harness.Process
	texts  []string
	output string
}

// phaseTasks is the number of maps, and of reduces. They do not fit on one tracker, so each
// of two trackers fetches from the other.
const phaseTasks = slots + 1

// startWordCount returns when all maps are running.
func (c *cluster) startWordCount() *wordCount {
	c.t.Helper()
	dir, err := os.MkdirTemp(c.Dir, "count-")
	harness.Must(c.t, err)
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		harness.Must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
		harness.Must(c.t, os.WriteFile(path, []byte(text), 0o644))
		return path
	}
	w := &wordCount{c: c, ledger: c.NewLedger(), gate: c.NewGate(), output: filepath.Join(dir, "out")}
	script := func(program string) (text string) {
		for _, word := range w.ledger.Before(w.gate.Before("awk", program)...) {
			quoted, err := syntax.Quote(word, syntax.LangPOSIX)
			harness.Must(c.t, err)
			text += quoted + " "
		}
		return text
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range phaseTasks {
		w.texts = append(w.texts, scenario.Words(random, 200))
		write(fmt.Sprint("in/", i), w.texts[i])
	}
	w.client = c.goWith(c.release, "streaming",
		"-D", fmt.Sprint("mapred.reduce.tasks=", phaseTasks),
		"-D", "mapreduce.map.speculative=false", "-D", "mapreduce.reduce.speculative=false", // a held task is no straggler
		"-files", write("map.sh", script(scenario.CountMapper))+","+write("reduce.sh", script(scenario.CountReducer)),
		"-input", filepath.Join(dir, "in"), "-output", w.output, "-mapper", "sh map.sh", "-reducer", "sh reduce.sh")
	w.ledger.Wait(phaseTasks)
	return w
}

// finishMaps returns when all reduces are running.
func (w *wordCount) finishMaps() {
	w.c.t.Helper()
	w.gate.Admit(phaseTasks)
	w.ledger.Wait(2 * phaseTasks)
}

func (w *wordCount) finish() {
	t := w.c.t
	t.Helper()
	w.gate.Admit(phaseTasks)
	w.client.Expect(0)
	w.ledger.ExpectOnce(2 * phaseTasks)

	entries, err := os.ReadDir(w.output)
	harness.Must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(w.output, entry.Name()))
		harness.Must(t, err)
		files[entry.Name()] = string(text)
	}
	scenario.ExpectEqual(t, "the word count", files, scenario.WordCount(phaseTasks, w.texts...))
}
