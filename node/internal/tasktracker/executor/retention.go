package executor

import (
	"context"
	"fmt"
	"math"
	"time"

	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const (
	sweepInterval = 250 * time.Millisecond
	reportTimeout = 5 * time.Second
)

// SetRetention sets how long a job's output is kept after its end, and how many bytes are
// kept in all. Until the first call nothing is deleted. It does not block. It ignores a call
// with a zero, which is not a valid value of either setting.
func (e *Executor) SetRetention(retain time.Duration, maxBytes uint64) {
	if retain > 0 && maxBytes > 0 {
		e.spool.SetRetention(spool.Retention{Retain: retain, MaxBytes: int64(min(maxBytes, math.MaxInt64))})
	}
}

// enforceRetention sweeps the spool until Close.
func (e *Executor) enforceRetention() {
	var lastWarning string
	for more := true; more; more = wait.For(e.ctx, sweepInterval) {
		usage := e.spool.Sweep(e.ctx, time.Now())
		reportUsage(usage)
		if usage.Err != nil && usage.Err.Error() != lastWarning {
			lastWarning = usage.Err.Error()
			e.config.Log.Warn("cannot delete old output", "dir", e.dir.Name(), "error", usage.Err)
		}
		if len(usage.EvictedJobs) > 0 && e.config.ReportEviction != nil {
			ctx, cancel := context.WithTimeout(e.ctx, reportTimeout)
			if err := e.config.ReportEviction(ctx, usage.EvictedJobs); err != nil {
				e.config.Log.Warn("deleted results for output.max-bytes, and cannot tell the leader", "jobs", fmt.Sprint(usage.EvictedJobs), "error", err)
			}
			cancel()
		}
	}
}

func reportUsage(usage spool.Usage) {
	metrics.SetGauge([]string{"tracker", "output", "bytes"}, float32(usage.Kept))
	for reason, bytes := range map[string]int64{"age": usage.Expired, "budget": usage.Evicted} {
		metrics.IncrCounterWithLabels([]string{"tracker", "output", "deleted", "bytes"}, float32(bytes), []metrics.Label{{Name: "reason", Value: reason}})
	}
}
