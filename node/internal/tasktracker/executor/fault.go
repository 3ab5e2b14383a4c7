package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"github.com/drover/drover/fsm/model"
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
	if err := cmp.Or(e.fault.Load(), e.full.Load()); err != nil {
		return *err
	}
	return nil
}

// FaultChanged tells its one receiver that Fault may have another answer.
func (e *Executor) FaultChanged() <-chan struct{} { return e.faultChanged }

func (e *Executor) announceFault() {
	select {
	case e.faultChanged <- struct{}{}:
	default:
	}
}

// setFault records a fault, unless there is one already. It lasts while the
// demand is unmet: the probe is small, and would let the same job come back.
func (e *Executor) setFault(cause error, d demand) {
	err := fitForHeartbeat(cause)
	if e.fault.CompareAndSwap(nil, &err) {
		e.config.Log.Error("cannot run tasks", "error", err)
		e.announceFault()
		e.work.Go(func() { e.awaitRecovery(d) })
	}
}

func fitForHeartbeat(err error) error { return errors.New(shorten(err.Error(), model.MaxCauseBytes)) }

func (e *Executor) awaitRecovery(d demand) {
	for {
		if !wait.For(e.ctx, probeInterval) {
			return
		}
		if e.unmet(d) != nil {
			continue
		}
		err := e.probe()
		if err == nil {
			e.config.Log.Info("can run tasks again")
			e.fault.Store(nil)
			e.announceFault()
			return
		}
		if d.job != nil { // the job is no longer what is wrong
			e.fault.Store(new(fitForHeartbeat(err)))
			e.announceFault()
			d = demand{}
		}
	}
}

// probe tries all that an attempt needs of this machine. It puts back folders
// that someone has removed to free the disk.
func (e *Executor) probe() error {
	if err := cmp.Or(e.makeFolders(), e.spool.Probe()); err != nil {
		return fmt.Errorf("write in %s: %w", e.dir.Name(), err)
	}
	ctx, cancel := context.WithTimeout(e.ctx, probeTimeout)
	defer cancel()
	exit, err := e.runners.run(ctx, &runner.Command{}, nil, discard{})
	if exit.Fault != "" {
		return errors.New(exit.Fault)
	}
	return err
}

type discard struct{}

func (discard) Stdout([]byte) {}
func (discard) Stderr([]byte) {}
func (discard) Files([]byte)  {}
