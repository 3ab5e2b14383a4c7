package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/cmd/drover/internal/slurm/table"
)

const squeueOptions = `j/jobs=? u/user|users= me n/name= t/states= p/partition|partitions= w/nodelist|nodes= A/account|accounts= q/qos=
	h/noheader l/long o/format= O/Format= S/sort= r/array a/all M/clusters= only-job-state noconvert local hide v/verbose`

const (
	squeueFormat     = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
	squeueLongFormat = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
)

// errUnknownJob has the words that clients look for.
var errUnknownJob = errors.New("Invalid job id specified")

func (in *invocation) squeue(ctx context.Context, s syntax.Settings, operands []string) error {
	if s.Has("jobs") && s.Get("jobs") == "" && len(operands) > 0 {
		s, operands = append(s, syntax.Setting{Name: "jobs", Value: operands[0]}), operands[1:]
	}
	s = append(fromVariables("SQUEUE_", s, map[string]string{"USERS": "user", "STATES": "states", "PARTITION": "partition", "NAMES": "name", "SORT": "sort"}), s...)
	q, err := jobFilters(s, "states")
	if err := cmp.Or(noOperands(operands), err); err != nil {
		return err
	}
	columns, err := squeueColumns(s)
	if err != nil {
		return err
	}
	order, err := squeueOrder(cmp.Or(s.Get("sort"), "P,t,-p"))
	if err != nil {
		return err
	}
	// A job that is asked for by its id is listed for as long as it is known.
	q.Unfinished, q.Ungrouped = !slices.ContainsFunc(q.States, queue.State.Ended), s.Has("array")
	if len(q.IDs) == 0 {
		q.EndedSince = time.Now().Add(-minJobAge)
	}

	c, err := in.connect(ctx)
	if err != nil {
		return err
	}
	rows, err := c.Rows(ctx, q)
	if err != nil {
		return err
	} else if len(rows) == 0 && len(q.IDs) == 1 {
		if _, err := c.Job(ctx, q.IDs[0].Name()); err != nil {
			return explainUnknown(q.IDs[0], err)
		}
	}
	slices.SortStableFunc(rows, order)
	if s.Has("long") && !s.Has("noheader") {
		in.printf("%s\n", time.Now().Format(time.ANSIC))
	}
	table.Print(in.out, columns, rows, !s.Has("noheader"))
	return nil
}

// fromVariables returns the options that the caller's variables give, where given has none.
func fromVariables(prefix string, given syntax.Settings, options map[string]string) (s syntax.Settings) {
	for suffix, option := range options {
		if value := os.Getenv(prefix + suffix); value != "" && !given.Has(option) {
			s = append(s, syntax.Setting{Name: option, Value: value})
		}
	}
	return s
}

// jobFilters reads the options by which squeue, sacct and scancel pick jobs. They call one of them by different names.
func jobFilters(s syntax.Settings, stateOption string) (q queue.Query, _ error) {
	q = queue.Query{Users: s.List("user"), Names: s.List("name"), Partitions: s.List("partition"), Accounts: s.List("account"), QOS: s.List("qos")}
	if s.Has("me") {
		q.Users = append(q.Users, batch.UserName())
	}
	for _, option := range []string{"user", "name", "partition", "account", "qos", "nodelist", stateOption} {
		if s.Has(option) && len(s.List(option)) == 0 { // as from a variable that is unset
			return q, fmt.Errorf("--%s is empty: give it a value, or leave it out", option)
		}
	}
	var errs [3]error
	q.IDs, errs[0] = syntax.ParseIDs(s.List("jobs")...)
	q.States, errs[1] = queue.ParseStates(s.List(stateOption))
	q.Nodes, errs[2] = syntax.ExpandHosts(s.Get("nodelist"))
	return q, cmp.Or(errs[:]...)
}

func squeueColumns(s syntax.Settings) ([]table.Column[queue.Row], error) {
	if !s.Has("format") && !s.Has("Format") && !s.Has("long") {
		s = fromVariables("SQUEUE_", s, map[string]string{"FORMAT": "format", "FORMAT2": "Format"})
	}
	switch {
	case s.Has("format"):
		return table.ParseLetters(squeueFields(), s.Get("format"))
	case s.Has("Format"):
		return table.ParseNames(squeueFields(), s.Get("Format"))
	case s.Has("long"):
		return table.ParseLetters(squeueFields(), squeueLongFormat)
	default:
		return table.ParseLetters(squeueFields(), squeueFormat)
	}
}

