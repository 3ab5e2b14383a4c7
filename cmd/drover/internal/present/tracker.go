package present

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drover/drover/node/api"
)

// UsedSlots is how many of a tracker's slots are in use. Very short tasks that wait in its queue are
// not counted.
func UsedSlots(t *api.Tracker) uint32 { return min(t.Used.GetSlots(), t.Slots) }

// TrackerUse says how much of each of a tracker's resources is in use, for example "3/8" if of
// is "/".
func TrackerUse(t *api.Tracker, of string) (slots, bytes, gpus string) {
	return When(!t.Lost(), fmt.Sprintf("%d%s%d", UsedSlots(t), of, t.Slots)),
		When(t.MemoryBytes > 0, cmp.Or(Memory(t.Used.GetMemoryBytes()), "0")+of+Memory(t.MemoryBytes)),
		When(len(t.Gpus) > 0, fmt.Sprintf("%d%s%d", t.Used.GetGpus(), of, len(t.Gpus)))
}

// TrackerHealth gives "ok", or the reasons why a tracker gets less work or none.
func TrackerHealth(t *api.Tracker) string {
	blacklisted := When(len(t.BlacklistedBy) > 0, "blacklisted by "+strings.Join(t.BlacklistedBy, ", "))
	return cmp.Or(Join("; ", When(t.Lost(), "lost at "+TrackerLoss(t)), t.Fault, When(t.Graylisted, "graylisted"), blacklisted), "ok")
}

// TrackerLoss says when and why a tracker was lost, or gives "" if it is not.
func TrackerLoss(t *api.Tracker) string { return When(t.Lost(), LocalTime(t.LostMs)+": "+t.LostReason) }

// Resumed says what to expect of a tracker once its drain has ended. t is nil if it is not listed.
func Resumed(name string, t *api.Tracker) string {
	const undrained = " is no longer drained, but "
	switch {
	case t == nil:
		return name + undrained + "it is absent, and takes work only once it is started"
	case t.Lost(), t.State == "silent", t.State == "stopping":
		return name + undrained + "it is " + t.State + ", and takes work only once it is back"
	case t.Fault != "":
		return name + undrained + "it takes no work while it is unhealthy: " + t.Fault
	default:
		return name + " may take work again"
	}
}

// TaskIdentity says which Unix account a tracker gives to tasks.
func TaskIdentity(t *api.Tracker) string {
	switch t.Isolation {
	case "per-user":
		return "each user's own account or private uid"
	case "shared":
		return t.Account + ", for all users (--run-as)"
	case "owner-only":
		return t.Account + ", so only for admins and that account's user"
	default:
		return t.Account
	}
}

// TrackerLimits says what holds a tracker's tasks to their limits.
func TrackerLimits(t *api.Tracker) string { return Join(", because ", t.Limits, t.LimitsReason) }
