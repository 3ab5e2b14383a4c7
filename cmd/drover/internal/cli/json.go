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
}

type countsJSON struct {
	Total     uint32 `json:"total"`
	Pending   uint32 `json:"pending"`
	Running   uint32 `json:"running"`
	Succeeded uint32 `json:"succeeded"`
	Failed    uint32 `json:"failed"`
	Killed    uint32 `json:"killed"`
}

func newJobJSON(j *api.Job) jobJSON {
	c := j.Counts
	return jobJSON{
		ID: j.Id, Name: j.Name, User: j.User, State: j.State.String(), Reason: j.Reason, Source: j.Source,
		Tasks:     countsJSON{c.Total(), c.GetPending(), c.GetRunning(), c.GetSucceeded(), c.GetFailed(), c.GetKilled()},
		Submitted: instant(j.SubmittedMs), Started: instant(j.StartedMs), Ended: instant(j.EndedMs),
	}
}

type taskJSON struct {
	Task       uint64        `json:"task"`
	Item       string        `json:"item"`
	ItemBase64 []byte        `json:"item_base64,omitempty"`
	State      string        `json:"state"`
	Attempts   []attemptJSON `json:"attempts"`
}

func newTaskJSON(t *api.Task) taskJSON {
	return taskJSON{t.Number, string(t.Item), unlessText(t.Item), t.State.String(), convert(t.Attempts, newAttemptJSON)}
}

type attemptJSON struct {
	Attempt     uint32     `json:"attempt"`
	Tracker     string     `json:"tracker"`
	State       string     `json:"state"`
	ExitCode    *int32     `json:"exit_code"`
	Cause       string     `json:"cause"`
	Started     *time.Time `json:"started"`
	Seconds     float64    `json:"seconds"`
	StdoutBytes uint64     `json:"stdout_bytes"`
	StderrBytes uint64     `json:"stderr_bytes"`
}

func newAttemptJSON(a *model.Attempt) attemptJSON {
	r := a.Result
	if r == nil {
		return attemptJSON{Attempt: a.Number, Tracker: a.Tracker, State: model.State_RUNNING.String(), Started: instant(a.AssignedMs)}
	}
	return attemptJSON{
		Attempt: a.Number, Tracker: a.Tracker, State: r.Outcome.String(), ExitCode: r.ExitCode, Cause: r.Cause,
		Started: instant(r.StartedMs), Seconds: float64(r.DurationUs) / 1e6, StdoutBytes: r.StdoutSize, StderrBytes: r.StderrSize,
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
	Seq     uint64     `json:"seq"`
	Time    *time.Time `json:"time"`
	Kind    string     `json:"kind"`
	By      string     `json:"by"`
	Message string     `json:"message"`
	Jobs    []string   `json:"jobs"`
	Tracker string     `json:"tracker"`
	Task    *uint64    `json:"task"`
	Attempt *uint32    `json:"attempt"`
}

func newEventJSON(e *api.Event) eventJSON {
	return eventJSON{e.Seq, instant(e.AtMs), e.Kind, e.By, e.Message, append([]string{}, e.Jobs...), e.Tracker, e.Task, e.Attempt}
}

type settingJSON struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default string `json:"default"`
	Type    string `json:"type"`
	Range   string `json:"range"`
	Help    string `json:"help"`
}

func newSettingJSON(s *api.Setting) settingJSON {
	return settingJSON{s.Key, s.Value, s.Default, s.Type, s.Range, s.Help}
}

type trackerJSON struct {
	Name          string  `json:"name"`
	State         string  `json:"state"`
	Fault         string  `json:"fault"`
	Address       string  `json:"address"`
	Host          string  `json:"host"`
	Rack          string  `json:"rack"`
	Slots         uint32  `json:"slots"`
	Attempts      uint32  `json:"attempts"`
	SilentSeconds float64 `json:"silent_seconds"`
	InGossip      bool    `json:"in_gossip"`
}

func newTrackerJSON(t *api.Tracker) trackerJSON {
	return trackerJSON{t.Name, t.State, t.Fault, t.Address, t.Host, t.Rack, t.Slots, t.Attempts, float64(t.SilentMs) / 1e3, t.InGossip}
}

type statusJSON struct {
	Leader         string           `json:"leader"`
	Healthy        bool             `json:"healthy"`
	Term           uint64           `json:"term"`
	Jobtrackers    []jobtrackerJSON `json:"jobtrackers"`
	Trackers       uint32           `json:"trackers"`
	Hosts          uint32           `json:"hosts"`
	Slots          uint32           `json:"slots"`
	UnfinishedJobs uint32           `json:"unfinished_jobs"`
	RunningTasks   uint64           `json:"running_tasks"`
	PendingTasks   uint64           `json:"pending_tasks"`
	Warnings       []string         `json:"warnings"`
	FinishedJobs   uint32           `json:"finished_jobs"`
	RetiredJobs    uint32           `json:"retired_jobs"`
	StateBytes     uint64           `json:"state_bytes"`
	MaxStateBytes  uint64           `json:"max_state_bytes"`
	History        historyJSON      `json:"history"`
}

type historyJSON struct {
	Active   bool   `json:"active"`
	Dir      string `json:"dir"`
	Jobs     uint64 `json:"jobs"`
	Bytes    uint64 `json:"bytes"`
	Unstored uint64 `json:"unstored"`
	Fault    string `json:"fault"`
}

type jobtrackerJSON struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Role     string `json:"role"`
	Up       bool   `json:"up"`
	CaughtUp bool   `json:"caught_up"`
	Lag      uint64 `json:"lag"`
	Version  string `json:"version"`
	Format   uint32 `json:"format"`
}

func newStatusJSON(s *api.StatusResponse) statusJSON {
	h := s.History
	return statusJSON{
		Leader: s.Leader, Healthy: s.Healthy, Term: s.Term,
		Jobtrackers: convert(s.Jobtrackers, func(j *api.Jobtracker) jobtrackerJSON {
			return jobtrackerJSON{j.Name, j.Address, j.Role, j.Up, j.CaughtUp, j.Lag, j.Version, j.Format}
		}),
		Trackers: s.Trackers, Hosts: s.Hosts, Slots: s.Slots,
		UnfinishedJobs: s.UnfinishedJobs, RunningTasks: s.RunningTasks, PendingTasks: s.PendingTasks,
		Warnings:     append([]string{}, s.Warnings...),
		FinishedJobs: s.FinishedJobs, RetiredJobs: s.RetiredJobs, StateBytes: s.StateBytes, MaxStateBytes: s.MaxStateBytes,
		History: historyJSON{h.GetActive(), h.GetDir(), h.GetJobs(), h.GetBytes(), h.GetUnstored(), h.GetFault()},
	}
}

type checkJSON struct {
	OK       bool          `json:"ok"`
	Index    uint64        `json:"index"`
	Replicas []replicaJSON `json:"replicas"`
}

type replicaJSON struct {
	Name    string `json:"name"`
	Digest  string `json:"digest"`
	Problem string `json:"problem"`
}

func newCheckJSON(c *api.CheckResponse) checkJSON {
	return checkJSON{c.Ok, c.Index, convert(c.Replicas, func(r *api.ReplicaCheck) replicaJSON {
		return replicaJSON{r.Name, r.Digest, r.Problem}
	})}
}

type versionJSON struct {
	Version  string `json:"version"`
	Format   int    `json:"format"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// convert never returns nil, which would print as null.
func convert[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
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
