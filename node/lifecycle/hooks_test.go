package lifecycle_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/node/lifecycle"
)

var errBroken = errors.New("broken")

// A journal records which steps and hooks ran.
type journal struct {
	mu     sync.Mutex
	events []string
}

// step returns a step that records an event and then does what then does.
func (j *journal) step(event string, then func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		j.mu.Lock()
		j.events = append(j.events, event)
		j.mu.Unlock()
		return then(ctx)
	}
}

// expect checks the events since the last call.
func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.events, want) {
		t.Errorf("got events %q, want %q", j.events, want)
	}
	j.events = nil
}

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errBroken }

// blockOn returns a step that ignores its context until release is closed.
func blockOn(release <-chan struct{}) func(context.Context) error {
	return func(context.Context) error { <-release; return nil }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func TestHooksGoOnAfterFailurePanicAndOverrun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		var log bytes.Buffer
		release := make(chan struct{})
		defer close(release)
		hooks := lifecycle.NewHooks(hclog.New(&hclog.LoggerOptions{Output: &log}))
		for _, hook := range []lifecycle.Hook{
			{Name: "last", Priority: 1, Run: j.step("1", func(ctx context.Context) error { return ctx.Err() })},
			{Name: "stuck", Priority: 2, Timeout: 5 * time.Second, Run: j.step("2", blockOn(release))},
			{Name: "failing", Priority: 3, Run: j.step("3", fail)},
			{Name: "panicking", Priority: 4, Run: j.step("4", func(context.Context) error { panic("oops") })},
		} {
			must(t, hooks.Add(hook))
		}

		start := time.Now()
		err := hooks.Run()
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("took %s, want the stuck hook's 5s", took)
		}
		j.expect(t, "4", "3", "2", "1")
		wantIs(t, err, errBroken)
		wantIs(t, err, context.DeadlineExceeded)
		want := "shutdown hook panicking: panic: oops\n" +
			"shutdown hook failing: broken\n" +
			"shutdown hook stuck: not finished after 5s: context deadline exceeded"
		if err == nil || err.Error() != want {
			t.Errorf("got error %q, want %q", err, want)
		}
		if n := strings.Count(log.String(), "shutdown hook failed"); n != 3 {
			t.Errorf("logged %d failures, want 3:\n%s", n, &log)
		}
	})
}

func TestHookWithoutTimeoutIsInterruptedAfter30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hooks := lifecycle.NewHooks(hclog.NewNullLogger())
		start, interrupted := time.Now(), make(chan time.Duration, 1)
		must(t, hooks.Add(lifecycle.Hook{Name: "patient", Run: func(ctx context.Context) error {
			<-ctx.Done()
			interrupted <- time.Since(start)
			return ctx.Err()
		}}))
		wantIs(t, hooks.Run(), context.DeadlineExceeded)
		if after := <-interrupted; after != 30*time.Second {
			t.Errorf("interrupted after %s", after)
		}
	})
}

func TestSkippedHooksNeverRun(t *testing.T) {
	var j journal
	hooks := lifecycle.NewHooks(hclog.NewNullLogger())
	must(t, hooks.Add(lifecycle.Hook{Name: "stop", Run: j.step("stop", fail)}))
	hooks.Skip()
	must(t, hooks.Run())
	j.expect(t)
}

func TestAddAndRemove(t *testing.T) {
	var j journal
	hooks := lifecycle.NewHooks(hclog.NewNullLogger())
	for _, name := range []string{"b", "removed", "a"} {
		must(t, hooks.Add(lifecycle.Hook{Name: name, Run: j.step(name, succeed)}))
	}
	must(t, hooks.Add(lifecycle.Hook{Name: "a", Priority: 9, Run: j.step("a again", succeed)}))
	for _, want := range []bool{true, false} {
		if had := hooks.Has("removed"); had != want {
			t.Errorf("Has = %t, want %t", had, want)
		}
		if removed, err := hooks.Remove("removed"); removed != want || err != nil {
			t.Errorf("Remove = %t, %v; want %t", removed, err, want)
		}
	}
	for _, hook := range []lifecycle.Hook{{Run: succeed}, {Name: "x"}, {Name: "x", Run: succeed, Timeout: -1}} {
		if hooks.Add(hook) == nil {
			t.Errorf("added %+v", hook)
		}
	}
	must(t, hooks.Run())
	j.expect(t, "b", "a")
}

func TestDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		release := make(chan struct{})
		hooks := lifecycle.NewHooks(hclog.NewNullLogger())
		must(t, hooks.Add(lifecycle.Hook{Name: "slow", Run: j.step("slow", blockOn(release))}))
		must(t, hooks.Add(lifecycle.Hook{Name: "next", Run: j.step("next", fail)}))
		if hooks.InProgress() {
			t.Error("in progress before Run")
		}
		first := make(chan error, 1)
		go func() { first <- hooks.Run() }()
		synctest.Wait()

		wantIs(t, hooks.Add(lifecycle.Hook{Name: "late", Run: j.step("late", succeed)}), lifecycle.ErrShuttingDown)
		_, err := hooks.Remove("next")
		wantIs(t, err, lifecycle.ErrShuttingDown)
		if !hooks.InProgress() || !hooks.Has("next") || hooks.Has("late") {
			t.Errorf("InProgress = %t, Has(next) = %t, Has(late) = %t", hooks.InProgress(), hooks.Has("next"), hooks.Has("late"))
		}

		// A second Run can know of the failure only by waiting for the first.
		time.AfterFunc(time.Second, func() { close(release) })
		wantIs(t, hooks.Run(), errBroken)
		wantIs(t, <-first, errBroken)
		j.expect(t, "slow", "next")
	})
}
