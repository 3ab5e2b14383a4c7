package model

// The sweepers, as events name them.
const (
	ExpireTrackersSweeper       = "ExpireTrackers"
	ExpireLaunchingTasksSweeper = "ExpireLaunchingTasks"
	RetireJobsSweeper           = "RetireJobs"
	CompletedJobStoreSweeper    = "CompletedJobStore"
	FireSchedulesSweeper        = "FireSchedules"
)

// An Event is something that a command made happen. Notice.Kind lists the fields
// that each kind sets.
type Event struct {
	Kind Notice_Kind
	// State is the new state of the job or the task.
	State   State
	Job     JobID
	Jobs    []JobID // where it is about several
	Attempt AttemptID
	Tracker string
	Result  *Result
	Count   uint64
	By      string
	Reason  string
	Subject string
}

// TrackerRestarted is the reason for the loss of a tracker whose next process has not carried on its work.
const TrackerRestarted = "it restarted"

// Routine reports whether events of a kind come all the time on a cluster with nothing wrong. The state keeps
// them apart from the others, so moving a kind needs a new format.
func (k Notice_Kind) Routine() bool {
	switch k {
	case Notice_JOBS_RETIRED, Notice_HISTORY_PRUNED, Notice_RESULTS_DELETED, Notice_TICK_SKIPPED, Notice_TICK_POSTPONED, Notice_SCHEDULE_REWOUND,
		Notice_SCHEDULE_ADDED, Notice_SCHEDULE_REMOVED, Notice_SCHEDULE_PAUSED, Notice_SCHEDULE_RESUMED:
		return true
	default:
		return false
	}
}
