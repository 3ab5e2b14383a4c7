// Package streaming runs one map or one reduce of a Hadoop Streaming job, and gives
// the bytes that Hadoop would.
//
// The caller runs it with the task's directory as the working directory. Commands stay
// in the caller's process group. The caller signals them when the context ends, and
// afterwards ends whatever they have left behind.
//
// Between the stages of a task, records travel in batches, as extsort.Sink takes them.
package streaming

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/storage"
)

// An Attempt is one try at a map or a reduce. Its errors are fit to show to users. Among
// them are *ExitError, *inputs.ChangedError, *extsort.DiskError and *extsort.CorruptError.
//
// It waits while a store is unavailable. It returns such an outage only if it cannot go on
// afterwards, and has to start over.
type Attempt struct {
	Plan *jobconf.Plan
	// Number is the map's or the reduce's position: the NNNNN of its part.
	Number int
	// Env is a command's whole environment. Its PATH finds the programs that are not
	// in the working directory.
	Env []string
	// Scratch is an existing directory for spills.
	Scratch string
	// Stderr is the task's log.
	Stderr io.Writer
	// Input is the version of a map's file at the submit. If it is nil, the file is read as it is now.
	Input *inputs.Version
	// Output is where the part is written.
	Output *storage.Folder
	Meter  *Meter
	Waiter *outage.Waiter
}

// Map maps a split. It writes all partitions to sorted, an empty file, and returns a hash of
// that. In a map-only job, where sorted is nil, it writes a part and returns 0.
func (a *Attempt) Map(ctx context.Context, split model.Split, sorted *os.File) (digest uint64, err error) {
	err = a.supervise(ctx, func(t *task) (err error) {
		digest, err = t.mapSplit(split, sorted)
		return err
	})
	return digest, err
}

// Reduce reduces runs, which are in the order of their maps, and writes a part.
func (a *Attempt) Reduce(ctx context.Context, runs []extsort.Run) error {
	return a.supervise(ctx, func(t *task) error { return t.reduce(runs) })
}

// A task is an Attempt while it runs. The first failure of any stage ends them all.
type task struct {
	*Attempt
	caller     context.Context
	ctx        context.Context // ends with the caller's, or by fail
	fail       context.CancelCauseFunc
	progressed atomic.Bool // since the watchdog last looked
	// heldOpen is a command that has exited, and whose stdout is silent but has not ended.
	heldOpen atomic.Pointer[command]
}

func (a *Attempt) supervise(ctx context.Context, work func(*task) error) error {
	t := &task{Attempt: a, caller: ctx}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	if a.Plan.Timeout > 0 {
		go t.watch()
	}
	if err := work(t); err != nil {
		t.fail(err)
		return context.Cause(t.ctx)
	}
	a.Meter.setDone(1, 1)
	return nil
}

// progress tells the watchdog that the task is not stuck. It returns an error if the task has
// ended.
func (t *task) progress() error {
	t.progressed.Store(true)
	if t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	return nil
}

// watchdogChecks is how many times within the timeout the watchdog checks for progress. It
// counts checks and not elapsed time, so a task is not blamed for time when its machine was
// suspended.
const watchdogChecks = 10

func (t *task) checkInterval() time.Duration {
	return max(t.Plan.Timeout/watchdogChecks, time.Millisecond)
}

func (t *task) watch() {
	ticker := time.NewTicker(t.checkInterval())
	defer ticker.Stop()
	for idle := 0; idle < watchdogChecks; {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		if idle++; t.progressed.Swap(false) || t.Waiter.Waiting() {
			idle = 0
		}
	}
	if c := t.heldOpen.Load(); c != nil {
		t.fail(fmt.Errorf("%s has exited, but a process that it started still holds its stdout, and has printed nothing for %v: "+
			"start that process with >/dev/null, or raise mapreduce.task.timeout", c, t.Plan.Timeout))
		return
	}
	t.fail(fmt.Errorf("timed out after %v without reading, printing or reporting anything: raise mapreduce.task.timeout, or have the command write to stderr as it works", t.Plan.Timeout))
}

// sortConfig returns the configuration of a sort or a merge that may use so many bytes of
// memory.
func (t *task) sortConfig(memory int64) extsort.Config {
	// The buffers around the sort come out of the same budget, unless that is tiny.
	const ioBytes = 6 << 20
	return extsort.Config{
		Memory: memory - min(memory/8, ioBytes), Width: t.Plan.MergeWidth, Dir: t.Scratch, Progress: t.progress,
		Spilled: func(records int) { t.Meter.add(spilledRecords, int64(records)) },
	}
}

// counted returns a sink that counts the records on their way to another.
func (t *task) counted(c counter, sink extsort.Sink) extsort.Sink {
	return func(records []extsort.Record) error {
		t.Meter.add(c, int64(len(records)))
		return sink(records)
	}
}
