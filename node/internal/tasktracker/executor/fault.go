package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/account"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

const (
	probeInterval = time.Second
	probeTimeout  = 30 * time.Second
)

// Fault says why this machine cannot run tasks, in text fit for a heartbeat, or
// returns nil. While there is a fault, attempts are returned unstarted. It
// clears by itself once its cause has gone.
func (e *Executor) Fault() error {
	if err := e.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// FaultChanged signals that the result of Fault or AccountFaults may have changed. It must have only one
// receiver.
func (e *Executor) FaultChanged() <-chan struct{} { return e.faultChanged }

func (e *Executor) signalFaultChanged() {
	select {
	case e.faultChanged <- struct{}{}:
	default:
	}
}

// setFault records a fault, unless there is one already. The fault lasts until the disk has
// room for d and a probe succeeds. The probe alone would not do: it needs little room, so the
// job that did not fit would be accepted again, and fail again.
func (e *Executor) setFault(cause error, d diskNeed) {
	err := fitForHeartbeat(cause)
	if e.fault.CompareAndSwap(nil, &err) {
		e.config.Log.Error("cannot run tasks", "error", err)
		e.signalFaultChanged()
		e.work.Go(func() { e.awaitRecovery(d) })
	}
}

func fitForHeartbeat(err error) error { return errors.New(shorten(err.Error(), model.MaxCauseBytes)) }

func (e *Executor) awaitRecovery(d diskNeed) {
	for wait.For(e.ctx, probeInterval) {
		if e.checkDisk(d) != nil {
			continue
		}
		err := e.probe()
		if err == nil {
			e.config.Log.Info("can run tasks again")
			e.fault.Store(nil)
			e.signalFaultChanged()
			return
		}
		if d.job != nil { // the job is no longer what is wrong
			e.fault.Store(new(fitForHeartbeat(err)))
			e.signalFaultChanged()
			d = diskNeed{}
		}
	}
}

// probe checks that this machine can run an attempt: it writes to the spool, and runs an empty
// command. It also recreates the working folders, which someone may have removed to free space.
func (e *Executor) probe() error {
	if err := cmp.Or(e.makeFolders(), e.spool.Probe()); err != nil {
		return fmt.Errorf("write in %s: %w", e.dir.Name(), err)
	}
	ctx, cancel := context.WithTimeout(e.ctx, probeTimeout)
	defer cancel()
	limits, _ := e.limitsOf(new(model.Assignment))
	exit, err := e.runners.run(ctx, cmp.Or(e.shared, account.Nobody), &runner.Command{Limits: limits}, nil, discard{})
	if exit.Fault != "" {
		return errors.New(exit.Fault)
	}
	return err
}

type discard struct{}

func (discard) Write(model.Stream, uint64, []byte) {}
func (discard) Wait(string)                        {}
func (discard) Measure(runner.Usage)               {}
