package executor

import (
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
)

func TestOutputOutlivesItsJobByTheRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.SetRetention(time.Millisecond, 1<<30)
	unfinished, finished := r.run(script("echo out; echo log >&2")), r.run(script("echo out; echo log >&2"))
	unfinished.succeeds()
	finished.succeeds()

	r.RemoveJob(finished.id.Task.Job, true)
	eventually(t, "one job's folder is left", func() bool { return len(r.list(spoolDir, "job_*")) == 1 })
	if got := unfinished.read(model.Stream_STDOUT) + unfinished.read(model.Stream_STDERR); got != "out\nlog\n" {
		t.Errorf("the job that has not ended is left with %q", got)
	}
}

func TestResultPastTheBudgetFailsItsJobAndNotTheMachine(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.SetRetention(time.Hour, 1<<20)
	r.SetRetention(0, 0) // ignored
	for _, text := range []string{"exec cat /dev/zero", `head -c 2000000 /dev/zero >"$DROVER_OUT/f"`} {
		if result := r.run(script(text)).ends(model.Result_FAILED, "output.max-bytes (1.0 MiB"); !result.Fatal {
			t.Errorf("got %v", result)
		}
	}
	check(t, r.Fault())
	r.run(script("head -c 900000 /dev/zero")).succeeds()
}
