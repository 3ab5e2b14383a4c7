package present

import (
	"cmp"
	"fmt"
	"time"

	"github.com/drover/drover/node/api"
)

// RunningTasks counts a cluster's running tasks, without those that are queued on a tracker for a slot.
func RunningTasks(s *api.StatusResponse) uint64 {
	return s.RunningTasks - min(s.QueuedTasks, s.RunningTasks)
}

// Copies says where tasks' long stdout, files and logs are kept.
func Copies(o *api.OutputStatus) string {
	switch {
	case o.GetDir() != "":
		return "in " + o.GetDir()
	case o.GetCopies() < 2:
		return "one copy, since no second tracker takes one"
	default:
		return Join("; ", "two copies, on "+Plural(o.GetHosts(), "host"),
			When(len(o.GetSoleHolders()) > 0, "still copying from "+Plural(len(o.GetSoleHolders()), "tracker")))
	}
}

// History gives, for example, "12 jobs in 48 KiB; writing to s3://bucket/history".
func History(h *api.History) string {
	size := fmt.Sprintf("%s in %s", Plural(h.GetJobs(), "job"), Size(h.GetBytes()))
	if !h.GetActive() {
		return "off; it still holds " + size
	}
	return Join("; ", size, "writing to "+cmp.Or(h.Dir, "the jobtrackers' disks"),
		When(h.Unstored > 0, fmt.Sprintf("%d not stored yet", h.Unstored)), When(h.Fault != "", "failing: "+h.Fault))
}

// LastBackup says how old the cluster's latest backup is.
func LastBackup(s *api.StatusResponse) string {
	if s.LastBackupMs == 0 {
		return "none is known of"
	}
	return Elapsed(s.LastBackupMs, 0) + " ago, at " + LocalTime(s.LastBackupMs)
}

// UserState gives "active", "expired" or "revoked".
func UserState(u *api.User) string {
	switch {
	case u.RevokedBy != "":
		return "revoked"
	case time.Now().UnixMilli() > u.ExpiresMs:
		return "expired"
	default:
		return "active"
	}
}

// RunsAs names the Unix account of a user's tasks, or else their private uid.
func RunsAs(account string, privateUID uint32) string {
	return cmp.Or(account, When(privateUID != 0, fmt.Sprint("uid ", privateUID)))
}
