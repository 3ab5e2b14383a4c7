package harness

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
)

// Main runs body as the testing package would, and returns an exit code. Ctrl-C
// ends body at its next wait, and counts as no failure. The cleanups always run.
func Main(body func(T)) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed stdout must not skip the cleanups. It is no interrupt, since sockets raise it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	p := &program{ctx: ctx}
	p.run(body)
	switch {
	case p.Failed():
		return 1
	case ctx.Err() != nil:
		return 130
	default:
		return 0
	}
}

type program struct {
	ctx      context.Context
	failed   atomic.Bool
	cleanups []func()
}

func (p *program) run(body func(T)) {
	untilFatal(func() { body(p) })
	for _, cleanup := range slices.Backward(p.cleanups) {
		untilFatal(cleanup)
	}
}

// untilFatal gives f a goroutine for Fatalf to end.
func untilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (*program) Helper()                    {}
func (p *program) Context() context.Context { return p.ctx }
func (p *program) Cleanup(f func())         { p.cleanups = append(p.cleanups, f) }
func (p *program) Failed() bool             { return p.failed.Load() }

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Errorf(format string, args ...any) {
	p.failed.Store(true)
	p.Logf("FAILED: "+format, args...)
}

func (p *program) Fatalf(format string, args ...any) {
	if p.ctx.Err() == nil { // or else the interrupt is the cause
		p.Errorf(format, args...)
	}
	runtime.Goexit()
}
