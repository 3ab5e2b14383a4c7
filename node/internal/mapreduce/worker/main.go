package worker

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/streaming"
)

const reportInterval = time.Second

// A worker is a request, and how far it has come.
type worker struct {
	Request
	spec   model.JobSpec
	meter  streaming.Meter
	waiter outage.Waiter
	digest uint64 // of the output that a map has left for reduces
}

// Main carries out the request on stdin, and returns the process's exit status.
func Main() int {
	// Without this, ps and top on Linux would call the process "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("drover-task"), 0)
	w := new(worker)
	if gob.NewDecoder(os.Stdin).Decode(&w.Request) != nil || proto.Unmarshal(w.Spec, &w.spec) != nil {
		fmt.Fprintln(os.Stderr, "only a tasktracker can start a task")
		return 2
	}
	w.waiter.Notify, w.waiter.Log = w.meter.SetWait, os.Stderr
	// The runner sends SIGTERM some time before SIGKILL, which is our time to clean up.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var reporting sync.WaitGroup
	reporting.Go(func() { w.reportProgress(ctx) })
	err := w.work(ctx)
	stop()
	reporting.Wait()

	if w.writeReport(Report{OutputDigest: w.digest, Failure: failureOf(err)}) != nil || err != nil {
		return 1
	}
	return 0
}

func (w *worker) work(ctx context.Context) error {
	switch role, _ := w.spec.Role(w.Attempt.Task.Index); {
	case w.Action == Attach:
		return blameDisk(w.attach(ctx))
	case w.Action == Discard:
		return w.waiter.Do(ctx, func() error { return outdir.Discard(ctx, w.spec.Output) })
	case role == model.Publish:
		return w.publish(ctx)
	default:
		return w.stream(ctx)
	}
}

// attach fetches the attachments one by one, so that an outage repeats only the one that it met.
func (w *worker) attach(ctx context.Context) error {
	for one := range slices.Chunk(w.spec.Attachments, 1) {
		if err := w.waiter.Do(ctx, func() error { return attach.Prepare(ctx, one, ".", w.Attachments) }); err != nil {
			return err
		}
	}
	return attach.Seal(w.Attachments)
}

func (w *worker) reportProgress(ctx context.Context) {
	for ticks := time.Tick(reportInterval); ; {
		select {
		case <-ticks:
			_ = w.writeReport(Report{WaitsFor: w.meter.WaitsFor()}) // the final report will fail too
		case <-ctx.Done():
			return
		}
	}
}

// writeReport adds the meter's readings to a report, and sends it.
func (w *worker) writeReport(report Report) error {
	report.Done, report.Status, report.Counters = w.meter.Read()
	return json.NewEncoder(os.Stdout).Encode(report)
}

func blameDisk(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return &extsort.DiskError{Err: err}
	}
	return err
}

func failureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	failure := &Failure{Cause: err.Error()}
	_, failure.Fault = errors.AsType[*extsort.DiskError](err)
	_, failure.Fatal = errors.AsType[*inputs.ChangedError](err)
	_, failure.StartOver = errors.AsType[startOverError](err)
	if exit, ok := errors.AsType[*streaming.ExitError](err); ok {
		failure.ExitCode = new(int32(exit.Code))
	}
	if corrupt, ok := errors.AsType[*extsort.CorruptError](err); ok {
		failure.BadRun = &corrupt.Run
	}
	return failure
}
