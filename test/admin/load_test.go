package admin_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
)

// A load is a few clients that each submit a job of one task, wait for it, and go on.
// The tasks enter the ledger, and need no gate. Any request that fails fails the test.
type load struct {
	scene   *scene
	enough  context.CancelFunc
	clients sync.WaitGroup

	mu   sync.Mutex
	done []string
	err  error
}

func (s *scene) startLoad() *load {
	s.t.Helper()
	const clients, mostJobs = 2, 5000
	going, enough := context.WithCancel(s.t.Context())
	l := &load{scene: s, enough: enough}
	for range clients {
		c := s.Client()
		l.clients.Go(func() {
			for i := 0; i < mostJobs && going.Err() == nil; i++ {
				l.runJob(c)
			}
		})
	}
	s.t.Cleanup(l.clients.Wait)
	return l
}

func (l *load) runJob(c *client.Client) {
	ctx, cancel := context.WithTimeout(l.scene.t.Context(), harness.Patience)
	defer cancel()
	// The pause in the task leaves the cores to the cluster.
	submitted, err := c.Submit(ctx, jobspec.New(l.scene.Ledger.Before("sleep", "0.05")...), "")
	if err == nil {
		job, failure := c.Wait(ctx, submitted.Job, nil)
		if err = failure; err == nil && job.State != model.State_SUCCEEDED {
			err = fmt.Errorf("%s is %s", job.Id, job.State)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.done = append(l.done, submitted.Job)
	} else if l.err == nil {
		l.err = err
		l.enough()
	}
}

// finished returns the jobs that have succeeded so far.
func (l *load) finished() []string {
	l.scene.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		l.scene.t.Fatalf("a client of the load failed: %v", l.err)
	}
	return slices.Clone(l.done)
}

// advance waits until a few more jobs have succeeded.
func (l *load) advance() {
	l.scene.t.Helper()
	want := len(l.finished()) + 4
	harness.Eventually(l.scene.t, func() error {
		if have := len(l.finished()); have < want {
			return fmt.Errorf("%d jobs of the load have succeeded, want %d", have, want)
		}
		return nil
	})
}

// stop lets the clients finish, and returns all their jobs.
func (l *load) stop() []string {
	l.scene.t.Helper()
	l.enough()
	l.clients.Wait()
	return l.finished()
}
