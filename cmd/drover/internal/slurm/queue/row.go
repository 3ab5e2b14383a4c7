// Package queue shows Drover's jobs as Slurm would: as rows, each of which is a job, an element of an array, or the
// elements of an array that have never started. Any job with several tasks counts as an array.
package queue

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A Job is what the rows of one job share.
type Job struct {
	*api.Job
	batch.Description
	// Spec is nil for a retired job that has no record.
	Spec   *model.JobSpec
	Number uint64
	// Owner is its user's Unix name, if that is known.
	Owner string
	// IsBatch is set if sbatch or srun has made it.
	IsBatch bool
	awaits  []string
}

// A Row is a line of squeue or sacct.
type Row struct {
	*Job
	// Elements is nil unless the job is an array.
	Elements syntax.Indexes
	// grouped is set if the row stands for elements that have never started, even if that is only one.
	grouped bool
	State   State
	// Node is empty unless it runs or has run.
	Node string
	// IsStep marks sacct's row for the batch script.
	IsStep bool
	// attempt is its latest, and in a pending row the one that was requeued.
	attempt *model.Attempt
}

func (j *Job) row(state model.State, attempt *model.Attempt, host string) Row {
	r := Row{Job: j, attempt: attempt}
	switch result := attempt.GetResult(); {
	case state == model.State_PENDING:
		r.State = Pending
		return r
	case state == model.State_RUNNING && attempt.GetEnding() != nil:
		r.State = Completing
	case state == model.State_RUNNING:
		r.State = Running
	case state == model.State_SUCCEEDED:
		r.State = Completed
	case state == model.State_KILLED:
		r.State = Cancelled
	case result.GetExceeded() == model.Result_TIME:
		r.State = Timeout
	case result.GetExceeded() == model.Result_MEMORY:
		r.State = OutOfMemory
	case result.GetOutcome() == model.Result_LOST, result.GetOutcome() == model.Result_STOPPED, result.GetLaunchExpired():
		r.State = NodeFail
	default:
		r.State = Failed
	}
	r.Node = cmp.Or(host, attempt.GetTracker())
	return r
}

// accounted returns the row as sacct has it, which knows no state Completing.
func (r Row) accounted() Row {
	if ending := r.attempt.GetEnding(); r.State == Completing && ending.Outcome == model.Result_KILLED && !ending.TaskSpared {
		r.State = Cancelled
	} else if r.State == Completing {
		r.State = Running
	}
	return r
}

// ID is 7, 7_3 or 7_[4-9%2].
func (r Row) ID() string {
	id := strconv.FormatUint(r.Number, 10)
	if r.grouped {
		id += "_[" + r.ElementList() + "]"
	} else if r.Elements != nil {
		id += "_" + strconv.FormatUint(r.Elements[0].First, 10)
	}
	if r.IsStep {
		id += ".batch"
	}
	return id
}

// RawID is what the row has in SLURM_JOB_ID. For a group it is the job's number.
func (r Row) RawID() string {
	if r.Elements == nil || r.grouped || r.Elements[0].First >= syntax.ArraySize {
		return strconv.FormatUint(r.Number, 10)
	}
	return strconv.FormatUint(syntax.ElementID(r.Number, r.Elements[0].First), 10)
}

// ElementList is 3 or 4-9%2, or "" if the job is no array.
func (r Row) ElementList() string {
	if throttle := r.Spec.GetControls().GetMaxRunning(); r.grouped && throttle > 0 {
		return fmt.Sprintf("%s%%%d", r.Elements, throttle)
	}
	return r.Elements.String()
}

// Partition is the one that the job was submitted to.
func (j *Job) Partition() string { return batch.PartitionsIn(j.Spec.GetRequire())[0] }

// Reason says why the row waits, or why it has failed.
func (r Row) Reason() string {
	throttle := r.Spec.GetControls().GetMaxRunning()
	switch {
	case r.State == Failed && r.attempt.GetResult() != nil && r.attempt.Result.ExitCode == nil:
		return "JobLaunchFailure"
	case r.State == Failed:
		return "NonZeroExitCode"
	case r.State == Timeout:
		return "TimeLimit"
	case r.State == OutOfMemory:
		return "OutOfMemory"
	case r.State == NodeFail:
		return "NodeDown"
	case r.State == Cancelled && r.attempt == nil && len(r.Unmet) > 0:
		return "DependencyNeverSatisfied"
	case r.State != Pending:
		return "None"
	case r.Imposed.GetHeld():
		return "JobHeldAdmin"
	case r.Held:
		return "JobHeldUser"
	case len(r.awaits) > 0 && (r.Waiting > 0 || !r.followsEach()):
		return "Dependency"
	case throttle > 0 && r.Counts.GetRunning() >= throttle:
		return "JobArrayTaskLimit"
	default:
		return "Resources"
	}
}

func (j *Job) followsEach() bool {
	for _, d := range j.Spec.GetAfter() {
		if !d.Each {
			return false
		}
	}
	return len(j.Spec.GetAfter()) > 0
}

