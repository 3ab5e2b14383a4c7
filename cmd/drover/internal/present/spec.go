package present

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/storage"
)

// The functions in this file all accept a nil spec, which is that of a job that has left no
// record.

// Spec describes what a job runs, and where and within which limits it may run.
func Spec(job *api.Job, spec *model.JobSpec) []Fact {
	mapper, combiner, reducer := steps(spec.GetMapReduce())
	return slices.Concat([]Fact{
		{"command", commandLine(spec)},
		{"mapper", mapper},
		{"combiner", combiner},
		{"reducer", reducer},
		{"output", OutputFolder(spec)},
		{"columns", commaList(spec.GetColumns())},
		{"priority", Priority(job, spec)},
		{"limits", limits(spec)},
		{"each task", needs(spec)},
		{"warning", warning(spec.GetControls())},
		{"kill grace", killGrace(spec.GetControls())},
		{"preemptible", When(spec.GetPreemptible(), "yes")},
		{"set by an admin", imposed(job.GetImposed())},
	}, placement(spec), []Fact{
		{"near", Near(spec)},
		{"secrets", strings.Join(SecretNames(spec), ", ")},
		{"directory", string(spec.GetCwd())},
	})
}

// Priority gives a job's priority. For a job that has ended only the spec has it, so without
// one this gives "".
func Priority(job *api.Job, spec *model.JobSpec) string {
	if spec != nil {
		return spec.Controls.GetPriority().String()
	}
	return When(!job.State.Finished(), job.Priority.String())
}

// TimeLimit is how long an attempt may run, or 0 for no limit.
func TimeLimit(c *model.Controls) time.Duration {
	return time.Duration(c.GetTimeLimitMs()) * time.Millisecond
}

// limits gives, for example, "at most 4 running, stops at 10 failed tasks".
func limits(spec *model.JobSpec) string {
	c := spec.GetControls()
	return Join(", ",
		When(c.GetMaxRunning() > 0, fmt.Sprintf("at most %d running", c.GetMaxRunning())),
		When(c.GetMaxFails() > 0, "stops at "+Plural(c.GetMaxFails(), "failed task")),
		When(spec.GetRetries() > 0, Plural(spec.GetRetries(), "retry")+" of each task"),
		When(spec.GetSpeculate(), "a second attempt at stragglers"))
}

// needs gives, for example, "2 CPUs, 4.0GiB of memory, at most 10m".
func needs(spec *model.JobSpec) string {
	c := spec.GetControls()
	count := func(n uint32, unit string) string { return When(n > 0, fmt.Sprint(n, " ", unit, When(n > 1, "s"))) }
	return Join(", ",
		When(spec.GetExclusive(), "a whole tracker"),
		count(c.GetCpus(), "CPU"),
		count(c.GetGpus(), "GPU"),
		When(c.GetMemoryBytes() > 0, Memory(c.GetMemoryBytes())+" of memory"),
		When(TimeLimit(c) > 0, "at most "+model.FormatDuration(TimeLimit(c))))
}

// warning gives, for example, "SIGUSR1, 5m before the time limit".
func warning(c *model.Controls) string {
	before := model.FormatDuration(time.Duration(c.GetWarnBeforeMs()) * time.Millisecond)
	return When(c.GetWarnSignal() != "", fmt.Sprintf("SIG%s, %s before the time limit", c.GetWarnSignal(), before))
}

// KillGrace is how long an attempt has from SIGTERM to SIGKILL.
func KillGrace(c *model.Controls) time.Duration {
	return time.Duration(c.Timing().KillGraceMs) * time.Millisecond
}

func killGrace(c *model.Controls) string {
	return When(c != nil && c.KillGraceMs != nil, model.FormatDuration(KillGrace(c)))
}

// imposed gives, for example, "--hold, --max-running 2".
func imposed(c *model.Controls) string {
	return Join(", ",
		When(c.GetHeld(), "--hold"),
		When(c.GetMaxRunning() > 0, fmt.Sprint("--max-running ", c.GetMaxRunning())),
		When(TimeLimit(c) > 0, "--time-limit "+model.FormatDuration(TimeLimit(c))))
}

// Near gives the value of --near, with its placeholders.
func Near(spec *model.JobSpec) string {
	return strings.Join(Each(spec.GetNear(), func(piece *model.Piece) string {
		switch p := piece.Kind.(type) {
		case *model.Piece_Item:
			return "{}"
		case *model.Piece_Number:
			return "{#}"
		case *model.Piece_Column:
			return fmt.Sprintf("{%s}", spec.Columns[p.Column])
		default:
			return string(piece.GetText())
		}
	}), "")
}

