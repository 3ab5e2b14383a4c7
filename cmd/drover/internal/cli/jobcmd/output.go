package jobcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type jobOutput struct {
	base.JSONFlag
	to flagvalue.NonEmpty
}

func (j *jobOutput) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "output JOB",
		Short: "Print each task's stdout, in task order",
		Long: `Print the stdout of each task that succeeded or failed, whole and in task order.
For a job that has not ended, wait and print the rest as it comes. Ctrl-C leaves
the job running. For a MapReduce job, wait and say which folder has its results.

--to also saves the results of the tasks that succeeded, in the layout of --output: the
stdout of task 7 as part-00007, and its $DROVER_OUT as 00007/. The file _SUCCESS is
written last, if the job succeeded and nothing is missing. For a job that has --output,
--to saves only stdout, since the files are already in that folder.

Exits as "job wait" does, or with 2 if some output cannot be reached.`,
		Example: "  drover job output 7 > results.txt\n  drover job output 7 --to results > /dev/null",
	}
	cmd.Flags().Var(&j.to, "to", "also save each task's stdout and files in `DIR`, which must be new or empty")
	return j.WithJSON(cmd)
}

func (j *jobOutput) Run(ctx context.Context, c *base.Connection, args []string) error {
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	p := &follow.Printer{Watch: follow.NewWatch(c, job.Id)}
	if j.JSON {
		p.AsJSON = &screen.JSONArray{To: c.Screen}
	}
	waitCtx, cancel := c.WaitContext(ctx)
	defer cancel()
	switch {
	case j.to != "":
		err = j.save(waitCtx, p, job)
	case job.Maps == nil:
		err = p.PrintAll(waitCtx)
	default:
		if err = p.SayOutputFolder(waitCtx); err == nil && j.JSON {
			err = p.AsJSON.End()
		}
	}
	return p.ExplainTimeout(ctx, err)
}

func (j *jobOutput) save(ctx context.Context, p *follow.Printer, job *api.Job) error {
	spec, err := p.Spec(ctx, job.Id)
	if err != nil {
		return err
	}
	published := present.OutputFolder(spec)
	if job.Maps != nil {
		return errors.New(present.Join("; ", job.Id+" is a MapReduce job, which leaves nothing on the trackers to fetch", copyHint(spec, string(j.to))))
	}
	if p.SaveIn, err = follow.NewResultDir(string(j.to)); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	defer p.SaveIn.Close()
	if published != "" {
		p.Screen.Say("%s publishes its files in %s, so only its stdout is saved\n  %s", job.Id, published, copyHint(spec, "DIR"))
	}

	switch err := p.PrintAll(ctx); {
	case base.IsBrokenPipe(err): // which is otherwise no error
		return fmt.Errorf("stdout was closed, so %s is incomplete; send stdout to /dev/null instead", j.to)
	case err != nil || published != "":
		return err
	}
	return p.SaveIn.MarkComplete()
}

func copyHint(spec *model.JobSpec, to string) string {
	folder := present.OutputFolder(spec)
	return present.When(folder != "", fmt.Sprintf("to copy its folder: drover hadoop fs -get %s %s", present.ShellWord(folder), present.ShellWord(to)))
}
