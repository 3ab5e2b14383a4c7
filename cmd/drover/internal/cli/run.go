package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
)

type runCommand struct {
	local   bool
	job     jobFlags
	cluster connectFlags
}

func (c *runCommand) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a job and print its output",
		Long: `Run a job, and print each task's stdout whole, in task order. A job of one task
streams its stdout and stderr as they come. Ctrl-C kills the job.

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
	c.cluster.bind(cmd)
	return cmd
}

func (c *runCommand) run(ctx context.Context, s *session, args []string) error {
	switch err := cmp.Or(c.cluster.checkLocal(c.local), c.job.scheduling.checkLocal(c.local)); {
	case err != nil:
		return err
	case c.local && c.job.hold:
		return errors.New("nobody can release a job on the cluster of --local, so it cannot go with --hold; start `drover dev` instead")
	case c.job.dryRun:
		return c.job.printCommands(ctx, s, args)
	}
	return c.cluster.launch(ctx, s, c.local,
		func() (*jobspec.Job, error) { return c.job.job(ctx, s, args) },
		func(conn *connection, job *jobspec.Job) error { return c.runOn(ctx, s, conn, job) })
}

func (c *runCommand) runOn(ctx context.Context, s *session, conn *connection, job *jobspec.Job) error {
	waitCtx, cancel := conn.waitContext(ctx)
	defer cancel()
	started, err := conn.start(ctx, job, c.job.outputURL, c.job.idempotencyKey)
	if err != nil {
		return err
	}
	defer started.Close(ctx)

	w := conn.watch(started.ID)
	err = s.interruptibly(waitCtx, func() error {
		// A job that existed need not look like the one in hand.
		if job.Spec.TaskCount() == 1 && !started.Existed {
			return w.stream(waitCtx, job.Spec.TaskNumber(0))
		}
		return w.printResults(waitCtx, nil)
	})
	s.screen.EndProgress()

	_, isOutcome := errors.AsType[*exitError](err)
	switch {
	case err == nil, isOutcome:
		return err
	case ctx.Err() != nil:
		return conn.abort(ctx, started.ID, "interrupted")
	case readerLeft(err):
		return conn.abort(ctx, started.ID, "")
	case conn.throwaway && waitCtx.Err() != nil:
		return conn.abort(ctx, started.ID, fmt.Sprintf("--timeout %s has passed", conn.waitLimit))
	case conn.throwaway, errors.Is(err, client.ErrNotFound):
		return err
	default:
		return fmt.Errorf("%w\n  for its results: drover job output %s", w.gaveUp(ctx, err), started.ID)
	}
}

// abort kills the job of a run that cannot go on, and says why unless why is empty.
func (c *connection) abort(ctx context.Context, id, why string) error {
	job, err := c.killAbandoned(ctx, id)
	if err == nil && !job.State.Finished() {
		if why != "" {
			c.screen.Say("%s is stopped, and is publishing the %s that had succeeded; Ctrl-C stops waiting for that", id, plural(int(job.Counts.GetSucceeded()), "task"))
		}
		job, err = c.awaitEnd(context.WithoutCancel(ctx), id)
	}
	if err != nil {
		return err
	}
	switch {
	case why == "":
		return &exitError{code: exitCodeOf(job)}
	case job.State == model.State_KILLED:
		return exitWith(exitKilled, "%s; %s was killed", why, id)
	default: // its output was cut short, so this must not pass for success
		return exitWith(exitInterrupted, "%s; %s had already %s", why, id, lower(job.State))
	}
}
