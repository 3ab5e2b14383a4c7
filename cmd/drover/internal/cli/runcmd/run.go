// Package runcmd holds the commands that create a job: run, submit, streaming and job
// retry.
package runcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

// Run is `drover run`.
type Run struct {
	local   bool
	job     jobFlags
	cluster base.ConnectFlags
}

// Define implements [base.Command].
func (c *Run) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a job and print its output",
		Long: `Run a job, and print each task's stdout whole, in task order. A job of one task
streams its stdout and stderr as they come. Ctrl-C kills the job.

If that one task starts over, a file gets only its last attempt's stdout. So does a pipe,
if the new attempt repeats what was passed on; if not, this exits with 2.

With --local and no --output, what tasks leave in $DROVER_OUT is kept in a new folder,
drover-out.

` + placeholderHelp + `

Exits with 0 if the job succeeded, 1 if it failed and 3 if it was killed.`,
		Example: `  # Checksum a tree on this machine, with no set-up.
  find . -type f | drover run --local --each-line - -- sha256sum {}

  # Ship a script to the cluster, and run it with a thousand seeds.
  drover run --array 1-1000 --file sim.py --retries 2 -- python3 sim.py --seed {}

  # See what a table of parameters would run.
  drover run --csv grid.csv --dry-run -- ./train --lr {lr} --seed {seed}

  # Use a pipeline.
  drover run --each-line logs.txt --shell -- 'zcat {} | wc -l'`,
	}
	cmd.Flags().BoolVar(&c.local, "local", false, localHelp)
	c.job.bind(cmd)
	c.cluster.Bind(cmd)
	return cmd
}

// Run implements [base.Command].
func (c *Run) Run(ctx context.Context, s *base.Session, args []string) error {
	switch err := checkLocal(c.local, &c.cluster, &c.job.scheduling); {
	case err != nil:
		return err
	case c.local && c.job.hold:
		return errors.New("nobody can release a job on the cluster of --local, so it cannot go with --hold; start `drover dev` instead")
	case c.job.dryRun:
		return c.job.printCommands(ctx, s, args)
	}
	return buildAndRun(ctx, &c.cluster, s, c.local,
		func() (*jobspec.Job, error) { return c.job.build(ctx, s, args) },
		func(conn *base.Connection, job *jobspec.Job) error { return c.runOn(ctx, s, conn, job) })
}

func (c *Run) runOn(ctx context.Context, s *base.Session, conn *base.Connection, job *jobspec.Job) error {
	waitCtx, cancel := conn.WaitContext(ctx)
	defer cancel()
	job.Followed = true
	started, err := start(ctx, conn, job, c.job.outputURL, c.job.idempotencyKey)
	if err != nil {
		return err
	}
	defer started.Close(ctx)

	w := follow.NewWatch(conn, started.ID)
	if conn.Throwaway {
		w.Keeper = follow.NewKeeper(conn, started.ID)
		defer w.Keeper.Close()
	}
	err = s.Interruptibly(waitCtx, func() error {
		// If the idempotency key matched an earlier job, that job's tasks may differ from
		// ours.
		if job.Spec.TaskCount() == 1 && !started.Existed {
			return w.Stream(waitCtx, job.Spec.TaskNumber(0))
		}
		return (&follow.Printer{Watch: w, Submitter: !started.Existed}).PrintAll(waitCtx)
	})
	s.Screen.EndProgress()

	if _, isOutcome := errors.AsType[*base.ExitError](err); err == nil || isOutcome {
		return err
	}
	if w.Keeper != nil {
		defer func() {
			if err := w.Keeper.KeepRest(context.WithoutCancel(ctx)); err != nil {
				s.Screen.Say("cannot keep what the tasks left in $DROVER_OUT: %v", err)
			}
		}()
	}
	switch {
	case ctx.Err() != nil:
		return abort(ctx, conn, started.ID, "interrupted")
	case base.IsBrokenPipe(err):
		return abort(ctx, conn, started.ID, "")
	case conn.Throwaway && waitCtx.Err() != nil:
		return abort(ctx, conn, started.ID, fmt.Sprintf("--timeout %s has passed", conn.WaitLimit))
	case conn.Throwaway, errors.Is(err, client.ErrNotFound):
		return err
	default:
		return fmt.Errorf("%w\n  for its results: drover job output %s", w.ExplainTimeout(ctx, err), started.ID)
	}
}

// abort kills the job of a run that cannot go on, and says why unless why is empty.
func abort(ctx context.Context, c *base.Connection, id, why string) error {
	job, err := killAbandoned(ctx, c, id)
	if err == nil && !job.State.Finished() {
		if why != "" {
			c.Screen.Say("%s is stopping, and is %s; Ctrl-C stops waiting for that", id, present.StoppingFor(job))
		}
		job, err = follow.AwaitEnd(context.WithoutCancel(ctx), c, id)
	}
	if err != nil {
		return err
	}
	switch {
	case why == "":
		return &base.ExitError{Code: follow.ExitCodeOf(job)}
	case job.State == model.State_KILLED:
		return base.ExitWith(base.ExitKilled, "%s; %s was killed", why, id)
	default: // the output was cut short, so the exit code must not be 0
		return base.ExitWith(base.ExitInterrupted, "%s; %s had already %s", why, id, present.Lower(job.State))
	}
}

// Submit is `drover submit`.
type Submit struct {
	job     jobFlags
	cluster base.ConnectFlags
}

// Define implements [base.Command].
func (c *Submit) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit [flags] -- COMMAND [ARG...]",
		Short: "Start a job, print its id and return",
		Long:  "Start a job, print its id and return. Once the id is printed, the job is safe\nwith a majority of the jobtrackers.\n\n" + placeholderHelp,
		Example: `  job=$(drover submit --name thumbs --each-line photos.txt -- convert {} -resize 10% {}.png)
  drover job wait "$job"

  # A task for each row of a table, once that job has succeeded.
  drover submit --after "$job" --csv grid.csv --gpus 1 --output runs -- ./train --lr {lr} --seed {seed}

  # Safe to repeat: a second submit prints the id of the first.
  drover submit --idempotency-key "report-$(date +%F)" --file report.py -- python3 report.py`,
	}
	c.job.bind(cmd)
	c.cluster.Bind(cmd)
	return cmd
}

// Run implements [base.Command].
func (c *Submit) Run(ctx context.Context, s *base.Session, args []string) error {
	if c.job.dryRun {
		return c.job.printCommands(ctx, s, args)
	}
	build := func() (*jobspec.Job, error) { return c.job.build(ctx, s, args) }
	return buildAndRun(ctx, &c.cluster, s, false, build, func(conn *base.Connection, job *jobspec.Job) error {
		started, err := start(ctx, conn, job, c.job.outputURL, c.job.idempotencyKey)
		if err != nil {
			return err
		}
		return printID(s, started)
	})
}
