package worker

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/streaming"
)

const reportInterval = time.Second

// A worker is a request, and how far it has come.
type worker struct {
	Request
	spec  model.JobSpec
	meter streaming.Meter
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
	// The runner sends SIGTERM some time before SIGKILL, which is our time to clean up.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var reporting sync.WaitGroup
	reporting.Go(func() { w.reportProgress(ctx) })
	err := w.work(ctx)
	stop()
	reporting.Wait()

	if w.writeReport(failureOf(err)) != nil || err != nil {
		return 1
	}
	return 0
}

func (w *worker) work(ctx context.Context) error {
	switch role, _ := w.spec.Role(w.Attempt.Task.Index); {
	case w.Action == Attach:
		return blameDisk(attach.Prepare(ctx, w.spec.Attachments, ".", w.Attachments))
	case w.Action == Discard:
		return outdir.Discard(ctx, w.spec.Output)
	case role == model.Publish:
		return w.publish(ctx)
	default:
		return w.stream(ctx)
	}
}

func (w *worker) reportProgress(ctx context.Context) {
	for ticks := time.Tick(reportInterval); ; {
		select {
		case <-ticks:
			_ = w.writeReport(nil) // the final report will fail too
		case <-ctx.Done():
			return
		}
	}
}

func (w *worker) writeReport(failure *Failure) error {
	report := Report{Failure: failure}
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
	if exit, ok := errors.AsType[*streaming.ExitError](err); ok {
		failure.ExitCode = new(int32(exit.Code))
	}
	if corrupt, ok := errors.AsType[*extsort.CorruptError](err); ok {
		failure.BadRun = &corrupt.Run
	}
	return failure
}
