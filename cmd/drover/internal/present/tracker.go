package present

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover/drover/node/api"
)

// UsedSlots is how many of a tracker's slots are in use. A tracker may be assigned more very
// short tasks than it has slots, and those that wait in its queue are not counted.
func UsedSlots(t *api.Tracker) uint32 { return min(t.Used.GetSlots(), t.Slots) }

// TrackerUse says how much of each of a tracker's resources is in use, for example "3/8" if of
// is "/".
func TrackerUse(t *api.Tracker, of string) (slots, bytes, gpus string) {
	return fmt.Sprintf("%d%s%d", UsedSlots(t), of, t.Slots),
		When(t.MemoryBytes > 0, cmp.Or(Memory(t.Used.GetMemoryBytes()), "0")+of+Memory(t.MemoryBytes)),
		When(len(t.Gpus) > 0, fmt.Sprintf("%d%s%d", t.Used.GetGpus(), of, len(t.Gpus)))
}

// TrackerHealth gives "ok", or the reasons why a tracker gets less work or none.
func TrackerHealth(t *api.Tracker) string {
	blacklisted := When(len(t.BlacklistedBy) > 0, "blacklisted by "+strings.Join(t.BlacklistedBy, ", "))
	return cmp.Or(Join("; ", t.Fault, When(t.Graylisted, "graylisted"), blacklisted), "ok")
}
