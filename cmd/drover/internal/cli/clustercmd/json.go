package clustercmd

import (
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
)

// These types are what --json prints. Scripts depend on them: fields may be added, never
// changed.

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
	Output         outputJSON       `json:"output"`
	Tolerates      uint32           `json:"tolerates"`
	SafeMode       safeModeJSON     `json:"safe_mode"`
	UsableSlots    uint32           `json:"usable_slots"`
	FreeSlots      uint32           `json:"free_slots"`
	PendingJobs    uint32           `json:"pending_jobs"`
	AbsentDrained  []string         `json:"absent_drained"`
	Shares         []shareJSON      `json:"shares"`
	Format         uint32           `json:"format"`
	LostTrackers   uint32           `json:"lost_trackers"`
	UsedSlots      uint32           `json:"used_slots"`
	QueuedTasks    uint64           `json:"queued_tasks"`
	LastBackup     *time.Time       `json:"last_backup"`
}

type shareJSON struct {
	User           string  `json:"user"`
	Slots          uint32  `json:"slots"`
	Weight         float64 `json:"weight"`
	UnfinishedJobs uint32  `json:"unfinished_jobs"`
	PendingTasks   uint64  `json:"pending_tasks"`
	UsedSlots      uint32  `json:"used_slots"`
	QueuedTasks    uint64  `json:"queued_tasks"`
}

func newShareJSON(s *api.Share) shareJSON {
	return shareJSON{s.User, s.Slots, s.Weight, s.UnfinishedJobs, s.PendingTasks, s.UsedSlots, s.QueuedTasks}
}

type outputJSON struct {
	Dir         string   `json:"dir"`
	Copies      uint32   `json:"copies"`
	Hosts       uint32   `json:"hosts"`
	SoleHolders []string `json:"sole_holders"`
}

type historyJSON struct {
	Active   bool   `json:"active"`
	Dir      string `json:"dir"`
	Jobs     uint64 `json:"jobs"`
	Bytes    uint64 `json:"bytes"`
	Unstored uint64 `json:"unstored"`
	Fault    string `json:"fault"`
}

func newStatusJSON(s *api.StatusResponse) statusJSON {
	h := s.History
	return statusJSON{
		Leader: s.Leader, Healthy: s.Healthy, Term: s.Term, Format: s.Format, Tolerates: s.Tolerates, SafeMode: newSafeModeJSON(s.SafeMode),
		Jobtrackers: present.Each(s.Jobtrackers, newJobtrackerJSON), Shares: present.Each(s.Shares, newShareJSON),
		Trackers: s.Trackers, Hosts: s.Hosts, AbsentDrained: append([]string{}, s.AbsentDrained...),
		Slots: s.Slots, UsableSlots: s.UsableSlots, FreeSlots: s.FreeSlots, UsedSlots: s.UsedSlots,
		LostTrackers: s.LostTrackers, QueuedTasks: s.QueuedTasks, LastBackup: base.JSONTime(s.LastBackupMs),
		UnfinishedJobs: s.UnfinishedJobs, PendingJobs: s.PendingJobs, RunningTasks: s.RunningTasks, PendingTasks: s.PendingTasks,
		Warnings:     append([]string{}, s.Warnings...),
		FinishedJobs: s.FinishedJobs, RetiredJobs: s.RetiredJobs, StateBytes: s.StateBytes, MaxStateBytes: s.MaxStateBytes,
		Output:  outputJSON{s.Output.GetDir(), s.Output.GetCopies(), s.Output.GetHosts(), append([]string{}, s.Output.GetSoleHolders()...)},
		History: historyJSON{h.GetActive(), h.GetDir(), h.GetJobs(), h.GetBytes(), h.GetUnstored(), h.GetFault()},
	}
}

type jobtrackerJSON struct {
	Name          string     `json:"name"`
	Address       string     `json:"address"`
	Role          string     `json:"role"`
	Up            bool       `json:"up"`
	CaughtUp      bool       `json:"caught_up"`
	Lag           uint64     `json:"lag"`
	Version       string     `json:"version"`
	Format        uint32     `json:"format"`
	SilentSeconds *float64   `json:"silent_seconds"`
	KeyExpires    *time.Time `json:"key_expires"`
}

func newJobtrackerJSON(j *api.Jobtracker) jobtrackerJSON {
	var silent *float64
	if j.SilentMs != nil {
		silent = new(float64(*j.SilentMs) / 1e3)
	}
	return jobtrackerJSON{j.Name, j.Address, j.Role, j.Up, j.CaughtUp, j.Lag, j.Version, j.Format, silent, base.JSONTime(j.KeyExpiresMs)}
}

type safeModeJSON struct {
	On     bool   `json:"on"`
	Reason string `json:"reason"`
}

func newSafeModeJSON(m *api.SafeMode) safeModeJSON { return safeModeJSON{m.GetOn(), m.GetReason()} }

type okToStopJSON struct {
	OK     bool   `json:"ok"`
	Reason string `json:"reason"`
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
	return checkJSON{c.Ok, c.Index, present.Each(c.Replicas, func(r *api.ReplicaCheck) replicaJSON {
		return replicaJSON{r.Name, r.Digest, r.Problem}
	})}
}
