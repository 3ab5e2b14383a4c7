package runcmd

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
)

// Retry is `drover job retry`. It is not a base.RemoteCommand, because it must not be
// abandoned after it has claimed the output folder and before the cluster has answered.
type Retry struct {
	controls         flagvalue.Controls
	files            []string
	secrets          secretFlags
	idempotencyKey   flagvalue.NonEmpty
	wait, downstream bool
	cluster          base.ConnectFlags
}

// Define implements [base.Command].
func (j *Retry) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry JOB",
		Short: "Rerun a job's tasks that did not succeed",
		Long: `Create a new job from one that failed, was killed or has lost results, and print its id.
The new job runs only the tasks that have no result, and inherits the rest, so its results,
output, tasks and logs cover every task under its old number. If the old job had --output,
the new one fills in the same folder. A MapReduce job is rerun from the start.

The new job has the old one's settings, except for the flags given here. It is not held.
If the old job has retired (left the cluster's memory for the history), its secrets and
shipped files are gone, so give those again.

It follows the jobs that the old one had as --after and its like, or their
newest retries. If an --after one has failed or was killed, retry that first.

--downstream mends a pipeline. It also retries, in order, each job that was killed or had
tasks skipped because of JOB, and prints each new id on a line. The other flags change only
JOB's retry. A job whose retry is under way or has succeeded is not retried again, so after
an interruption, repeat the command. If a job has skipped tasks and still runs, this waits
for its end. It exits with 2 if some job could not be retried.`,
		Example: `  drover job retry 7 --memory 8GiB --wait
  drover job retry 7 --downstream

  # Fix the script, rerun what failed, and get the results of all tasks.
  job=$(drover job retry 7 --file sim.py --wait) && drover job results "$job" > results.csv`,
	}
	flags := cmd.Flags()
	flags.BoolVar(&j.wait, "wait", false, `then wait, and exit as "job wait" does`)
	flags.BoolVar(&j.downstream, "downstream", false, "also retry the jobs that were killed or had tasks skipped because of JOB")
	j.controls.Bind(flags)
	flags.StringArrayVar(&j.files, "file", nil, "ship the file or folder at `PATH`; these replace all of the job's (repeatable)")
	j.secrets.bind(flags)
	flags.Var(&j.idempotencyKey, "idempotency-key", idempotencyHelp)
	j.cluster.Bind(cmd)
	return cmd
}

// Run implements [base.Command].
func (j *Retry) Run(ctx context.Context, s *base.Session, args []string) error {
	c, err := j.cluster.Connect(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()
	old, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	spec, err := c.Spec(ctx, old.Id)
	if err != nil {
		return err
	}
	amendments := jobspec.New()
	if err := s.Interruptibly(ctx, func() error { return j.amend(ctx, amendments, spec) }); err != nil {
		return err
	}
	if j.downstream {
		return j.retryDownstream(ctx, s, c, old, spec, amendments)
	}
	started, err := launcher(c).Retry(ctx, old, spec, amendments, string(j.idempotencyKey))
	sayIfExisted(c, started)
	if err != nil {
		return err
	}
	sayLostSecrets(c, started, old, spec, amendments)
	if err := printID(s, started); err != nil || !j.wait {
		return err
	}
	defer started.Close(ctx)
	job, err := follow.AwaitEnd(ctx, c, started.ID)
	if err != nil {
		return err
	}
	return follow.AnnounceEnd(ctx, c, job)
}

func (j *Retry) amend(ctx context.Context, amendments *jobspec.Job, old *model.JobSpec) (err error) {
	// A variable that the job inherited may be missing from the environment that it inherits now.
	amendments.Spec.Controls, amendments.DropLostSecrets = j.controls.Change(), j.secrets.inherit
	if amendments.Spec.Secrets, err = j.secrets.read(slices.Concat(old.GetEnv(), old.GetEnvTemplates())); err != nil || len(j.files) == 0 {
		return err
	}
	return amendments.Ship(ctx, present.Each(j.files, func(path string) jobspec.File {
		return jobspec.File{Path: path, Executable: old.GetMapReduce() != nil}
	}))
}

// sayLostSecrets names the secrets that a retired job had, and that its retry was not given again.
func sayLostSecrets(c *base.Connection, retry launch.Job, old *api.Job, spec *model.JobSpec, amendments *jobspec.Job) {
	given := present.SecretNames(amendments.Spec)
	lost := slices.DeleteFunc(present.SecretNames(spec), func(name string) bool { return slices.Contains(given, name) })
	if old.Source != "memory" && len(lost) > 0 {
		c.Screen.Say("%s runs without the secrets that %s had and your environment lacks: %s", retry.ID, old.Id, strings.Join(lost, ", "))
	}
}