// squeueOrder reads a list of format letters, each of which may follow a + or a -.
func squeueOrder(list string) (func(a, b queue.Row) int, error) {
	var keys []func(a, b queue.Row) int
	fields := squeueFields()
	for _, item := range syntax.SplitList(list) {
		letter := strings.TrimLeft(item, "+-")
		at := slices.IndexFunc(fields, func(f table.Field[queue.Row]) bool { return string(f.Letter) == letter })
		if at < 0 {
			return nil, fmt.Errorf("Invalid sort specification: %.40s (give letters of --format, as in P,-t)", item)
		}
		value := fields[at].Value
		compare := func(a, b queue.Row) int { return cmp.Compare(value(a), value(b)) }
		switch letter {
		case "t", "T":
			compare = func(a, b queue.Row) int { return cmp.Compare(a.State, b.State) }
		case "p", "Q":
			compare = func(a, b queue.Row) int { return cmp.Compare(priority(a), priority(b)) }
		case "i", "A", "F":
			compare = func(a, b queue.Row) int { return cmp.Compare(a.Number, b.Number) }
		case "m":
			compare = func(a, b queue.Row) int { return cmp.Compare(a.Need().Memory, b.Need().Memory) }
		case "C", "c", "K", "M", "l", "L": // of two numbers or times, the longer text is the greater
			compare = func(a, b queue.Row) int {
				return cmp.Or(cmp.Compare(len(value(a)), len(value(b))), cmp.Compare(value(a), value(b)))
			}
		}
		if key := compare; item[0] == '-' {
			compare = func(a, b queue.Row) int { return key(b, a) }
		}
		keys = append(keys, compare)
	}
	return func(a, b queue.Row) int {
		for _, key := range keys {
			if order := key(a, b); order != 0 {
				return order
			}
		}
		return 0
	}, nil
}

// priority is from 1 to 5 for Drover's priorities, and 0 for a job that is held.
func priority(r queue.Row) int {
	if r.Held && r.State == queue.Pending {
		return 0
	}
	return int(r.Spec.GetControls().GetPriority()) + 3
}

// expectedEnd is when a row has ended, or will reach its limit. It is zero if that is not known.
func expectedEnd(r queue.Row) time.Time {
	if r.State.Ended() || r.Limit() == 0 || r.Start().IsZero() {
		return r.End()
	}
	return r.Start().Add(r.Limit())
}

