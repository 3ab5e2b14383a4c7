package cli

import (
	"time"
	"unicode/utf8"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// These types are what --json prints. Scripts depend on them, so they are spelled
// out here rather than left to follow the API: fields may be added, never changed.

type jobJSON struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	User      string     `json:"user"`
	State     string     `json:"state"`
	Reason    string     `json:"reason"`
	Tasks     countsJSON `json:"tasks"`
	Submitted *time.Time `json:"submitted"`
	Started   *time.Time `json:"started"`
	Ended     *time.Time `json:"ended"`
	Source    string     `json:"source"`
	Priority  string     `json:"priority,omitempty"`
	Held      bool       `json:"held"`
	// These are of MapReduce jobs only.
	Maps    *phaseJSON `json:"maps,omitempty"`
	Reduces *phaseJSON `json:"reduces,omitempty"`
}

// A jobDetailJSON lacks its spec if the job has left no record.
type jobDetailJSON struct {
	jobJSON
	*specJSON
	RecordReduced bool `json:"record_reduced"`
}

type specJSON struct {
	Output           string   `json:"output,omitempty"`
	Columns          []string `json:"columns"`
	Retries          uint32   `json:"retries"`
	MaxRunning       uint32   `json:"max_running"`
	MaxFails         uint32   `json:"max_fails"`
	TimeLimitSeconds float64  `json:"time_limit_seconds"`
	CPUs             int      `json:"cpus"`
	MemoryBytes      uint64   `json:"memory_bytes"`
	GPUs             uint32   `json:"gpus"`
	Require          []string `json:"require"`
	Near             string   `json:"near"`
	Speculate        bool     `json:"speculate"`
	After            []string `json:"after"`
	AfterAny         []string `json:"after_any"`
	RetryOf          string   `json:"retry_of"`
}

func newJobDetailJSON(job *api.Job, spec *model.JobSpec) jobDetailJSON {
	detail := jobDetailJSON{jobJSON: newJobJSON(job), RecordReduced: job.RecordReduction != ""}
	if spec == nil {
		return detail
	}
	c := spec.Controls
	detail.Priority = priorityOf(job, spec)
	detail.specJSON = &specJSON{
		Output: outputFolder(spec), Columns: texts(spec.Columns), Retries: spec.Retries, MaxRunning: c.GetMaxRunning(), MaxFails: c.GetMaxFails(),
		TimeLimitSeconds: timeLimit(c).Seconds(), CPUs: c.Need().Slots, MemoryBytes: c.GetMemoryBytes(), GPUs: c.GetGpus(),
		Require: append([]string{}, spec.Require...), Near: describeNear(spec), Speculate: spec.Speculate,
		After: dependencies(spec, false), AfterAny: dependencies(spec, true), RetryOf: retryOf(spec),
	}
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
		ID: j.Id, Name: j.Name, User: j.User, State: j.State.String(), Reason: j.Reason, Source: j.Source, Priority: priorityOf(j, nil), Held: j.Held,
		Tasks: newCountsJSON(j.Counts), Maps: newPhaseJSON(j.Maps), Reduces: newPhaseJSON(j.Reduces),
		Submitted: instant(j.SubmittedMs), Started: instant(j.StartedMs), Ended: instant(j.EndedMs),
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
}

func newTaskJSON(t *api.Task) taskJSON {
	return taskJSON{t.Number, t.Name, string(t.Item), unlessText(t.Item), t.State.String(), t.Status, convert(t.Attempts, newAttemptJSON), t.InheritedFrom}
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
}

func newAttemptJSON(a *model.Attempt) attemptJSON {
	r := a.Result
	if r == nil {
		return attemptJSON{Attempt: a.Number, Tracker: a.Tracker, State: model.State_RUNNING.String(), Started: instant(a.AssignedMs)}
	}
	return attemptJSON{
		Attempt: a.Number, Tracker: a.Tracker, State: r.Outcome.String(), ExitCode: r.ExitCode, Cause: r.Cause,
		Started: instant(r.StartedMs), Seconds: float64(r.DurationUs) / 1e6, StdoutBytes: r.StdoutSize, StderrBytes: r.StderrSize,
		FilesBytes: r.FilesSize, PeakMemoryBytes: r.PeakMemoryBytes,
	}
}

type outputJSON struct {
	Task       uint64 `json:"task"`
	State      string `json:"state"`
	Attempt    uint32 `json:"attempt"`
	Stream     string `json:"stream"`
	Text       string `json:"text"`
	TextBase64 []byte `json:"text_base64,omitempty"`
}

func newOutputJSON(t *api.Task, a *model.Attempt, stream model.Stream, data []byte) outputJSON {
	return outputJSON{t.Number, t.State.String(), a.Number, lower(stream), string(data), unlessText(data)}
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

type eventJSON struct {
	Seq      uint64     `json:"seq"`
	Time     *time.Time `json:"time"`
	Kind     string     `json:"kind"`
	By       string     `json:"by"`
	Message  string     `json:"message"`
	Jobs     []string   `json:"jobs"`
	Tracker  string     `json:"tracker"`
	Task     *uint64    `json:"task"`
	Attempt  *uint32    `json:"attempt"`
	TaskName string     `json:"task_name"`
}

func newEventJSON(e *api.Event) eventJSON {
	return eventJSON{e.Seq, instant(e.AtMs), e.Kind, e.By, e.Message, append([]string{}, e.Jobs...), e.Tracker, e.Task, e.Attempt, e.TaskName}
}

type versionJSON struct {
	Version  string `json:"version"`
	Format   int    `json:"format"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func texts(values [][]byte) []string {
	return convert(values, func(value []byte) string { return string(value) })
}

func instant(unixMs int64) *time.Time {
	if unixMs == 0 {
		return nil
	}
	return new(time.UnixMilli(unixMs).UTC())
}

// unlessText returns data if a JSON string would not hold it exactly.
func unlessText(data []byte) []byte {
	if utf8.Valid(data) {
		return nil
	}
	return data
}
