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

// LastBackup says how old the cluster's latest backup is.
func LastBackup(s *api.StatusResponse) string {
	if s.LastBackupMs == 0 {
		return "none is known of"
	}
	return Elapsed(s.LastBackupMs, 0) + " ago, at " + LocalTime(s.LastBackupMs)
}
