package executor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

const mib = 1 << 20

// hog returns shell text that holds so much memory, in a session of its own, until it is ended.
func hog(mebibytes int) string {
	return fmt.Sprintf(`(setsid sh -c 'echo $$; exec dd if=/dev/zero bs=%dM count=1 >"$TMPDIR/stuck"' &);`, mebibytes)
}

// stuck is the pipe into which hogs cannot get rid of their memory.
const stuck = `mkfifo "$TMPDIR/stuck"; exec 9<>"$TMPDIR/stuck";`

func (r *rig) runWithin(limit time.Duration, memory uint64, spec *model.JobSpec) *trial {
	a := r.assign(spec)
	a.TimeLimitMs, a.Claim = limit.Milliseconds(), &model.Resources{Slots: 1, MemoryBytes: memory}
	return r.start(a)
}

func TestTimeLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	polite := r.runWithin(time.Second, 0, script(`trap 'echo bye >"$DROVER_OUT/last"; exit 0' TERM; sleep 300 & wait`))
	deaf := r.runWithin(time.Second, 0, script(ignoreTERM+family(ignoreTERM)+"sleep 300"))

	result := polite.ends(model.Result_FAILED)
	if result.Cause != "it ran past its --time-limit of 1s" || result.GetExitCode() != 0 || polite.files()["last"] != "bye\n" {
		t.Errorf("got %v", result)
	}
	result = deaf.ends(model.Result_FAILED, "--time-limit of 1s")
	if took := time.Duration(result.DurationUs) * time.Microsecond; took < time.Second+runner.DefaultGrace {
		t.Errorf("it was killed after only %s", took)
	}
	allGone(t, numbers(t, string(result.Stdout)))
	r.runWithin(1<<63-1, 1<<50, commandJob("sleep", "0.1")).succeeds()
}

func TestLimitsReadAsTyped(t *testing.T) {
	for _, typed := range []string{"10s", "500ms", "10m", "1m30s", "2h", "1h30m", "10h0m10s"} {
		limit, err := time.ParseDuration(typed)
		if check(t, err); !strings.HasSuffix(limitCause(runner.TimeLimit, runner.Limits{Timing: runner.Timing{Limit: limit}}), " of "+typed) {
			t.Errorf("%s is not in its cause", typed)
		}
	}
}

func TestMemoryLimit(t *testing.T) {
	r := newRig(t, Config{})
	for _, hogs := range []string{hog(50), hog(15) + hog(15) + hog(15)} {
		result := r.runWithin(0, 40*mib, script(ignoreTERM+stuck+hogs+"sleep 300")).ends(model.Result_FAILED)
		if result.Cause != "it used more than its --memory of 40 MiB" || result.GetExitCode() != 128+9 || result.PeakMemoryBytes <= 40*mib {
			t.Errorf("got %v", result)
		}
		allGone(t, numbers(t, string(result.Stdout)))
	}
}

func TestForkedWorkersShareTheirMemory(t *testing.T) {
	const forks = `x=$(head -c 4000000 /dev/zero | tr '\0' x); for i in $(seq 30); do (sleep 0.5; :) & done; wait`
	result := newRig(t, Config{}).runWithin(0, 60*mib, script(forks)).ends(model.Result_SUCCEEDED)
	if peak := result.PeakMemoryBytes; peak < 4e6 || peak > 60*mib {
		t.Errorf("the peak is %d", peak)
	}
}

func TestPeakMemory(t *testing.T) {
	r := newRig(t, Config{})
	for text, want := range map[string][2]uint64{
		"true":      {0, 4 * mib}, // far less than its runner
		"sleep 0.5": {1, 4 * mib},
		"dd if=/dev/zero of=/dev/null bs=120M count=1": {120 * mib, 130 * mib},
	} {
		if peak := r.run(script(text)).ends(model.Result_SUCCEEDED).PeakMemoryBytes; peak < want[0] || peak > want[1] {
			t.Errorf("the peak of %q is %d, want %d", text, peak, want)
		}
	}
}
