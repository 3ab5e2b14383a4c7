package runcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/daemoncmd"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
)

// The help of the flags that all commands that launch a job share.
const (
	localHelp       = "use a throwaway cluster on this machine"
	idempotencyHelp = "make this safe to repeat: with the same `KEY` again, you get the first job instead of a new one, or an error if the command or items differ"
)

// checkLocal refuses the flags that cannot go with --local.
func checkLocal(local bool, cluster *base.ConnectFlags, scheduling *schedulingFlags) error {
	switch {
	case local && (len(cluster.Addrs) > 0 || cluster.KeyFile != ""):
		return errors.New("--local makes a cluster of its own; leave out either it, or --addr and --key")
	case local && len(scheduling.after)+len(scheduling.afterAny)+len(scheduling.afterFail)+len(scheduling.afterEach) > 0:
		return errors.New("the cluster of --local has no other job, so it cannot go with --after, --after-any, --after-fail or --after-each; start `drover dev` instead")
	}
	return nil
}

// buildAndRun builds a job and runs it, on the user's cluster or, if local, on a throwaway
// one. The cheaper step comes first, so that a mistake is reported early: it looks for the
// user's cluster before it builds the job, but builds the job before it starts a throwaway
// cluster.
func buildAndRun(ctx context.Context, f *base.ConnectFlags, s *base.Session, local bool, build func() (*jobspec.Job, error), run func(*base.Connection, *jobspec.Job) error) error {
	if !local {
		conn, err := f.Connect(ctx, s)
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
	cluster, failed, err := daemoncmd.StartThrowaway(ctx, s)
	if err != nil {
		return err
	}
	conn, err := f.Dial(s, cluster)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.Throwaway = true

	done := make(chan error, 1)
	go func() { done <- run(conn, job) }()
	select {
	case err := <-done:
		return err
	case err := <-failed:
		return base.ExitWith(base.ExitFailed, "the local cluster failed: %v", err)
	}
}

func launcher(c *base.Connection) launch.Launcher {
	return launch.Launcher{Client: c.Client, Warn: func(err error) { c.Screen.Say("%v", err) }}
}

// start submits a job. It first claims the output folder, unless the URL output is "".
func start(ctx context.Context, c *base.Connection, job *jobspec.Job, output string, key flagvalue.NonEmpty) (launch.Job, error) {
	job.Umask = &base.CallersUmask
	started, err := launcher(c).Submit(ctx, job, output, string(key))
	sayIfExisted(c, started)
	if err != nil || !c.Throwaway {
		return started, err
	}
	if err = checkFit(ctx, c, started); err != nil {
		_, _ = c.Kill(context.WithoutCancel(ctx), started.ID) // at worst an empty folder stays
		started.Close(ctx)
	}
	return started, err
}

func sayIfExisted(c *base.Connection, job launch.Job) {
	if job.Existed {
		c.Screen.Say("%s already has this idempotency key, so no job was created", job.ID)
	}
}

// checkFit refuses a job that needs more than any tracker has. It is for a throwaway cluster,
// which no other tracker will join.
func checkFit(ctx context.Context, c *base.Connection, job launch.Job) error {
	need := job.Spec.GetControls().Need()
	if need == model.OneSlot && len(job.Spec.GetRequire())+len(job.Spec.GetAvoid()) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the job may be running, so our caller handles Ctrl-C by killing it
	trackers, err := c.Trackers(ctx)
	if err != nil || slices.ContainsFunc(trackers, func(t *api.Tracker) bool { return t.Record().SuitsJob(need, job.Spec) }) {
		return err
	}
	why, err := c.Explain(ctx, job.ID)
	if err != nil {
		return err
	}
	// The reason may end with a command to try. We drop that, since the cluster is about to
	// end.
	reason, _, _ := strings.Cut(strings.Join(why.Waits, "; "), "; `")
	return fmt.Errorf("the job can never start on this machine: %s\n  ask for less, or run it on a cluster", reason)
}

// killAbandoned kills a job for which nobody waits any more, even though ctx has ended.
func killAbandoned(ctx context.Context, c *base.Connection, id string) (*api.Job, error) {
	slow := time.AfterFunc(2*time.Second, func() { c.Screen.Say("trying to kill %s; Ctrl-C gives up", id) })
	defer slow.Stop()
	job, err := c.Kill(context.WithoutCancel(ctx), id)
	switch {
	case errors.Is(err, client.ErrNoAnswer):
		return nil, base.ExitWith(base.ExitNoAnswer, "%v\n  the job may still be running; to end it: drover job kill %s", err, id)
	case err != nil:
		return nil, fmt.Errorf("cannot kill %s: %w", id, err)
	}
	return job, nil
}

func printID(s *base.Session, job launch.Job) error {
	if _, err := fmt.Fprintln(s.Screen.Stdout(), job.ID); err != nil {
		return fmt.Errorf("%s was created, but its id could not be printed: %w", job.ID, err)
	}
	return nil
}
