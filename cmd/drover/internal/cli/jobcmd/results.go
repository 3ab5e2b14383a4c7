package jobcmd

import (
	"bytes"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const (
	// To find the last line of a stdout that stayed on its tracker, we read its last shortTail
	// bytes. If the line is longer, we read maxLastLine bytes, which is about what a
	// spreadsheet's cell holds.
	shortTail   = 1 << 10
	maxLastLine = 32_000
	// rowBatch is how many rows are collected before their last lines are read in parallel.
	rowBatch = 500
)

type jobResults struct {
	base.JSONFlag
	format flagvalue.Choice
}

func (j *jobResults) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "results JOB",
		Short: "Print a row for each task: its input, and how it went",
		Long: `Print a row for each task, without waiting for the job: its number, its --csv columns or
its item, its state, exit code, seconds and peak memory, the last line of its stdout, and its
CPU time. A job with --after-each has one more column, which says why a task was skipped.
A terminal gets a table, and a file or a pipe gets CSV.

In CSV, a cell that a spreadsheet would take for a formula gets a ' in front. JSON has
the exact values. If one of your columns has the same name as one of Drover's, it is
renamed: state becomes input_state.

Exits with 0 whatever the job's state, or with 2 if some output cannot be reached.`,
		Example: "  drover job results 7 --format csv > results.csv\n  drover job results 7 --json | jq 'map(.peak_memory_bytes) | max'",
		Args: cobra.MatchAll(base.CheckOperands, func(*cobra.Command, []string) error {
			if j.JSON && j.format.Value != "" && j.format.Value != "json" {
				return errors.New("--json and --format both say how to print; give only one")
			}
			return nil
		}),
	}
	j.format = flagvalue.Choice{Among: "csv|json|table"}
	cmd.Flags().Var(&j.format, "format", "how to print the rows")
	return j.WithJSON(cmd)
}

func (j *jobResults) Run(ctx context.Context, c *base.Connection, args []string) error {
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	spec, err := c.Spec(ctx, job.Id)
	if err != nil {
		return err
	}
	p := &rowPrinter{Connection: c, job: job.Id, out: j.newRowWriter(c, spec), lost: follow.Losses{Screen: c.Screen}}
	for task, err := range c.TasksWithOutput(ctx, job.Id) {
		if err == nil && spec == nil { // without its columns, the rows would be wrong
			err = errors.New(noRecord)
		}
		if err == nil {
			err = p.add(ctx, task)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(p.flush(ctx), p.out.end(), c.Screen.Flush()); err != nil {
		return err
	}
	if !job.State.Finished() {
		c.Screen.Say("%s had not ended; `drover job wait %s` waits for it", job.Id, job.Id)
	}
	if p.lost.Tasks > 0 {
		return errors.New(follow.DescribeLosses(job, p.lost.Tasks))
	}
	return nil
}

// A resultRow is a task, and how it went.
type resultRow struct {
	task *api.Task
	// result is nil unless the task succeeded or failed, by an attempt that is on record.
	result *model.Result
	// line is the last line of its stdout. If cut is set, it is only the end of that line.
	line []byte
	cut  bool
	// err is why the line could not be read.
	err error
}

type rowPrinter struct {
	*base.Connection
	job   string
	out   rowWriter
	batch []*resultRow
	lost  follow.Losses
}

func (p *rowPrinter) add(ctx context.Context, task *api.Task) error {
	row := &resultRow{task: task, err: follow.CheckOnRecord(task)}
	if task.State == model.State_SUCCEEDED || task.State == model.State_FAILED {
		row.result = task.Last().GetResult()
	}
	if p.batch = append(p.batch, row); len(p.batch) < rowBatch {
		return nil
	}
	return p.flush(ctx)
}

func (p *rowPrinter) flush(ctx context.Context) error {
	var reads errgroup.Group
	reads.SetLimit(follow.PrefetchTasks)
	for _, row := range p.batch {
		switch {
		case row.result == nil || !row.task.Last().GetResult().RanToEnd():
		case uint64(len(row.result.Stdout)) == row.result.StdoutSize:
			row.line, _ = lastLine(row.result.Stdout)
		default:
			reads.Go(func() error {
				if row.err = p.readLastLine(ctx, row); errors.Is(row.err, client.ErrOutputLost) {
					return nil
				}
				return row.err
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for _, row := range p.batch {
		if err := errors.Join(p.out.add(row), p.lost.Record(row.err)); err != nil {
			return err
		}
	}
	p.batch = p.batch[:0]
	return p.Screen.Err()
}

func (p *rowPrinter) readLastLine(ctx context.Context, row *resultRow) error {
	output, size := follow.OutputOf(p.job, row.task.Number, row.task.Last(), model.Stream_STDOUT), row.result.StdoutSize
	for _, tail := range []uint64{shortTail, maxLastLine} {
		var end bytes.Buffer
		output.From = size - min(size, tail)
		if err := p.ReadOutput(ctx, &end, output); err != nil {
			return err
		}
		line, hasStart := lastLine(end.Bytes())
		if row.line, row.cut = line, !hasStart && output.From > 0; !row.cut {
			break
		}
	}
	return nil
}

// lastLine returns the last line that is not empty, and whether another comes before it.
func lastLine(text []byte) (line []byte, follows bool) {
	text = bytes.TrimRight(text, "\r\n")
	start := bytes.LastIndexByte(text, '\n') + 1
	return text[start:], start > 0
}
