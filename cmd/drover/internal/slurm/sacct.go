package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/cmd/drover/internal/slurm/table"
)

const sacctOptions = `j/jobs= u/user|uid= a/allusers name= s/state= r/partition= N/nodelist= A/account|accounts= q/qos= S/starttime= E/endtime=
	X/allocations n/noheader o/format|fields= b/brief l/long e/helpformat p/parsable P/parsable2 delimiter= units= noconvert array
	M/clusters= L/allclusters local v/verbose`

const (
	sacctFormat      = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
	sacctBriefFormat = "JobID,State,ExitCode"
	sacctLongFormat  = "JobID,JobIDRaw,JobName,Partition,MaxRSS,TotalCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES"
)

func (in *invocation) sacct(ctx context.Context, s syntax.Settings, operands []string) error {
	unit := strings.ToUpper(s.Get("units"))
	if len(unit) > 1 || !strings.Contains(memoryUnits, unit) {
		return fmt.Errorf("--units=%.20s is not a unit: give K, M, G or T", unit)
	}
	fields := sacctFields(unit)
	if s.Has("helpformat") {
		in.printf("%s\n", strings.Join(table.Names(fields), "\n"))
		return nil
	}
	columns, err := table.ParseAccounting(fields, sacctColumns(s))
	if err := cmp.Or(noOperands(operands), err); err != nil {
		return err
	}
	q, err := jobFilters(s, "state")
	if err != nil {
		return err
	}
	var until time.Time
	if q.EndedSince, until, err = sacctWindow(s, time.Now()); err != nil {
		return err
	}
	q.Ungrouped, q.Accounting = s.Has("array"), true
	var during []queue.State // with a window, --state picks the jobs that had the state at any time in it
	if s.Has("starttime") || s.Has("endtime") {
		during, q.States = q.States, nil
	}

	c, err := in.connect(ctx)
	if err != nil {
		return err
	}
	if s.Has("allusers") {
		q.Users = nil
	} else if len(q.Users)+len(q.IDs) == 0 {
		q.Users = []string{c.Caller}
	}
	jobs, err := c.Rows(ctx, q)
	if err != nil {
		return err
	}
	var rows []queue.Row
	for _, row := range jobs {
		if end := row.End(); !until.IsZero() && row.Submitted().Truncate(time.Second).After(until) || !end.IsZero() && end.Before(q.EndedSince) {
			continue
		} else if len(during) > 0 && !slices.ContainsFunc(during, func(state queue.State) bool { return row.Had(state, q.EndedSince, until) }) {
			continue
		}
		rows = append(rows, row)
		asksForScript := func(id syntax.ID) bool { return id.Job == row.Number && (id.Step == "" || id.Step == "batch") }
		if row.IsStep = true; !s.Has("allocations") && row.Output != "" && row.Node != "" && (len(q.IDs) == 0 || slices.ContainsFunc(q.IDs, asksForScript)) {
			rows = append(rows, row)
		}
	}
	if s.Has("parsable") || s.Has("parsable2") {
		table.PrintDelimited(in.out, columns, rows, !s.Has("noheader"), cmp.Or(s.Get("delimiter"), "|"), !s.Has("parsable2"))
	} else {
		table.PrintAccounting(in.out, columns, rows, !s.Has("noheader"))
	}
	return nil
}

func sacctColumns(s syntax.Settings) string {
	names := s.List("format")
	if s.Has("brief") {
		names = slices.Insert(names, 0, sacctBriefFormat)
	} else if s.Has("long") {
		names = slices.Insert(names, 0, sacctLongFormat)
	}
	return cmp.Or(strings.Join(names, ","), os.Getenv("SACCT_FORMAT"), sacctFormat)
}

// sacctWindow returns the times between which a job must have been in the queue. Either is zero for no bound.
func sacctWindow(s syntax.Settings, now time.Time) (since, until time.Time, err error) {
	start := s.Get("starttime")
	if start == "" && len(s.List("jobs")) == 0 {
		start = "today"
	}
	if start != "" {
		if since, err = syntax.ParseMoment(start, now); err != nil {
			return since, until, fmt.Errorf("--starttime: %w", err)
		}
	}
	// "now" is no bound, or a job could be missed because the leader's clock is ahead of ours.
	if end := s.Get("endtime"); end != "" && !strings.EqualFold(end, "now") {
		if until, err = syntax.ParseMoment(end, now); err != nil {
			return since, until, fmt.Errorf("--endtime: %w", err)
		} else if until.Before(since) {
			return since, until, fmt.Errorf("--endtime is before the start, %s: give an earlier --starttime", syntax.Moment(since, ""))
		}
	}
	return since, until, nil
}

