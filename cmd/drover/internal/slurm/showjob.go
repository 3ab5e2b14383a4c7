package slurm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
)

// showJobs is `scontrol show job`.
func (in *invocation) showJobs(ctx context.Context, ids string, oneLine bool) (err error) {
	var c queue.Cluster
	var rows []queue.Row
	if ids != "" {
		_, rows, err = in.namedRows(ctx, []string{ids})
	} else if c, err = in.connect(ctx); err == nil {
		rows, err = c.Rows(ctx, queue.Query{EndedSince: time.Now().Add(-minJobAge)})
	}
	if err != nil {
		return err
	} else if len(rows) == 0 {
		in.printf("No jobs in the system\n")
	}
	separator, end := "\n   ", "\n\n"
	if oneLine {
		separator, end = " ", "\n"
	}
	for _, row := range rows {
		in.printf("%s%s", strings.Join(jobLines(row), separator), end)
	}
	return nil
}

func jobLines(r queue.Row) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, screen.Escape(fmt.Sprintf(format, args...))) }
	bit := func(set bool) int { return map[bool]int{true: 1}[set] }
	if r.Elements == nil {
		add("JobId=%s JobName=%s", r.RawID(), r.Name)
	} else {
		add("JobId=%s ArrayJobId=%d ArrayTaskId=%s JobName=%s", r.RawID(), r.Number, r.ElementList(), r.Name)
	}
	add("UserId=%s", r.Owner)
	add("Priority=%d Account=%s QOS=%s", priority(r), orNull(r.Account), cmp.Or(r.QOS, "normal"))
	add("JobState=%s Reason=%s Dependency=%s", r.State, r.Reason(), orNull(r.Dependency()))
	add("Requeue=%d Restarts=%d BatchFlag=%d ExitCode=%s", bit(r.Spec.GetOnLost() == model.JobSpec_RERUN), r.Restarts(), bit(r.Output != ""), r.ExitCode())
	add("RunTime=%s TimeLimit=%s", syntax.Clock(r.Elapsed()), r.LimitText(syntax.Clock))
	add("SubmitTime=%s", syntax.Moment(r.Submitted(), "Unknown"))
	add("StartTime=%s EndTime=%s", syntax.Moment(r.Start(), "Unknown"), syntax.Moment(expectedEnd(r), "Unknown"))
	add("Partition=%s", r.Partition())
	add("ReqNodeList=%s ExcNodeList=%s", orNull(queue.Hosts(r.Spec.GetRequire())), orNull(queue.Hosts(r.Spec.GetAvoid())))
	if add("NodeList=%s", orNull(r.Node)); r.Node != "" {
		add("BatchHost=%s", r.Node)
	}
	add("NumNodes=1 NumCPUs=%d NumTasks=%s CPUs/Task=%s", r.Need().Slots, cmp.Or(r.Tasks, "1"), cmp.Or(r.CPUsPerTask, "1"))
	add("TRES=%s", tres(r))
	add("MinMemoryNode=%s", r.Memory())
	add("Features=%s", orNull(r.Features))
	add("Command=%s", orNull(r.Command))
	if add("WorkDir=%s", r.Dir); r.Comment() != "" {
		add("Comment=%s", r.Comment())
	}
	if r.Output != "" {
		add("StdErr=%s", r.Path(cmp.Or(r.Error, r.Output)))
		add("StdIn=%s", r.Path(r.Input))
		add("StdOut=%s", r.Path(r.Output))
	}
	return lines
}
