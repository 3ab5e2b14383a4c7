package executor

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const sweepInterval = 250 * time.Millisecond

// SetRetention sets how long a job's output is kept after RemoveJob, and how many bytes are
// kept in all. Until the first call nothing is deleted. It does not block. It ignores a call
// with a zero, which is not a valid value of either setting.
//
// The stdout and files of a job that has not been removed are never deleted. While those alone
// exceed maxBytes, there is a Fault.
func (e *Executor) SetRetention(retain time.Duration, maxBytes uint64) {
	if retain > 0 && maxBytes > 0 {
		e.retention.Store(&spool.Retention{Retain: retain, MaxBytes: int64(min(maxBytes, math.MaxInt64))})
	}
}

// enforceRetention sweeps the spool until Close.
func (e *Executor) enforceRetention() {
	var lastWarning string
	for wait.For(e.ctx, sweepInterval) {
		retention := *e.retention.Load()
		usage, err := e.cleaner.Sweep(e.ctx, time.Now(), retention)
		reportUsage(usage)
		switch {
		case err == nil:
			e.setFull(usage.Full, retention.MaxBytes)
		case e.ctx.Err() == nil && err.Error() != lastWarning:
			e.config.Log.Warn("cannot delete old output", "dir", e.dir.Name(), "error", err)
			lastWarning = err.Error()
		}
	}
}

func (e *Executor) setFull(full bool, maxBytes int64) {
	if !full {
		if e.full.Swap(nil) != nil {
			e.config.Log.Info("there is room for output again")
			e.signalFaultChanged()
		}
		return
	}
	err := fmt.Errorf("the output of unfinished jobs fills output.max-bytes (%s); raise that with drover cluster config set, or kill a job",
		humanize.IBytes(uint64(maxBytes)))
	if e.full.Swap(&err) == nil {
		e.config.Log.Error("cannot run tasks", "error", err)
		e.signalFaultChanged()
	}
}

func reportUsage(usage spool.Usage) {
	metrics.SetGauge([]string{"tracker", "output", "bytes"}, float32(usage.Kept))
	for reason, bytes := range map[string]int64{"age": usage.Expired, "budget": usage.Evicted} {
		metrics.IncrCounterWithLabels([]string{"tracker", "output", "deleted", "bytes"}, float32(bytes), []metrics.Label{{Name: "reason", Value: reason}})
	}
}
