// Package workload keeps a cluster busy with clients, and records what they see. It
// knows nothing of the faults, and judges nothing.
package workload

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/chaos/evidence"
)

// Config says where the cluster is.
type Config struct {
	Addrs []string
	Key   *identity.Key
	// Dir is a folder that the tasks share with us.
	Dir  string
	Seed uint64
	// Prunes means that the history keeps a record only for some seconds.
	Prunes bool
}

// A Workload is a set of clients at work.
type Workload struct {
	config  Config
	clients *errgroup.Group
	// stop has the clients begin nothing more, and abandon has them stop waiting.
	stop, abandon context.CancelFunc

	// early holds, by id, the jobs that readEarly has read. Only it may use this until Stop.
	early map[string]evidence.Job
	// schedule is likewise addSchedule's until Stop.
	schedule evidence.Schedule

	mu       sync.Mutex
	calls    []evidence.Call
	orders   map[string]evidence.Order
	accepted []acceptedJob
}

type acceptedJob struct {
	*job
	id string
}

// Start starts the clients.
func Start(ctx context.Context, config Config) (*Workload, error) {
	if err := os.WriteFile(filepath.Join(config.Dir, shippedName), []byte("cargo\n"), 0o644); err != nil {
		return nil, err
	}
	w := &Workload{config: config, orders: map[string]evidence.Order{}, early: map[string]evidence.Job{}}
	ctx, w.abandon = context.WithCancel(ctx)
	w.clients, ctx = errgroup.WithContext(ctx)
	going, stop := context.WithCancel(ctx)
	w.stop = stop
	for number, act := range cast {
		u := &user{Workload: w, number: number, random: rand.New(rand.NewPCG(config.Seed, uint64(number)))}
		w.clients.Go(func() error { return u.repeat(ctx, going, act) })
	}
	w.clients.Go(func() error { return w.addSchedule(going) })
	if config.Prunes {
		w.clients.Go(func() error { return w.readEarly(going) })
	}
	return w, nil
}

// Stop lets each client finish what it is doing, for so long at most, and adds what they
// did to a run. A wait that is cut short is recorded as unknown.
func (w *Workload) Stop(patience time.Duration, run *evidence.Run) error {
	w.stop()
	defer time.AfterFunc(patience, w.abandon).Stop()
	err := w.clients.Wait()
	run.Calls, run.Orders = w.calls, w.orders
	return err
}

func (w *Workload) record(call evidence.Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, call)
}

func (w *Workload) order(j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.orders[j.key] = j.order
}

func (w *Workload) accept(j acceptedJob) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accepted = append(w.accepted, j)
}

// recent picks one of the last jobs to be acknowledged. The newest are the likeliest
// to be missing from a stale replica, and the older are being retired.
func (w *Workload) recent(random *rand.Rand) (j acceptedJob, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.accepted) == 0 {
		return j, false
	}
	back := random.IntN(1 + random.IntN(min(len(w.accepted), 60)))
	return w.accepted[len(w.accepted)-1-back], true
}
