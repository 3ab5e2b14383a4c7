package failover_test

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestPollingHugeJobsHoldsUpNobody(t *testing.T) {
	s := startScene(t, 0)
	s.Set("state.max-bytes=8GiB")
	before, admin := s.Status(), s.Client()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var pollers errgroup.Group
	begun := make(chan struct{}, 3)
	for range cap(begun) {
		job, poller := s.Submit("--array", "1-10000000", "--", "true"), s.Client()
		pollers.Go(func() error {
			for task, err := range poller.Tasks(ctx, job) {
				if err != nil {
					return ctx.Err()
				} else if task.Index == 0 {
					begun <- struct{}{}
				}
			}
			return fmt.Errorf("the list of %s ended before the other calls did", job)
		})
	}
	for range cap(begun) {
		<-begun
	}
	for i := range 20 {
		_, err := admin.Set(t.Context(), "retire.cache", strconv.Itoa(i))
		harness.Must(t, err)
	}
	stop()
	scenario.ExpectEqual(t, "how the lists ended", fmt.Sprint(pollers.Wait()), context.Canceled.Error())
	scenario.ExpectEqual(t, "the term", s.Status().Term, before.Term)
}

// A counter counts the bytes that it is given.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestGibibyteWithNoNewlinePassesThroughLittleMemory(t *testing.T) {
	t.Parallel()
	const size = 1 << 30
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	job := c.Submit("--shell", "--", fmt.Sprintf("head -c %d /dev/zero; head -c %[1]d /dev/zero >&2", size))
	var stdout counter
	output := exec.Command(harness.Build(t), "job", "output", job)
	output.Stdout = &stdout
	if result, err := c.Spawn(output).Join(t.Context()); err != nil || result.Code != 0 || stdout != size {
		t.Fatalf("got %d bytes: %v %s", stdout, err, result)
	}
	if kept := strings.Count(c.Run("job", "logs", job, "1"), "\x00"); kept == 0 || kept > 3<<20 {
		t.Errorf("%d bytes of stderr were kept", kept)
	}

	if runtime.GOOS != "linux" {
		return
	}
	for _, pid := range append(harness.Children(c.Trackers[0].PID()), c.Trackers[0].PID(), c.Jobtrackers[0].PID()) {
		process, err := procfs.NewProc(pid)
		harness.Must(t, err)
		status, err := process.NewStatus()
		if harness.Must(t, err); status.VmHWM > size/4 {
			t.Errorf("process %d has held %d bytes", pid, status.VmHWM)
		}
	}
}
