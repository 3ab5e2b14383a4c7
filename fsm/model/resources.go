package model

import (
	"slices"
	"strings"
)

// An Amount is what an attempt needs, or what a tracker has.
type Amount struct {
	Slots, GPUs int
	Memory      int64
}

// OneSlot is what most attempts need.
var OneSlot = Amount{Slots: 1}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount {
	return Amount{a.Slots + b.Slots, a.GPUs + b.GPUs, a.Memory + b.Memory}
}

// Minus returns their difference, which may be negative.
func (a Amount) Minus(b Amount) Amount {
	return Amount{a.Slots - b.Slots, a.GPUs - b.GPUs, a.Memory - b.Memory}
}

// Max returns the greater of each kind.
func (a Amount) Max(b Amount) Amount {
	return Amount{max(a.Slots, b.Slots), max(a.GPUs, b.GPUs), max(a.Memory, b.Memory)}
}

// FitsIn reports whether there is room for a need. Room may be short of what is not needed.
func (a Amount) FitsIn(room Amount) bool {
	return a.Slots <= room.Slots && a.GPUs <= max(room.GPUs, 0) && a.Memory <= max(room.Memory, 0)
}

// Message returns an amount that is not negative as a message.
func (a Amount) Message() *Resources {
	return &Resources{Slots: uint32(a.Slots), Gpus: uint32(a.GPUs), MemoryBytes: uint64(a.Memory)}
}

// Amount returns the resources as a value. Nil is nothing.
func (r *Resources) Amount() Amount {
	return Amount{int(r.GetSlots()), int(r.GetGpus()), int64(r.GetMemoryBytes())}
}

// Need returns what the attempt holds while it runs.
func (a *Attempt) Need() Amount { return needOf(a.GetClaim()) }

// Need returns what the attempt holds while it runs.
func (a *Assignment) Need() Amount { return needOf(a.GetClaim()) }

func needOf(claim *Resources) Amount {
	if claim == nil {
		return OneSlot
	}
	return claim.Amount()
}

// Need returns what each attempt that starts under these controls holds.
func (c *Controls) Need() Amount {
	return Amount{max(int(c.GetCpus()), 1), int(c.GetGpus()), int64(c.GetMemoryBytes())}
}

// Capacity returns all that a tracker has for tasks.
func (t *Tracker) Capacity() Amount {
	return Amount{int(t.GetSlots()), len(t.GetGpus()), int64(t.GetMemoryBytes())}
}

// ThreadVariables returns the variables that tell numerical libraries how many threads to start. Without
// them each task would start one for every core of the machine.
func ThreadVariables() []string {
	return []string{
		"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
		"VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS",
	}
}

// DefaultPartition is the value of the label partition for a tracker that was given none.
const DefaultPartition = "batch"

// Has reports whether a tracker has a KEY=VALUE label. Its host and its rack are labels too, and so is the
// DefaultPartition if it has no other.
func (t *Tracker) Has(label string) bool {
	switch key, value, _ := strings.Cut(label, "="); {
	case key == "host" && CanonicalHost(value) == CanonicalHost(t.Host):
		return true
	case key == "rack" && strings.Trim(value, "/") == strings.Trim(t.RackName(), "/"):
		return true
	case key == "partition" && value == DefaultPartition && !slices.ContainsFunc(t.Labels, func(l string) bool { return strings.HasPrefix(l, "partition=") }):
		return true
	default:
		return slices.Contains(t.Labels, label)
	}
}

// Suits reports whether a tracker could ever run an attempt that needs so much, and these labels.
func (t *Tracker) Suits(need Amount, labels []string) bool {
	return need.FitsIn(t.Capacity()) && !slices.ContainsFunc(labels, func(label string) bool { return !t.Has(label) })
}

// SuitsJob is Suits for the labels that a job requires, and those that it avoids.
func (t *Tracker) SuitsJob(need Amount, spec *JobSpec) bool {
	return t.Suits(need, spec.GetRequire()) && !slices.ContainsFunc(spec.GetAvoid(), t.Has)
}