// Dependency lists what the job still waits for.
func (j *Job) Dependency() string {
	var items []string
	for _, awaited := range j.awaits {
		item := "singleton"
		for _, d := range j.Spec.GetAfter() {
			kind := "afterok"
			switch {
			case model.JobID(d.Job).String() != awaited:
				continue
			case d.Each:
				kind = "aftercorr"
			case d.Failure:
				kind = "afternotok"
			case d.Any:
				kind = "afterany"
			}
			item = fmt.Sprint(kind, ":", model.JobID(d.Job).Number())
		}
		if item += "(unfulfilled)"; len(items) == 0 || items[len(items)-1] != item {
			items = append(items, item)
		}
	}
	return strings.Join(items, ",")
}

// Result is how the row's run has ended, or nil.
func (r Row) Result() *model.Result {
	if !r.State.Ended() {
		return nil
	}
	return r.attempt.GetResult()
}

// Exit returns the script's exit code, or else the signal that ended it.
func (r Row) Exit() (code, signal int) {
	code = int(r.Result().GetExitCode())
	if code > 128 && !strings.Contains(r.Result().GetCause(), "exited with status") {
		return 0, code - 128
	} else if code == 0 && r.State == Failed {
		return 1, 0
	}
	return code, 0
}

// ExitCode is CODE:SIGNAL.
func (r Row) ExitCode() string { code, signal := r.Exit(); return fmt.Sprintf("%d:%d", code, signal) }

func moment(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// Submitted is when the job was.
func (j *Job) Submitted() time.Time { return moment(j.SubmittedMs) }

// Start is zero unless the row runs or has run.
func (r Row) Start() time.Time {
	switch {
	case r.State == Pending:
		return time.Time{}
	case r.Spec == nil:
		return moment(r.StartedMs)
	default:
		return moment(cmp.Or(r.Result().GetStartedMs(), r.attempt.GetAssignedMs()))
	}
}

// End is zero unless the row has ended. That of an element which was cancelled before it started is the job's, once
// the job has one.
func (r Row) End() time.Time {
	switch {
	case !r.State.Ended():
		return time.Time{}
	case r.Result() == nil:
		return moment(r.EndedMs)
	default:
		return r.Start().Add(time.Duration(r.Result().DurationUs) * time.Microsecond)
	}
}

// Had reports whether the row had a state at any time between two moments, of which until is zero for no bound.
func (r Row) Had(state State, since, until time.Time) bool {
	from, to := r.End(), time.Time{}
	switch {
	case state == Pending:
		from, to = r.Submitted(), cmp.Or(r.Start(), r.End())
	case state == Running && !r.Start().IsZero():
		from, to = r.Start(), r.End()
	case state != r.State:
		return false
	}
	return (until.IsZero() || !from.Truncate(time.Second).After(until)) && (to.IsZero() || !to.Before(since))
}

// Elapsed is how long the row has run.
func (r Row) Elapsed() time.Duration {
	switch {
	case r.Start().IsZero():
		return 0
	case !r.End().IsZero():
		return max(r.End().Sub(r.Start()), 0)
	default:
		return max(time.Since(r.Start()), 0)
	}
}

// Limit is the job's time limit, or 0.
func (j *Job) Limit() time.Duration {
	return time.Duration(j.Spec.GetControls().GetTimeLimitMs()) * time.Millisecond
}

// LimitText writes the time limit with a clock of package syntax.
func (j *Job) LimitText(clock func(time.Duration) string) string {
	if j.Limit() == 0 {
		return "UNLIMITED"
	}
	return clock(j.Limit())
}

// Need is what the row holds while it runs.
func (r Row) Need() model.Amount {
	if r.State != Pending && r.attempt.GetClaim() != nil {
		return r.attempt.Need()
	}
	return r.Spec.GetControls().Need()
}

// Memory is how much the job has asked for, or "0".
func (j *Job) Memory() string {
	if bytes := j.Spec.GetControls().GetMemoryBytes(); bytes > 0 {
		return syntax.Memory((bytes + syntax.MiB - 1) / syntax.MiB)
	}
	return "0"
}

// Comment is the job's.
func (j *Job) Comment() string { return j.Spec.GetControls().GetComment() }

// Hosts returns the hosts among some labels, such as those that a job requires.
func Hosts(labels []string) string {
	var hosts []string
	for _, label := range labels {
		if host, ok := strings.CutPrefix(label, "host="); ok {
			hosts = append(hosts, host)
		}
	}
	return syntax.CompressHosts(hosts)
}

// Restarts is how often the row has been requeued.
func (r Row) Restarts() uint32 {
	if r.State == Pending && r.attempt != nil {
		return r.attempt.Number + 1
	}
	return r.attempt.GetNumber()
}

// Path returns the file that one of the job's patterns gives for the row.
func (r Row) Path(pattern string) string {
	values := map[byte]string{'A': strconv.FormatUint(r.Number, 10), 'u': r.Owner, 'x': r.Name, 'n': "0", 't': "0", 's': "batch"}
	if !r.grouped {
		values['j'], values['J'], values['a'] = r.RawID(), r.RawID(), cmp.Or(r.ElementList(), syntax.NoIndex)
	}
	if r.Node != "" {
		values['N'], _, _ = strings.Cut(r.Node, ".")
	}
	switch name := syntax.ExpandPattern(pattern, values); {
	case name == "":
		return os.DevNull
	case name[0] == '/':
		return name
	default:
		return r.Dir + "/" + name
	}
}