// Dependencies returns the jobs of --after, of --after-any, of --after-fail and of --after-each. None of the lists is nil.
func Dependencies(spec *model.JobSpec) (after, afterAny, afterFail, afterEach []string) {
	after, afterAny, afterFail, afterEach = []string{}, []string{}, []string{}, []string{}
	for _, d := range spec.GetAfter() {
		switch id := model.JobID(d.Job).String(); {
		case d.Each:
			afterEach = append(afterEach, id)
		case d.Failure:
			afterFail = append(afterFail, id)
		case d.Any:
			afterAny = append(afterAny, id)
		default:
			after = append(after, id)
		}
	}
	return after, afterAny, afterFail, afterEach
}

// Conditions describes the jobs that a job waits for and the labels by which it is placed, as far as it has any.
func Conditions(spec *model.JobSpec) []Fact {
	return slices.DeleteFunc(append(Each(Links(spec, nil), LinkList.Fact), placement(spec)...), func(f Fact) bool { return f[1] == "" })
}

func placement(spec *model.JobSpec) []Fact {
	return []Fact{
		{"singleton", When(spec.GetSingleton(), "yes")},
		{"requires", strings.Join(spec.GetRequire(), ", ")},
		{"avoids", strings.Join(spec.GetAvoid(), ", ")},
	}
}

// RetryOf gives the id of the job that this one retries.
func RetryOf(spec *model.JobSpec) string {
	return When(spec.GetRetry() != nil, model.JobID(spec.GetRetry().GetOf()).String())
}

// commandLine gives a job's command as it might have been typed.
func commandLine(spec *model.JobSpec) string {
	if spec.GetShell() {
		return "--shell " + quoteCommand(spec.Command)
	}
	return quoteCommand(spec.GetCommand())
}

func quoteCommand(command [][]byte) string {
	return Shorten(strings.Join(Each(command, func(arg []byte) string {
		if string(arg) == "{}" {
			return "{}"
		}
		return ShellWord(string(arg))
	}), " "), 1000)
}

// steps gives the commands of a MapReduce job, with "" for a step that it lacks.
func steps(mr *model.MapReduce) (mapper, combiner, reducer string) {
	if mr == nil {
		return "", "", ""
	}
	const identity = "(identity)"
	switch {
	case mr.Aggregate:
		reducer = "aggregate"
	case mr.Reduces > 0:
		reducer = cmp.Or(quoteCommand(mr.Reducer), identity)
	}
	return cmp.Or(quoteCommand(mr.Mapper), identity), quoteCommand(mr.Combiner), reducer
}

// OutputFolder gives the folder in which a job publishes its output.
func OutputFolder(spec *model.JobSpec) string {
	if spec.GetOutput() == nil {
		return ""
	}
	return storage.Display(spec.Output.Url)
}

// SecretNames returns the names of a job's secrets.
func SecretNames(spec *model.JobSpec) []string {
	return Each(spec.GetSecrets(), func(pair []byte) string {
		name, _, _ := strings.Cut(string(pair), "=")
		return name
	})
}

// SpecDetails describes what Spec leaves out, for a page that has room for it. Variables
// appear by name only, since the cluster does not give out their values.
func SpecDetails(spec *model.JobSpec) []Fact {
	var shipped uint64
	for _, chunk := range spec.GetFiles() {
		shipped += uint64(chunk.Size)
	}
	return []Fact{
		{"directory", When(len(spec.GetCwd()) == 0, "a scratch directory")},
		{"array", strings.Join(Each(spec.GetRanges(), arrayRange), ", ")},
		{"files", commaList(Each(spec.GetAttachments(), (*model.Attachment).GetName))},
		{"shipped", When(shipped > 0, Size(shipped))},
		{"variables", commaList(slices.Concat(spec.GetEnv(), spec.GetEnvTemplates()))},
		{"settings", commaList(spec.GetMapReduce().GetSettings())},
		{"if lost", Lower(spec.GetOnLost())},
		{"speculates reduces", When(spec.GetMapReduce().GetSpeculateReduces(), "yes")},
	}
}

func commaList(values [][]byte) string { return string(bytes.Join(values, []byte(", "))) }

// arrayRange gives a range as --array takes it.
func arrayRange(r *model.Range) string {
	if r.First == r.Last {
		return fmt.Sprint(r.First)
	}
	return fmt.Sprintf("%d-%d%s", r.First, r.Last, When(r.Step != 1, fmt.Sprint(":", r.Step)))
}
