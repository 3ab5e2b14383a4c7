package executor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/cgroup"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

func (e *Executor) openCgroups() {
	if e.config.Cgroup == "" {
		e.noCgroups = errors.New("the tracker has no --cgroup")
	} else if tree, err := cgroup.Open(e.config.Cgroup); err != nil {
		e.noCgroups = err
	} else {
		e.runners.registry.Cgroups = tree
	}
}

// NoCgroups returns nil if the kernel holds attempts to their limits. Otherwise it says why their memory
// is only sampled, in text fit for a heartbeat.
func (e *Executor) NoCgroups() error {
	if e.noCgroups == nil {
		return nil
	}
	return fitForHeartbeat(e.noCgroups)
}

// limitsOf returns an attempt's limits, and the ids by which its task knows its GPUs.
func (e *Executor) limitsOf(a *model.Assignment) (limits runner.Limits, gpus []string) {
	need := a.Need()
	limits.Timing, limits.Idle = timingOf(a.EffectiveTiming()), e.config.IdleLimit
	limits.Slots, limits.Memory, limits.Processes = need.Slots, uint64(need.Memory), need.Slots*e.config.ProcessesPerSlot
	if e.config.HasGPUs && e.runners.registry.Cgroups != nil {
		if minors, ids, ok := confineGPUs(os.DirFS(nvidiaGPUs), a.Gpus); ok {
			limits.HideGPUs, limits.GPUs = true, minors
			return limits, ids
		}
	}
	return limits, a.Gpus
}

func timingOf(t *model.Timing) runner.Timing {
	duration := func(ms int64) time.Duration {
		return time.Duration(min(ms, math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond
	}
	return runner.Timing{Limit: duration(t.LimitMs), Grace: max(duration(t.KillGraceMs), 1), WarnSignal: t.WarnSignal, WarnBefore: duration(t.WarnBeforeMs)}
}

// Instruct changes the timing of an attempt, or signals it, if it has not ended. It does not block.
func (e *Executor) Instruct(i *model.Instruction) {
	posted := runner.Instruction{Signals: i.Signals}
	if i.Timing != nil {
		posted.Timing = new(timingOf(i.Timing))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.running[i.Attempt.ID()]; a != nil {
		a.mail.Post(posted)
	}
}

var exceededLimits = map[runner.Limit]model.Result_Limit{runner.TimeLimit: model.Result_TIME, runner.MemoryLimit: model.Result_MEMORY}

// limitCause says which limit an attempt exceeded. It leaves out what was measured, so that
// tasks which fail alike have the same cause and are grouped.
func limitCause(exceeded runner.Limit, limits runner.Limits) string {
	switch exceeded {
	case runner.MemoryLimit:
		return "it used more than its --memory of " + humanize.IBytes(limits.Memory)
	case runner.ProcessLimit:
		return fmt.Sprintf("it failed after reaching its limit of %d processes and threads; give it more --cpus, or have an admin raise the tracker's --max-processes", limits.Processes)
	default:
		return "it ran past its --time-limit of " + model.FormatDuration(limits.Timing.Limit)
	}
}
