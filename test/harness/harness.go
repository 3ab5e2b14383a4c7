// Package harness runs clusters of real drover processes on loopback, for tests,
// the demo and the benchmarks. It knows Drover only as its users do.
//
// Whatever goes wrong ends the caller's [T], so a method must be called from T's
// own goroutine unless it says otherwise. Every wait has a deadline.
//
// When T ends, so does every process of its clusters. T then fails if a daemon
// exited unasked, a process reported a data race or a panic, or a task outlived
// its tracker. A failure keeps the cluster's folder, with the logs, and names it.
// If the caller dies instead, the processes still end, but the folder stays.
package harness

import (
	"context"
	"time"
)

// T is the part of [testing.T] that the harness needs. A program gets one from [Main].
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Patience bounds each wait. It is generous, since machines are busy and a wait
// that succeeds costs no more for it.
const Patience = 45 * time.Second

const pollInterval = 10 * time.Millisecond

// Eventually waits until check returns nil, and fails with its last error.
func Eventually(t T, check func() error) {
	t.Helper()
	if err := poll(t.Context(), check); err != nil {
		t.Fatalf("after %s: %v", Patience, err)
	}
}

func poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		// A costly check leaves the cores to the cluster for as long as it took.
		select {
		case <-time.After(min(max(pollInterval, time.Since(began)), time.Second)):
		case <-ctx.Done():
			return err
		}
	}
}

// Must fails t if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
