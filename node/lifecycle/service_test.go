package lifecycle_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/node/lifecycle"
)

// services returns a service for each letter, whose steps succeed unless they
// are listed, as in "start c".
func (j *journal) services(letters string, failing ...string) []*lifecycle.Service {
	step := func(event string) func(context.Context) error {
		if slices.Contains(failing, event) {
			return j.step(event, fail)
		}
		return j.step(event, succeed)
	}
	var all []*lifecycle.Service
	for name := range strings.SplitSeq(letters, "") {
		all = append(all, lifecycle.NewService(name, lifecycle.Steps{
			Init: step("init " + name), Start: step("start " + name), Stop: step("stop " + name),
		}))
	}
	return all
}

func wantState(t *testing.T, want lifecycle.State, services ...*lifecycle.Service) {
	t.Helper()
	for _, s := range services {
		if s.State() != want {
			t.Errorf("%s is %s, want %s", s.Name(), s.State(), want)
		}
	}
}

func wantMessage(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestServiceOnlyMovesForward(t *testing.T) {
	var j journal
	ctx, s := t.Context(), j.services("a")[0]
	wantMessage(t, s.Start(ctx), "a cannot be started: it is not initialized")
	wantState(t, lifecycle.NotInited, s)

	must(t, errors.Join(s.Init(ctx), s.Init(ctx)))
	wantState(t, lifecycle.Inited, s)
	must(t, errors.Join(s.Start(ctx), s.Start(ctx)))
	wantMessage(t, s.Init(ctx), "a cannot be initialized: it is started")
	wantState(t, lifecycle.Started, s)

	must(t, errors.Join(s.Stop(ctx), s.Stop(ctx)))
	wantMessage(t, s.Start(ctx), "a cannot be started: it is stopped")
	wantState(t, lifecycle.Stopped, s)
	must(t, s.Cause())
	j.expect(t, "init a", "start a", "stop a")
}

func TestFailedStartStopsAllChildren(t *testing.T) {
	var j journal
	children := j.services("abcde", "start c")
	all := lifecycle.NewComposite("all", lifecycle.NewComposite("first", children[:3]...), children[3], children[4])
	must(t, all.Init(t.Context()))
	j.expect(t, "init a", "init b", "init c", "init d", "init e")

	wantMessage(t, all.Start(t.Context()), "broken") // No layer adds a prefix.
	wantIs(t, all.Cause(), errBroken)
	wantIs(t, children[2].Cause(), errBroken)
	must(t, children[0].Cause())
	wantState(t, lifecycle.Stopped, append(children, all)...)
	j.expect(t, "start a", "start b", "start c", "stop c", "stop b", "stop a", "stop e", "stop d")
}

func TestFailedInitKeepsItsCauseWhenCleanupFails(t *testing.T) {
	var j journal
	children := j.services("abc", "init b", "stop a")
	all := lifecycle.NewComposite("all", children...)
	wantMessage(t, all.Init(t.Context()), "broken\nstop all: stop a: broken")
	wantMessage(t, all.Cause(), "broken")
	wantState(t, lifecycle.Stopped, append(children, all)...)
	j.expect(t, "init a", "init b", "stop a")
}

func TestStopRunsOnlyWithSomethingToUndo(t *testing.T) {
	var j journal
	all := lifecycle.NewComposite("all",
		lifecycle.NewService("empty", lifecycle.Steps{}),
		lifecycle.NewService("started", lifecycle.Steps{Start: succeed, Stop: j.step("started", succeed)}),
		lifecycle.NewService("failed", lifecycle.Steps{Start: fail, Stop: j.step("failed", succeed)}),
		lifecycle.NewService("unreached", lifecycle.Steps{Start: succeed, Stop: j.step("unreached", succeed)}),
		lifecycle.NewService("closer", lifecycle.Steps{Stop: j.step("closer", succeed)}),
	)
	must(t, all.Init(t.Context()))
	wantIs(t, all.Start(t.Context()), errBroken)
	j.expect(t, "closer", "started")
}

func TestCompositeStopsEachChildOnceInReverse(t *testing.T) {
	var j journal
	children := j.services("abcde", "stop d")
	all := lifecycle.NewComposite("all", children...)
	must(t, errors.Join(all.Init(t.Context()), all.Start(t.Context())))
	j.events = nil

	// Time that has run out is no reason to skip a child.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantMessage(t, all.Stop(ended), "stop all: stop d: broken")
	must(t, all.Stop(t.Context()))
	wantIs(t, all.Cause(), errBroken)
	wantState(t, lifecycle.Stopped, append(children, all)...)
	j.expect(t, "stop e", "stop d", "stop c", "stop b", "stop a")
}

func TestInterruptedStartIsCleanedUpWithALiveContext(t *testing.T) {
	var j journal
	ctx, cancel := context.WithCancel(t.Context())
	s := lifecycle.NewService("a", lifecycle.Steps{
		Init:  succeed,
		Start: func(ctx context.Context) error { cancel(); return ctx.Err() },
		Stop:  j.step("stop", func(ctx context.Context) error { must(t, ctx.Err()); return nil }),
	})
	must(t, s.Init(ctx))
	wantIs(t, s.Start(ctx), context.Canceled)
	j.expect(t, "stop")
}

func TestStopWaitsForAStartUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		release := make(chan struct{})
		s := lifecycle.NewService("a", lifecycle.Steps{Start: blockOn(release), Stop: j.step("stop", succeed)})
		must(t, s.Init(t.Context()))
		go func() { must(t, s.Start(t.Context())) }()
		synctest.Wait()

		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantIs(t, s.Stop(brief), context.DeadlineExceeded)
		wantState(t, lifecycle.Inited, s)
		j.expect(t)

		time.AfterFunc(time.Minute, func() { close(release) })
		must(t, s.Stop(t.Context()))
		wantState(t, lifecycle.Stopped, s)
		j.expect(t, "stop")
	})
}

func TestStopQuietly(t *testing.T) {
	var out bytes.Buffer
	log := hclog.New(&hclog.LoggerOptions{Output: &out})
	lifecycle.StopQuietly(t.Context(), log, nil)
	lifecycle.StopQuietly(t.Context(), log, lifecycle.NewService("good", lifecycle.Steps{Stop: succeed}))
	lifecycle.StopQuietly(t.Context(), log, lifecycle.NewService("bad", lifecycle.Steps{Stop: fail}))
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "stop bad: broken") {
		t.Errorf("got log %q, want one line about the failure", got)
	}
}
