package executor

import (
	"os/exec"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
)

// BenchmarkTrue runs "true" in four slots, through the executor and through bare
// os/exec by turns, so that a busy machine slows both alike.
func BenchmarkTrue(b *testing.B) {
	const slots, batch = 4, 25
	program, err := exec.LookPath("true")
	check(b, err)
	r := newRig(b, Config{})
	spec := sweep(commandJob(program))
	spec.Cwd = []byte(b.TempDir())
	a := r.assign(spec)

	inSlots := func(task func() error) time.Duration {
		began := time.Now()
		var group errgroup.Group
		for range slots {
			group.Go(func() (err error) {
				for i := 0; i < batch && err == nil; i++ {
					err = task()
				}
				return err
			})
		}
		check(b, group.Wait())
		return time.Since(began)
	}
	viaExecutor := func() error {
		done := make(chan *model.Result, 1)
		r.Start(b.Context(), a, func(result *model.Result) { done <- result })
		if result := <-done; result.Outcome != model.Result_SUCCEEDED {
			b.Errorf("got %v", result)
		}
		return nil
	}
	inSlots(viaExecutor) // starts the runners

	var ours, bare time.Duration
	for b.Loop() {
		ours += inSlots(viaExecutor)
		bare += inSlots(func() error { return exec.Command(program).Run() })
	}
	tasks := float64(b.N * slots * batch)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(tasks/ours.Seconds(), "tasks/s")
	b.ReportMetric(tasks/bare.Seconds(), "bare-tasks/s")
	b.ReportMetric(bare.Seconds()/ours.Seconds(), "of-bare")
}

// BenchmarkFlood reports how fast output is spooled, and in how much memory.
func BenchmarkFlood(b *testing.B) {
	r := newRig(b, Config{})
	a := r.assign(script("head -c 134217728 /dev/zero; head -c 134217728 /dev/zero >&2"))
	b.SetBytes(256 << 20)
	var most uint64
	for b.Loop() {
		r.start(a).succeeds()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		most = max(most, memory.HeapSys)
	}
	b.ReportMetric(float64(most)/(1<<20), "peak-heap-MiB")
}
