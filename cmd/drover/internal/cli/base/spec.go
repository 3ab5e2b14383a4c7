package base

import (
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

// A SpecJSON is the spec of a job or a schedule, as --json prints it. Scripts depend on it: fields may be added,
// never changed.
type SpecJSON struct {
	Output            string   `json:"output,omitempty"`
	Columns           []string `json:"columns"`
	Retries           uint32   `json:"retries"`
	MaxRunning        uint32   `json:"max_running"`
	MaxFails          uint32   `json:"max_fails"`
	TimeLimitSeconds  float64  `json:"time_limit_seconds"`
	CPUs              int      `json:"cpus"`
	MemoryBytes       uint64   `json:"memory_bytes"`
	GPUs              uint32   `json:"gpus"`
	Require           []string `json:"require"`
	Near              string   `json:"near"`
	Speculate         bool     `json:"speculate"`
	After             []string `json:"after"`
	AfterAny          []string `json:"after_any"`
	RetryOf           string   `json:"retry_of"`
	AfterEach         []string `json:"after_each"`
	KillGraceSeconds  float64  `json:"kill_grace_seconds"`
	WarnSignal        string   `json:"warn_signal"`
	WarnBeforeSeconds float64  `json:"warn_before_seconds"`
	Exclusive         bool     `json:"exclusive"`
	Preemptible       bool     `json:"preemptible"`
	Comment           string   `json:"comment"`
	AfterFail         []string `json:"after_fail"`
	Singleton         bool     `json:"singleton"`
	Avoid             []string `json:"avoid"`
}

// NewSpecJSON converts a spec.
func NewSpecJSON(spec *model.JobSpec) *SpecJSON {
	c := spec.Controls
	j := &SpecJSON{
		Output: present.OutputFolder(spec), Columns: present.Each(spec.Columns, func(name []byte) string { return string(name) }),
		Retries: spec.Retries, MaxRunning: c.GetMaxRunning(), MaxFails: c.GetMaxFails(),
		TimeLimitSeconds: present.TimeLimit(c).Seconds(), CPUs: c.Need().Slots, MemoryBytes: c.GetMemoryBytes(), GPUs: c.GetGpus(),
		Require: append([]string{}, spec.Require...), Near: present.Near(spec), Speculate: spec.Speculate,
		KillGraceSeconds: present.KillGrace(c).Seconds(), WarnSignal: c.GetWarnSignal(), WarnBeforeSeconds: float64(c.GetWarnBeforeMs()) / 1e3,
		Exclusive: spec.Exclusive, Preemptible: spec.Preemptible, Comment: c.GetComment(), RetryOf: present.RetryOf(spec),
		Singleton: spec.Singleton, Avoid: append([]string{}, spec.Avoid...),
	}
	j.After, j.AfterAny, j.AfterFail, j.AfterEach = present.Dependencies(spec)
	return j
}
