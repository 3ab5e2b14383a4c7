package trackercmd

import (
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
)

// trackerJSON and the types below are what --json prints. Scripts depend on them: fields may
// be added, never changed.
type trackerJSON struct {
	Name            string     `json:"name"`
	State           string     `json:"state"`
	Fault           string     `json:"fault"`
	Address         string     `json:"address"`
	Host            string     `json:"host"`
	Rack            string     `json:"rack"`
	Slots           uint32     `json:"slots"`
	Attempts        uint32     `json:"attempts"`
	SilentSeconds   float64    `json:"silent_seconds"`
	InGossip        bool       `json:"in_gossip"`
	Version         string     `json:"version"`
	KeyExpires      *time.Time `json:"key_expires"`
	DrainedBy       string     `json:"drained_by"`
	Drained         *time.Time `json:"drained"`
	Busy            bool       `json:"busy"`
	HoldsOutputOf   []string   `json:"holds_output_of"`
	SoleHolder      bool       `json:"sole_holder"`
	Labels          []string   `json:"labels"`
	MemoryBytes     uint64     `json:"memory_bytes"`
	GPUs            []string   `json:"gpus"`
	UsedSlots       uint32     `json:"used_slots"`
	UsedMemoryBytes uint64     `json:"used_memory_bytes"`
	UsedGPUs        uint32     `json:"used_gpus"`
	Graylisted      bool       `json:"graylisted"`
	Faults          uint32     `json:"faults"`
	BlacklistedBy   []string   `json:"blacklisted_by"`
	Format          uint32     `json:"format"`
	Isolation       string     `json:"isolation"`
	Account         string     `json:"account"`
	Limits          string     `json:"limits"`
	LimitsReason    string     `json:"limits_reason"`
	QueuedAttempts  uint32     `json:"queued_attempts"`
	Lost            *time.Time `json:"lost"`
	LostReason      string     `json:"lost_reason"`
}

func newTrackerJSON(t *api.Tracker) trackerJSON {
	return trackerJSON{
		Name: t.Name, State: t.State, Fault: t.Fault, Address: t.Address, Host: t.Host, Rack: t.Rack, Slots: t.Slots, Attempts: t.Attempts,
		SilentSeconds: float64(t.SilentMs) / 1e3, InGossip: t.InGossip, Version: t.Version, Format: t.Format, KeyExpires: base.JSONTime(t.KeyExpiresMs),
		DrainedBy: t.DrainedBy, Drained: base.JSONTime(t.DrainedMs), Busy: t.Busy, HoldsOutputOf: append([]string{}, t.HoldsOutputOf...),
		Labels: append([]string{}, t.Labels...), MemoryBytes: t.MemoryBytes, GPUs: append([]string{}, t.Gpus...),
		UsedSlots: present.UsedSlots(t), UsedMemoryBytes: t.Used.GetMemoryBytes(), UsedGPUs: t.Used.GetGpus(),
		Graylisted: t.Graylisted, Faults: t.Faults, BlacklistedBy: append([]string{}, t.BlacklistedBy...), Isolation: t.Isolation, Account: t.Account,
		SoleHolder: t.SoleHolder, Limits: t.Limits, LimitsReason: t.LimitsReason,
		QueuedAttempts: t.QueuedAttempts, Lost: base.JSONTime(t.LostMs), LostReason: t.LostReason,
	}
}

type trackerDetailJSON struct {
	trackerJSON
	Running []runningJSON `json:"running"`
}

type runningJSON struct {
	Job      string     `json:"job"`
	User     string     `json:"user"`
	Task     uint64     `json:"task"`
	Attempt  uint32     `json:"attempt"`
	Assigned *time.Time `json:"assigned"`
	TaskName string     `json:"task_name"`
	Queued   bool       `json:"queued"`
}

func newRunningJSON(a *api.RunningAttempt) runningJSON {
	return runningJSON{a.Job, a.User, a.Task, a.Attempt, base.JSONTime(a.AssignedMs), a.TaskName, a.Queued}
}
