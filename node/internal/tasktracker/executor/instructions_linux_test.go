package executor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
)

func (r *rig) runTimed(timing *model.Timing, text string) (*trial, *model.AttemptRef) {
	a := r.assign(script(text))
	a.Timing = timing
	return r.start(a), a.Attempt
}

func TestNewTimingAppliesToARunningAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	wait, open := gate(t)
	extended, id := r.runTimed(&model.Timing{LimitMs: 1500}, "echo $$;"+wait)
	r.Instruct(&model.Instruction{Attempt: id, Timing: &model.Timing{}})
	cut, id := r.runTimed(&model.Timing{}, ignoreTERM+"echo $$; sleep 300")
	cut.pids(1)
	r.Instruct(&model.Instruction{Attempt: id, Timing: &model.Timing{LimitMs: 2000, KillGraceMs: 1}})

	if result := cut.ends(model.Result_FAILED, "--time-limit of 2s"); result.GetExitCode() != 128+9 {
		t.Errorf("got %v", result)
	}
	open()
	extended.succeeds()
}

func TestGraceMayBeLongerThanByDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	a := r.assign(script(`trap 'sleep 6; echo 1; exit 0' TERM; echo $$; sleep 300 & wait`))
	a.Timing = &model.Timing{KillGraceMs: time.Minute.Milliseconds()}
	ctx, kill := context.WithCancel(t.Context())
	slow := r.startIn(ctx, a)
	slow.pids(1)
	kill()
	if result := slow.ends(model.Result_KILLED); len(numbers(t, slow.read(model.Stream_STDOUT))) != 2 {
		t.Errorf("it had no time to finish: %v", result)
	}
}

func TestSignalGoesToThoseThatHandleItOrElseToAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	const wrapped = `sh -c 'trap "kill \$!; exit 0" USR1; sleep 300 & echo $$; wait'; echo 1`
	warned, _ := r.runTimed(&model.Timing{LimitMs: 300_000, WarnSignal: "USR1", WarnBeforeMs: 298_000}, wrapped)
	signalled, id := r.runTimed(&model.Timing{}, wrapped)
	signalled.pids(1)
	r.Instruct(&model.Instruction{Attempt: id, Signals: []string{"USR1"}})
	for _, a := range []*trial{signalled, warned} {
		if stdout := a.succeeds(); len(numbers(t, stdout)) != 2 {
			t.Errorf("the wrapper did not go on: %q", stdout)
		}
	}

	unprepared, id := r.runTimed(&model.Timing{}, "echo $$; sleep 300")
	unprepared.pids(1)
	r.Instruct(&model.Instruction{Attempt: id, Signals: []string{"USR2"}})
	unprepared.ends(model.Result_FAILED, "SIGUSR2")
}

func TestSignalWithATargetGoesOnlyThere(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	const text = `trap 'echo 1; kill $!' USR1; sh -c 'echo $$; exec sleep 300' & wait $!; status=$?; wait; echo $status`
	for target, want := range map[string][]int{"main": {1, 128 + 10}, "sleep": {128 + 10}} {
		a, id := r.runTimed(&model.Timing{}, text)
		pid := a.pids(1)[0]
		eventually(t, "the exec", func() bool {
			comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			return string(comm) == "sleep\n"
		})
		r.Instruct(&model.Instruction{Attempt: id, Signals: []string{"USR1:" + target}})
		if got := numbers(t, a.succeeds())[1:]; !slices.Equal(got, want) {
			t.Errorf("after a signal to %s it printed %v, want %v", target, got, want)
		}
	}
}

func TestRunningAttemptTellsWhatItHasUsed(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	wait, open := gate(t)
	busy, id := r.runTimed(&model.Timing{}, stuck+hog(20)+`head -c 100000000 /dev/zero | md5sum >/dev/null;`+wait)
	eventually(t, "the usage", func() bool {
		p := r.Progress(id.ID())
		return p.GetCpuUs() >= 50_000 && p.MemoryBytes >= 20*mib && p.PeakMemoryBytes >= p.MemoryBytes
	})
	open()
	busy.succeeds()
}
