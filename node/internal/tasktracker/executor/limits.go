package executor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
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
	const mostMs = math.MaxInt64 / int64(time.Millisecond)
	need := a.Need()
	limits.Time = time.Duration(min(a.TimeLimitMs, mostMs)) * time.Millisecond
	limits.Idle = e.config.IdleLimit
	limits.Slots, limits.Memory, limits.Processes = need.Slots, uint64(need.Memory), need.Slots*e.config.ProcessesPerSlot
	if e.config.HasGPUs && e.runners.registry.Cgroups != nil {
		if minors, ids, ok := confineGPUs(os.DirFS(nvidiaGPUs), a.Gpus); ok {
			limits.HideGPUs, limits.GPUs = true, minors
			return limits, ids
		}
	}
	return limits, a.Gpus
}

// limitCause says which limit an attempt exceeded. It leaves out what was measured, so that
// tasks which fail alike have the same cause and are grouped.
func limitCause(exceeded runner.Limit, limits runner.Limits) string {
	switch exceeded {
	case runner.MemoryLimit:
		return "it used more than its --memory of " + humanize.IBytes(limits.Memory)
	case runner.ProcessLimit:
		return fmt.Sprintf("it failed after reaching its limit of %d processes and threads; give it more --cpus, or have an admin raise the tracker's --max-processes", limits.Processes)
	default:
		return "it ran past its --time-limit of " + noZeroUnits.Replace(limits.Time.String())
	}
}

// noZeroUnits writes a duration as it is typed: 2h for 2h0m0s.
var noZeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")
