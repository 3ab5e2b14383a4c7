package follow

import (
	"context"
	"sync"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// The cluster is told of progress at most every deliveryPause, and that we are alive at least every deliveryRenewal.
const deliveryPause, deliveryRenewal = 50 * time.Millisecond, 5 * time.Second

// A delivery counts the stdout that has been printed of a job that was submitted as followed.
type delivery struct {
	mu    sync.Mutex
	tasks uint32
	bytes uint64
	// spooled says that some of it came from a tracker or a store.
	spooled bool
}

// add counts the next task, unless its stdout was not printed whole.
func (d *delivery) add(task *api.Task, whole bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	result := task.Last().GetResult()
	if whole {
		d.tasks, d.bytes = task.Index+1, d.bytes+result.GetStdoutSize()
	}
	d.spooled = d.spooled || uint64(len(result.GetStdout())) < result.GetStdoutSize() || result.GetFilesSize() > 0
}

func (d *delivery) message() (m *model.Delivery, spooled bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &model.Delivery{Tasks: d.tasks, Bytes: d.bytes}, d.spooled
}

// reportDelivery keeps the cluster informed in the background, even while printing is blocked, until stop is
// called. A report that fails is made up for by the next.
func (w *Watch) reportDelivery(ctx context.Context, d *delivery) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	reporting.Go(func() {
		last, at := new(model.Delivery), time.Now()
		for wait.For(running, deliveryPause) {
			if next, _ := d.message(); next.Bytes > 0 && next.Tasks != last.Tasks || time.Since(at) >= deliveryRenewal {
				_ = w.ReportDelivery(running, w.JobID, next)
				last, at = next, time.Now()
			}
		}
	})
	return func() {
		cancel()
		reporting.Wait()
		if final, spooled := d.message(); spooled || ctx.Err() != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sideCallTimeout)
			defer cancel()
			final.Done = true
			_ = w.ReportDelivery(ctx, w.JobID, final)
		}
	}
}
