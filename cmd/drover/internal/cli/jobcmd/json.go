package jobcmd

import (
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// These types are what --json prints. Scripts depend on them, so they are spelled
// out here rather than left to follow the API: fields may be added, never changed.

type jobJSON struct {
	ID           string     `json:"id"`
	Name         string     `json:"name"`
	User         string     `json:"user"`
	State        string     `json:"state"`
	Reason       string     `json:"reason"`
	Tasks        countsJSON `json:"tasks"`
	Submitted    *time.Time `json:"submitted"`
	Started      *time.Time `json:"started"`
	Ended        *time.Time `json:"ended"`
	Source       string     `json:"source"`
	Priority     string     `json:"priority,omitempty"`
	Held         bool       `json:"held"`
	Stopping     bool       `json:"stopping"`
	SkippedTasks uint32     `json:"skipped_tasks"`
	WaitingTasks uint32     `json:"waiting_tasks"`
	Unmet        []string   `json:"unmet"`
	Schedule     string     `json:"schedule"`
	Tick         *time.Time `json:"tick"`
	// These are of MapReduce jobs only.
	Maps    *phaseJSON `json:"maps,omitempty"`
	Reduces *phaseJSON `json:"reduces,omitempty"`
}

// A jobDetailJSON lacks its spec if the job has left no record.
type jobDetailJSON struct {
	jobJSON
	*base.SpecJSON
	RecordReduced bool        `json:"record_reduced"`
	Imposed       imposedJSON `json:"imposed"`
	Dependencies  []string    `json:"dependencies"`
	Dependents    []string    `json:"dependents"`
	RetriedBy     []string    `json:"retried_by"`
	// LinksIncomplete is set if Dependents or RetriedBy may lack some.
	LinksIncomplete bool `json:"links_incomplete"`
}

type imposedJSON struct {
	Held             bool    `json:"held"`
	MaxRunning       uint32  `json:"max_running"`
	TimeLimitSeconds float64 `json:"time_limit_seconds"`
}

func newJobDetailJSON(job *api.Job, spec *model.JobSpec, related *api.RelatedJobs) jobDetailJSON {
	dependents, retries := related.GetDependents(), related.GetRetries()
	detail := jobDetailJSON{
		jobJSON: newJobJSON(job), RecordReduced: job.RecordReduction != "",
		Imposed:      imposedJSON{job.Imposed.GetHeld(), job.Imposed.GetMaxRunning(), present.TimeLimit(job.Imposed).Seconds()},
		Dependencies: append([]string{}, related.GetDependencies()...),
		Dependents:   present.Each(dependents.GetJobs(), (*api.Job).GetId), RetriedBy: present.Each(retries.GetJobs(), (*api.Job).GetId),
		LinksIncomplete: related == nil || related.Incomplete || dependents.GetOmitted()+retries.GetOmitted() > 0,
	}
	if spec == nil {
		return detail
	}
	detail.Priority, detail.SpecJSON = present.Priority(job, spec), base.NewSpecJSON(spec)
	return detail
}

type phaseJSON struct {
	countsJSON
	Done float32 `json:"done"`
}

func newPhaseJSON(p *api.Phase) *phaseJSON {
	if p == nil {
		return nil
	}
	return &phaseJSON{newCountsJSON(p.Counts), p.Done}
}

type countsJSON struct {
	Total     uint32 `json:"total"`
	Pending   uint32 `json:"pending"`
	Running   uint32 `json:"running"`
	Succeeded uint32 `json:"succeeded"`
	Failed    uint32 `json:"failed"`
	Killed    uint32 `json:"killed"`
}

func newCountsJSON(c *model.Counts) countsJSON {
	return countsJSON{c.Total(), c.GetPending(), c.GetRunning(), c.GetSucceeded(), c.GetFailed(), c.GetKilled()}
}

func newJobJSON(j *api.Job) jobJSON {
	return jobJSON{
		ID: j.Id, Name: j.Name, User: j.User, State: j.State.String(), Reason: j.Reason, Source: j.Source, Priority: present.Priority(j, nil), Held: j.Held, Stopping: j.Stopping,
		Tasks: newCountsJSON(j.Counts), Maps: newPhaseJSON(j.Maps), Reduces: newPhaseJSON(j.Reduces),
		Submitted: base.JSONTime(j.SubmittedMs), Started: base.JSONTime(j.StartedMs), Ended: base.JSONTime(j.EndedMs),
		SkippedTasks: j.Skipped, WaitingTasks: j.Waiting, Unmet: append([]string{}, j.Unmet...), Schedule: j.Schedule, Tick: base.JSONTime(j.TickMs),
	}
}

type taskJSON struct {
	Task          uint64        `json:"task"`
	Name          string        `json:"name"`
	Item          string        `json:"item"`
	ItemBase64    []byte        `json:"item_base64,omitempty"`
	State         string        `json:"state"`
	Status        string        `json:"status"`
	Attempts      []attemptJSON `json:"attempts"`
	InheritedFrom string        `json:"inherited_from"`
	skipJSON
}

// A skipJSON says whether --after-each has skipped a task, and why.
type skipJSON struct {
	Skipped    bool     `json:"skipped"`
	SkippedFor []string `json:"skipped_for"`
}

func newSkipJSON(t *api.Task) skipJSON {
	return skipJSON{len(t.SkippedFor) > 0, append([]string{}, t.SkippedFor...)}
}

func newTaskJSON(t *api.Task) taskJSON {
	attempts := present.Each(t.Attempts, func(a *model.Attempt) attemptJSON { return newAttemptJSON(a, t.UsageOf(a)) })
	return taskJSON{t.Number, t.Name, string(t.Item), base.UnlessUTF8(t.Item), t.State.String(), t.Status, attempts, t.InheritedFrom, newSkipJSON(t)}
}

type attemptJSON struct {
	Attempt         uint32     `json:"attempt"`
	Tracker         string     `json:"tracker"`
	State           string     `json:"state"`
	ExitCode        *int32     `json:"exit_code"`
	Cause           string     `json:"cause"`
	Started         *time.Time `json:"started"`
	Seconds         float64    `json:"seconds"`
	StdoutBytes     uint64     `json:"stdout_bytes"`
	StderrBytes     uint64     `json:"stderr_bytes"`
	FilesBytes      uint64     `json:"files_bytes"`
	PeakMemoryBytes uint64     `json:"peak_memory_bytes"`
	CPUSeconds      float64    `json:"cpu_seconds"`
	Leftovers       []string   `json:"leftovers"`
	MemoryBytes     uint64     `json:"memory_bytes"`
	Ending          string     `json:"ending"`
}

func newAttemptJSON(a *model.Attempt, used *api.AttemptUsage) attemptJSON {
	r := a.Result
	if r == nil {
		return attemptJSON{
			Attempt: a.Number, Tracker: a.Tracker, State: model.State_RUNNING.String(), Started: base.JSONTime(a.AssignedMs), Leftovers: []string{},
			PeakMemoryBytes: used.GetPeakMemoryBytes(), CPUSeconds: float64(used.GetCpuUs()) / 1e6, MemoryBytes: used.GetMemoryBytes(), Ending: a.Ending.GetCause(),
		}
	}
	return attemptJSON{
		Attempt: a.Number, Tracker: a.Tracker, State: r.Outcome.String(), ExitCode: r.ExitCode, Cause: r.Cause,
		Started: base.JSONTime(r.StartedMs), Seconds: float64(r.DurationUs) / 1e6, StdoutBytes: r.StdoutSize, StderrBytes: r.StderrSize,
		FilesBytes: r.FilesSize, PeakMemoryBytes: r.PeakMemoryBytes, CPUSeconds: float64(r.CpuUs) / 1e6, Leftovers: append([]string{}, r.Leftovers...),
	}
}

func newCountersJSON(counters []*api.Counter) map[string]map[string]int64 {
	groups := map[string]map[string]int64{}
	for _, c := range counters {
		if groups[c.Group] == nil {
			groups[c.Group] = map[string]int64{}
		}
		groups[c.Group][c.Name] = c.Value
	}
	return groups
}

func texts(values [][]byte) []string {
	return present.Each(values, func(value []byte) string { return string(value) })
}

// The types below are what `job why` and `job results` print.

type whyJSON struct {
	jobDetailJSON
	Waits           []string      `json:"waits"`
	Failures        []failureJSON `json:"failures"`
	Ungrouped       uint32        `json:"ungrouped"`
	Retry           string        `json:"retry"`
	RetryRefusal    string        `json:"retry_refusal"`
	Missing         uint32        `json:"missing"`
	FirstMissing    []string      `json:"first_missing"`
	RetryDownstream string        `json:"retry_downstream"`
}

func newWhyJSON(d diagnosis) whyJSON {
	return whyJSON{newJobDetailJSON(d.Job, d.spec, d.related), append([]string{}, d.Waits...), present.Each(d.Failures, newFailureJSON), d.Ungrouped, d.retryCommand(), d.RetryRefusal,
		d.Missing, append([]string{}, d.FirstMissing...), d.downstreamCommand()}
}

type failureJSON struct {
	Cause          string       `json:"cause"`
	Tasks          uint32       `json:"tasks"`
	First          []string     `json:"first"`
	Tracker        string       `json:"tracker"`
	LastLines      []endingJSON `json:"last_lines"`
	OtherLastLines uint32       `json:"other_last_lines"`
	Example        exampleJSON  `json:"example"`
}

type endingJSON struct {
	Tasks      uint32   `json:"tasks"`
	TaskName   string   `json:"task_name"`
	First      []string `json:"first"`
	Text       string   `json:"text"`
	TextBase64 []byte   `json:"text_base64,omitempty"`
}

type exampleJSON struct {
	taskJSON
	StderrTail       string `json:"stderr_tail"`
	StderrTailBase64 []byte `json:"stderr_tail_base64,omitempty"`
}

func newFailureJSON(g *api.FailureGroup) failureJSON {
	tail := g.Example.Last().GetResult().GetStderrTail()
	endings := present.Each(g.Endings, func(e *api.Ending) endingJSON {
		return endingJSON{e.Tasks, e.Task, append([]string{e.Task}, e.Others...), string(e.Line), base.UnlessUTF8(e.Line)}
	})
	return failureJSON{g.Cause, g.Tasks, g.First, g.Tracker, endings, g.OtherEndings, exampleJSON{newTaskJSON(g.Example), string(tail), base.UnlessUTF8(tail)}}
}

type rowJSON struct {
	Task            uint64            `json:"task"`
	Name            string            `json:"name"`
	Item            string            `json:"item"`
	ItemBase64      []byte            `json:"item_base64,omitempty"`
	Columns         map[string]string `json:"columns"`
	ColumnsBase64   map[string][]byte `json:"columns_base64,omitempty"`
	State           string            `json:"state"`
	ExitCode        *int32            `json:"exit_code"`
	Seconds         *float64          `json:"seconds"`
	PeakMemoryBytes *uint64           `json:"peak_memory_bytes"`
	LastLine        *string           `json:"last_line"`
	LastLineBase64  []byte            `json:"last_line_base64,omitempty"`
	LastLineCut     bool              `json:"last_line_cut,omitempty"`
	InheritedFrom   string            `json:"inherited_from"`
	CPUSeconds      *float64          `json:"cpu_seconds"`
	skipJSON
}

// newRowJSON takes a name for each of the row's cells.
func newRowJSON(r *resultRow, columns []string) rowJSON {
	t := r.task
	row := rowJSON{
		Task: t.Number, Name: t.Name, Item: string(t.Item), ItemBase64: base.UnlessUTF8(t.Item), State: t.State.String(), InheritedFrom: t.InheritedFrom,
		Columns: map[string]string{}, ColumnsBase64: map[string][]byte{}, skipJSON: newSkipJSON(t),
	}
	for i, cell := range t.Cells {
		if row.Columns[columns[i]] = string(cell); base.UnlessUTF8(cell) != nil {
			row.ColumnsBase64[columns[i]] = cell
		}
	}
	if r.result == nil {
		return row
	}
	row.ExitCode, row.Seconds, row.CPUSeconds = r.result.ExitCode, new(present.RunTime(r.result).Seconds()), new(float64(r.result.CpuUs)/1e6)
	if r.result.PeakMemoryBytes > 0 {
		row.PeakMemoryBytes = &r.result.PeakMemoryBytes
	}
	if r.err == nil {
		row.LastLine, row.LastLineBase64, row.LastLineCut = new(string(r.line)), base.UnlessUTF8(r.line), r.cut
	}
	return row
}
