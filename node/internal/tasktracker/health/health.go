// Package health runs a tracker's health script, and judges it as Hadoop does.
//
// The machine is unhealthy if a line of the script's stdout begins with ERROR, if the
// script runs past its timeout, or if it cannot be started. Its exit status means nothing,
// so that a careless script does not take a whole cluster out of service.
//
// The script has the tracker's user and environment. Runs never overlap, and each ends
// with all that is left of its process group.
package health

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/pkg/wait"
)

// errUnchecked is the fault until there is a verdict.
var errUnchecked = errors.New("its health script has not finished its first run")

// Config describes a health script.
type Config struct {
	// Script is the absolute path of a program.
	Script string
	// Interval is the pause between two runs, and Timeout the longest that one may take.
	Interval, Timeout time.Duration
	Log               hclog.Logger
}

// A Monitor knows the last verdict of a script. It is safe for concurrent use.
type Monitor struct {
	config  Config
	fault   atomic.Pointer[error]
	changed chan struct{}
}

// New returns a monitor that has a fault until it has been Run.
func New(config Config) *Monitor {
	m := &Monitor{config: config, changed: make(chan struct{}, 1)}
	m.fault.Store(&errUnchecked)
	return m
}

// Fault says why the machine is unhealthy, in text fit for a heartbeat, or returns nil.
func (m *Monitor) Fault() error { return *m.fault.Load() }

// FaultChanged signals that the result of Fault may have changed. It must have only one
// receiver.
func (m *Monitor) FaultChanged() <-chan struct{} { return m.changed }

// Run runs the script again and again, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		gone, verdict := check(ctx, m.config.Script, m.config.Timeout)
		if ctx.Err() != nil {
			select {
			case <-gone:
			case <-time.After(time.Second):
			}
			return
		}
		m.record(verdict)

		// A script that hangs on a dead mount may survive even SIGKILL. Wait for it, so that such
		// scripts do not pile up.
		select {
		case <-gone:
		case <-ctx.Done():
			return
		}
		if !wait.For(ctx, m.config.Interval) {
			return
		}
	}
}

func (m *Monitor) record(verdict error) {
	switch before := *m.fault.Swap(&verdict); {
	case verdict == nil && before == nil, verdict != nil && before != nil && verdict.Error() == before.Error():
		return
	case verdict != nil:
		m.config.Log.Error("this machine is unhealthy, and takes no more tasks", "reason", verdict)
	default:
		m.config.Log.Info("this machine is healthy")
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}
