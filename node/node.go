// Package node assembles Drover's daemons: a jobtracker, a tasktracker, and a
// local cluster of both.
//
// A daemon runs from its Start function until the caller runs the shutdown hooks
// that it has added. A program that starts a tasktracker must call RunnerMain
// first thing in main.
package node

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/node/internal/mapreduce/worker"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/internal/tasktracker/session"
	"github.com/drover/drover/node/lifecycle"
)

// ErrRefused means that restarting a daemon will not help: its configuration or its stored
// state is wrong, or the cluster rejects it. Any other error, from a Start function or from
// Failed, may be temporary, and is worth a restart.
var ErrRefused = errors.New("refused")

// Hooks run in this order, highest first. In a local cluster the tracker must say
// goodbye while its jobtracker still listens.
const (
	priorityDrainTracker      = 60
	priorityTrackerServices   = 50
	priorityStepDown          = 40
	priorityJobtrackerService = 30
	priorityCleanUp           = 10
)

const servicesTimeout = 15 * time.Second

// RunnerMain runs this process as one of a tracker's child processes, a runner or a MapReduce
// worker, if args (as in os.Args) say that it is one. The caller must then exit with the code.
func RunnerMain(args []string) (exitCode int, isRunner bool) {
	switch {
	case len(args) > 1 && args[1] == runner.Arg:
		return runner.Main(), true
	case len(args) > 1 && args[1] == worker.Arg:
		return worker.Main(), true
	default:
		return 0, false
	}
}

// A Daemon is a running jobtracker or tasktracker.
type Daemon struct {
	addr   string
	failed chan error
}

func newDaemon() *Daemon { return &Daemon{failed: make(chan error, 1)} }

// Addr is the HOST:PORT at which others reach the daemon.
func (d *Daemon) Addr() string { return d.addr }

// Failed delivers the reason if the daemon cannot go on. The caller must then run
// the hooks.
func (d *Daemon) Failed() <-chan error { return d.failed }

func (d *Daemon) fail(err error) {
	if errors.Is(err, cluster.ErrForeignKey) || errors.Is(err, cluster.ErrAddressTaken) || errors.Is(err, cluster.ErrRemoved) ||
		errors.Is(err, route.ErrForeignKey) || errors.Is(err, session.ErrNameTaken) {
		err = refusedError{err}
	}
	select {
	case d.failed <- err:
	default: // the first failure is the cause
	}
}

// A refusedError also matches ErrRefused, and keeps its own message.
type refusedError struct{ error }

func (e refusedError) Unwrap() []error { return []error{e.error, ErrRefused} }

// refuseIfDamaged classifies an error from reading stored state. A failed system call, as on a
// full disk, may be temporary. Anything else means that the state is damaged, and matches
// ErrRefused.
func refuseIfDamaged(err error) error {
	if _, isSystem := errors.AsType[syscall.Errno](err); isSystem {
		return err
	}
	return refusedError{err}
}

// launch starts a daemon's services, and adds two shutdown hooks: first, and one at the given
// priority that stops the services.
func launch(ctx context.Context, hooks *lifecycle.Hooks, services *lifecycle.Service, first lifecycle.Hook, priority int) error {
	if err := services.Init(ctx); err != nil {
		return err
	}
	if err := services.Start(ctx); errors.Is(err, cluster.ErrUnusableStore) {
		return refusedError{err}
	} else if err != nil {
		return err
	}
	stop := lifecycle.Hook{Name: services.Name() + ": stop services", Priority: priority, Timeout: servicesTimeout, Run: services.Stop}
	first.Name = services.Name() + ": " + first.Name
	if err := errors.Join(hooks.Add(stop), hooks.Add(first)); err != nil {
		return errors.Join(lifecycle.ErrShuttingDown, services.Stop(context.WithoutCancel(ctx)))
	}
	return nil
}

// newIncarnation returns a random id that tells this process from others that have had its
// name. It is never zero, which means none.
func newIncarnation() uint64 { return rand.Uint64() | 1 }
