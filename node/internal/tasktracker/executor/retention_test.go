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

func TestUnreadStdoutPastTheBudgetIsAFault(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	r.SetRetention(time.Hour, 1<<20)
	r.SetRetention(0, 0) // ignored
	big := r.run(script("echo log >&2; head -c 2000000 /dev/zero"))
	big.succeeds()
	becomes := func(faulty bool) {
		t.Helper()
		eventually(t, "the fault changes", func() bool { return (r.Fault() != nil) == faulty })
	}

	becomes(true)
	r.run(commandJob("true")).ends(model.Result_RETURNED, "output.max-bytes (1.0 MiB)")
	eventually(t, "the log goes", func() bool { return big.read(model.Stream_STDERR) == "" })
	if n := len(big.read(model.Stream_STDOUT)); n != 2000000 {
		t.Fatalf("%d bytes are left of a result that nobody has read", n)
	}

	r.SetRetention(time.Hour, 4<<20)
	becomes(false)
	r.SetRetention(time.Hour, 1<<20)
	becomes(true)
	r.RemoveJob(big.id.Task.Job, true)
	becomes(false)
	r.run(commandJob("true")).succeeds()
}
