package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
)

// The help of the flags that all commands that launch a job share.
const (
	localHelp       = "use a throwaway cluster on this machine"
	secretHelp      = "pass on your variable `KEY`, whose value is never shown and never enters the history (repeatable)"
	idempotencyHelp = "make the call safe to repeat: a second one with this `KEY` gives the first job, or is refused if its command or items differ"
)

// readSecrets returns the KEY=VALUE pairs of the caller's variables.
func readSecrets(names []string) (pairs [][]byte, _ error) {
	for _, text := range names {
		name, _, hasValue := strings.Cut(text, "=")
		value, ok := os.LookupEnv(name)
		switch {
		case hasValue:
			return nil, fmt.Errorf("--secret %q: others can read a command line, so export the variable and give its name alone", name)
		case !ok:
			return nil, fmt.Errorf("--secret %q: you have no such variable to pass on; export it", name)
		}
		pairs = append(pairs, []byte(name+"="+value))
	}
	return pairs, nil
}

func (f *connectFlags) checkLocal(local bool) error {
	if local && (len(f.Addrs) > 0 || f.KeyFile != "") {
		return errors.New("--local makes a cluster of its own; leave out either it, or --addr and --key")
	}
	return nil
}

// launch builds a job and runs it, on the cluster or on a throwaway one. Whichever of
// the job and the cluster is quicker to fail comes first.
func (f *connectFlags) launch(ctx context.Context, s *session, local bool, build func() (*jobspec.Job, error), run func(*connection, *jobspec.Job) error) error {
	if !local {
		conn, err := f.connect(ctx, s)
		if err != nil {
			return err
		}
		defer conn.Close()
		job, err := build()
		if err != nil {
			return err
		}
		return run(conn, job)
	}

	job, err := build()
	if err != nil {
		return err
	}
	cluster, failed, err := startThrowaway(ctx, s)
	if err != nil {
		return err
	}
	conn, err := f.dial(s, cluster)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.throwaway = true

	done := make(chan error, 1)
	go func() { done <- run(conn, job) }()
	select {
	case err := <-done:
		return err
	case err := <-failed:
		return exitWith(exitFailed, "the local cluster failed: %v", err)
	}
}

func (c *connection) launcher() launch.Launcher {
	return launch.Launcher{Client: c.Client, Warn: func(err error) { c.screen.Say("%v", err) }}
}

// start submits a job, having claimed its output folder unless the URL of that is "".
func (c *connection) start(ctx context.Context, job *jobspec.Job, output string, key word) (launch.Job, error) {
	started, err := c.launcher().Submit(ctx, job, output, string(key))
	c.sayIfExisted(started)
	if err != nil || !c.throwaway {
		return started, err
	}
	if err = c.checkFit(ctx, started); err != nil {
		_, _ = c.Kill(context.WithoutCancel(ctx), started.ID) // at worst an empty folder stays
		started.Close(ctx)
	}
	return started, err
}

func (c *connection) sayIfExisted(job launch.Job) {
	if job.Existed {
		c.screen.Say("%s already has this idempotency key, so no job was created", job.ID)
	}
}

// checkFit refuses a job that no tracker could ever run, where no other tracker will come.
func (c *connection) checkFit(ctx context.Context, job launch.Job) error {
	need, labels := job.Spec.GetControls().Need(), job.Spec.GetRequire()
	if need == model.OneSlot && len(labels) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the job may be running, so Ctrl-C is for our caller
	trackers, err := c.Trackers(ctx)
	if err != nil || slices.ContainsFunc(trackers, func(t *api.Tracker) bool {
		return (&model.Tracker{Host: t.Host, Rack: t.Rack, Labels: t.Labels, Slots: t.Slots, MemoryBytes: t.MemoryBytes, Gpus: t.Gpus}).Suits(need, labels)
	}) {
		return err
	}
	why, err := c.Explain(ctx, job.ID)
	if err != nil {
		return err
	}
	// What follows a semicolon may be a command to try, for which there will be no cluster.
	reason, _, _ := strings.Cut(strings.Join(why.Waits, "; "), "; `")
	return fmt.Errorf("the job can never start on this machine: %s\n  ask for less, or run it on a cluster", reason)
}

// killAbandoned kills a job for which nobody waits any more, even though ctx has ended.
func (c *connection) killAbandoned(ctx context.Context, id string) (*api.Job, error) {
	slow := time.AfterFunc(2*time.Second, func() { c.screen.Say("trying to kill %s; Ctrl-C gives up", id) })
	defer slow.Stop()
	job, err := c.Kill(context.WithoutCancel(ctx), id)
	switch {
	case errors.Is(err, client.ErrNoAnswer):
		return nil, exitWith(exitNoAnswer, "%v\n  the job may still be running; to end it: drover job kill %s", err, id)
	case err != nil:
		return nil, fmt.Errorf("cannot kill %s: %w", id, err)
	}
	return job, nil
}