func squeueFields() []table.Field[queue.Row] {
	type row = queue.Row
	field := func(letter byte, name, title string, value func(row) string) table.Field[row] {
		return table.Field[row]{Letter: letter, Name: name, Title: title, Value: value}
	}
	gres := func(r row) string {
		if r.Need().GPUs == 0 {
			return "N/A"
		}
		return fmt.Sprint("gres:gpu:", r.Need().GPUs)
	}
	return []table.Field[row]{
		field('i', "JobArrayID", "JOBID", row.ID),
		field('A', "JobID", "JOBID", row.RawID),
		field('F', "ArrayJobID", "ARRAY_JOB_ID", func(r row) string { return strconv.FormatUint(r.Number, 10) }),
		field('K', "ArrayTaskID", "ARRAY_TASK_ID", func(r row) string { return cmp.Or(r.ElementList(), "N/A") }),
		field('j', "Name", "NAME", func(r row) string { return r.Name }),
		field('u', "UserName", "USER", func(r row) string { return r.Owner }),
		field('a', "Account", "ACCOUNT", func(r row) string { return orNull(r.Account) }),
		field('q', "QOS", "QOS", func(r row) string { return cmp.Or(r.QOS, "normal") }),
		field('P', "Partition", "PARTITION", row.Partition),
		field('T', "State", "STATE", func(r row) string { return r.State.String() }),
		field('t', "StateCompact", "ST", func(r row) string { return r.State.Code() }),
		field('r', "Reason", "REASON", row.Reason),
		field('R', "ReasonList", "NODELIST(REASON)", func(r row) string {
			if r.Node == "" || r.State == queue.Failed || r.State == queue.Timeout || r.State == queue.OutOfMemory {
				return "(" + r.Reason() + ")"
			}
			return r.Node
		}),
		field('N', "NodeList", "NODELIST", func(r row) string { return r.Node }),
		field('B', "BatchHost", "EXEC_HOST", func(r row) string { return cmp.Or(r.Node, "n/a") }),
		field('n', "ReqNodes", "REQ_NODES", func(r row) string { return queue.Hosts(r.Spec.GetRequire()) }),
		field('x', "ExcNodes", "EXC_NODES", func(r row) string { return queue.Hosts(r.Spec.GetAvoid()) }),
		field('D', "NumNodes", "NODES", constant[row]("1")),
		field('C', "NumCPUs", "CPUS", func(r row) string { return strconv.Itoa(r.Need().Slots) }),
		field('c', "MinCPUs", "MIN_CPUS", func(r row) string { return cmp.Or(r.CPUsPerTask, "1") }),
		field(0, "NumTasks", "TASKS", func(r row) string { return cmp.Or(r.Tasks, "1") }),
		field(0, "cpus-per-task", "CPUS_PER_TASK", func(r row) string { return cmp.Or(r.CPUsPerTask, "1") }),
		field('m', "MinMemory", "MIN_MEMORY", func(r row) string {
			if mib, err := strconv.ParseUint(r.MemoryPerCPU, 10, 64); err == nil {
				return syntax.Memory(mib)
			}
			return r.Memory()
		}),
		field('b', "tres-per-node", "TRES_PER_NODE", gres),
		field(0, "tres-alloc", "TRES_ALLOC", tres),
		field('f', "Feature", "FEATURES", func(r row) string { return orNull(r.Features) }),
		field('E', "Dependency", "DEPENDENCY", func(r row) string { return orNull(r.Dependency()) }),
		field('Q', "PriorityLong", "PRIORITY", func(r row) string { return strconv.Itoa(priority(r)) }),
		field('p', "Priority", "PRIORITY", func(r row) string { return fmt.Sprintf("%.14f", float64(priority(r))/5) }),
		field('M', "TimeUsed", "TIME", func(r row) string { return syntax.ShortClock(r.Elapsed()) }),
		field('l', "TimeLimit", "TIME_LIMIT", func(r row) string { return r.LimitText(syntax.ShortClock) }),
		field('L', "TimeLeft", "TIME_LEFT", func(r row) string {
			return r.LimitText(func(limit time.Duration) string { return syntax.ShortClock(limit - r.Elapsed().Truncate(time.Second)) })
		}),
		field('V', "SubmitTime", "SUBMIT_TIME", func(r row) string { return syntax.Moment(r.Submitted(), "N/A") }),
		field('S', "StartTime", "START_TIME", func(r row) string { return syntax.Moment(r.Start(), "N/A") }),
		field('e', "EndTime", "END_TIME", func(r row) string { return syntax.Moment(expectedEnd(r), "N/A") }),
		field('k', "Comment", "COMMENT", func(r row) string { return orNull(r.Comment()) }),
		field('o', "Command", "COMMAND", func(r row) string { return orNull(r.Command) }),
		field('Z', "WorkDir", "WORK_DIR", func(r row) string { return r.Dir }),
		field(0, "StdOut", "STDOUT", func(r row) string { return r.Path(r.Output) }),
		field(0, "StdErr", "STDERR", func(r row) string { return r.Path(cmp.Or(r.Error, r.Output)) }),
		field(0, "RestartCnt", "RESTART_COUNT", func(r row) string { return fmt.Sprint(r.Restarts()) }),
		field(0, "Cluster", "CLUSTER", constant[row](syntax.Cluster)),
	}
}

// tres lists a row's resources, as in cpu=2,mem=4G,node=1.
func tres(r queue.Row) string {
	text := fmt.Sprint("cpu=", r.Need().Slots)
	if r.Need().Memory > 0 {
		text += ",mem=" + r.Memory()
	}
	if text += ",node=1"; r.Need().GPUs > 0 {
		text += fmt.Sprint(",gres/gpu=", r.Need().GPUs)
	}
	return text
}
