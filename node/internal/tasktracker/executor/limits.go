package executor

import (
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

func limitsOf(a *model.Assignment) runner.Limits {
	const mostMs = math.MaxInt64 / int64(time.Millisecond)
	return runner.Limits{Time: time.Duration(min(a.GetTimeLimitMs(), mostMs)) * time.Millisecond, Memory: a.GetClaim().GetMemoryBytes()}
}

// limitCause says which limit an attempt exceeded. It leaves out what was measured, so that
// tasks which fail alike have the same cause and are grouped.
func limitCause(exceeded runner.Limit, limits runner.Limits) string {
	if exceeded == runner.MemoryLimit {
		return "it used more than its --memory of " + humanize.IBytes(limits.Memory)
	}
	return "it ran past its --time-limit of " + noZeroUnits.Replace(limits.Time.String())
}

// noZeroUnits writes a duration as it is typed: 2h for 2h0m0s.
var noZeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")
