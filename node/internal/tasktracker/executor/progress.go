package executor

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

// maxReportBytes limits one line from a worker. It is ample for the most counters that a task
// may have, even if JSON escapes every character.
const maxReportBytes = 2 << 20

// A reportReader parses a worker's stdout, which has one JSON report on each line. It drops or
// trims whatever a heartbeat could not carry.
type reportReader struct {
	onReport func(worker.Report)
	last     worker.Report
	line     []byte
	offset   uint64 // of the next byte
}

func (r *reportReader) Write(stream model.Stream, offset uint64, data []byte) {
	if stream != model.Stream_STDOUT {
		return
	} else if offset != r.offset { // an adopted runner sends the latest reports again
		r.line = r.line[:0]
	}
	r.offset = offset + uint64(len(data))
	for piece := range bytes.Lines(data) {
		if len(r.line) < maxReportBytes {
			r.line = append(r.line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\n")) {
			r.read(r.line)
			r.line = r.line[:0]
		}
	}
}

// Wait does nothing, since a worker says in its reports what it waits for.
func (*reportReader) Wait(string) {}

// Measure does nothing, since only an attempt's own process counts.
func (*reportReader) Measure(runner.Usage) {}

func (r *reportReader) read(line []byte) {
	var report worker.Report
	if json.Unmarshal(line, &report) != nil || slices.Contains(report.Counters, nil) || model.CheckCounters(report.Counters) != nil {
		return
	}
	report.Done, report.Status = min(max(report.Done, 0), 1), shorten(report.Status, model.MaxStatusBytes)
	report.WaitsFor = shorten(report.WaitsFor, model.MaxStatusBytes)
	r.last = report
	r.onReport(report)
}

// Progress returns how far a running attempt has come and what it has used, or nil if nothing is known yet.
func (e *Executor) Progress(id model.AttemptID) *model.Progress {
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.running[id]
	if a == nil || a.progress == nil && a.usage == (runner.Usage{}) {
		return nil
	}
	return &model.Progress{
		Attempt: id.Ref(), Done: a.progress.GetDone(), Status: a.progress.GetStatus(), Counters: a.progress.GetCounters(), WaitsFor: a.progress.GetWaitsFor(),
		CpuUs: a.usage.CPUTime.Microseconds(), MemoryBytes: a.usage.Memory, PeakMemoryBytes: a.usage.PeakMemory,
	}
}

// setProgress records an attempt's progress, or forgets it if progress is nil.
func (a *attempt) setProgress(progress *model.Progress) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.progress = progress
}

// setWait records what an attempt that reports no other progress waits for, or with "" that it does not wait.
func (a *attempt) setWait(what string) {
	if what == "" {
		a.setProgress(nil)
	} else {
		a.setProgress(&model.Progress{WaitsFor: shorten(what, model.MaxStatusBytes)})
	}
}

func (a *attempt) setUsage(u runner.Usage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	u.CPUTime = max(u.CPUTime, a.usage.CPUTime) // a reading is no snapshot, and may miss a process
	a.usage = u
}