const memoryUnits = "KMGT"

// inUnit writes a size in one of memoryUnits.
func inUnit(bytes uint64, unit string) string {
	size := float64(bytes) / float64(uint64(1)<<(10+10*strings.Index(memoryUnits, unit)))
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 2, 64), ".00") + unit
}

func sacctFields(unit string) []table.Field[queue.Row] {
	type row = queue.Row
	field := func(name string, width int, value func(row) string) table.Field[row] {
		return table.Field[row]{Name: name, Width: width, Value: value}
	}
	// ofJob is for a field that is empty in a step's row.
	ofJob := func(name string, width int, value func(row) string) table.Field[row] {
		return field(name, width, func(r row) string {
			if r.IsStep {
				return ""
			}
			return value(r)
		})
	}
	cpus := func(r row) string { return strconv.Itoa(r.Need().Slots) }
	cpuTime := func(r row) time.Duration { return r.Elapsed().Truncate(time.Second) * time.Duration(r.Need().Slots) }
	submitted := func(r row) string { return syntax.Moment(r.Submitted(), "Unknown") }
	return []table.Field[row]{
		field("Account", 10, func(r row) string { return r.Account }),
		field("AllocCPUS", 10, cpus),
		field("AllocNodes", 10, constant[row]("1")),
		field("AllocTRES", 10, func(r row) string {
			if r.Node == "" {
				return ""
			}
			return tres(r)
		}),
		field("Cluster", 10, constant[row](syntax.Cluster)),
		ofJob("Comment", 14, row.Comment),
		ofJob("Constraints", 19, func(r row) string { return r.Features }),
		field("CPUTime", 10, func(r row) string { return syntax.Clock(cpuTime(r)) }),
		field("CPUTimeRAW", 10, func(r row) string { return fmt.Sprint(int64(cpuTime(r).Seconds())) }),
		field("Elapsed", 10, func(r row) string { return syntax.Clock(r.Elapsed()) }),
		field("ElapsedRaw", 10, func(r row) string { return fmt.Sprint(int64(r.Elapsed().Seconds())) }),
		field("End", 19, func(r row) string { return syntax.Moment(r.End(), "Unknown") }),
		field("ExitCode", 8, row.ExitCode),
		field("JobID", -12, row.ID),
		field("JobIDRaw", -12, row.ID), // Snakemake looks for an element as 7_3, or else as 7, which no element is here
		field("JobName", 10, func(r row) string {
			if r.IsStep {
				return "batch"
			}
			return r.Name
		}),
		field("MaxRSS", 10, func(r row) string {
			if peak := r.Result().GetPeakMemoryBytes(); peak > 0 && (r.IsStep || r.Output == "") {
				return inUnit(peak&^1023, cmp.Or(unit, "K"))
			}
			return ""
		}),
		field("NCPUS", 10, cpus),
		field("NNodes", 8, constant[row]("1")),
		field("NodeList", 15, func(r row) string { return cmp.Or(r.Node, "None assigned") }),
		field("NTasks", 8, func(r row) string {
			if r.IsStep {
				return "1"
			}
			return ""
		}),
		ofJob("Partition", 10, row.Partition),
		ofJob("QOS", 10, func(r row) string { return cmp.Or(r.QOS, "normal") }),
		ofJob("Reason", 22, row.Reason),
		field("ReqCPUS", 8, cpus),
		ofJob("ReqMem", 10, func(r row) string {
			if unit != "" {
				return inUnit(r.Spec.GetControls().GetMemoryBytes(), unit)
			}
			return r.Memory()
		}),
		field("ReqNodes", 8, constant[row]("1")),
		ofJob("ReqTRES", 10, tres),
		field("Start", 19, func(r row) string { return syntax.Moment(r.Start(), "Unknown") }),
		field("State", 10, func(r row) string { return r.State.String() }),
		field("Submit", 19, submitted),
		ofJob("Timelimit", 10, func(r row) string { return r.LimitText(syntax.Clock) }),
		ofJob("TimelimitRaw", 12, func(r row) string {
			return r.LimitText(func(limit time.Duration) string { return fmt.Sprint(int64(limit.Minutes())) })
		}),
		field("TotalCPU", 10, func(r row) string {
			used := time.Duration(r.Result().GetCpuUs()) * time.Microsecond
			if used >= time.Hour || used < time.Millisecond {
				return syntax.Clock(used)
			}
			return fmt.Sprintf("%s.%03d", strings.TrimPrefix(syntax.Clock(used), "00:"), used.Milliseconds()%1000)
		}),
		ofJob("User", 9, func(r row) string { return r.Owner }),
		ofJob("WorkDir", 20, func(r row) string { return r.Dir }),
	}
}
