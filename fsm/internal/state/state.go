// Package state holds what the jobtrackers agree on: jobs, tasks, attempts and
// trackers.
//
// Replicas that apply the same entries reach the same state. To keep that true,
// time arrives inside each entry, ids come from counters in the state, and every
// map is ordered. A transition checks before it changes anything, so a refusal
// leaves the state untouched. Records are replaced and never changed, so a Clone
// is cheap and stays as it was.
//
// A State may be read concurrently while nobody applies anything to it.
package state

import (
	"cmp"
	"strings"
	"time"

	"github.com/drover/drover/fsm/internal/tree"
	"github.com/drover/drover/fsm/model"
)

// State is one replica's state. Fields marked "derived" are left out of snapshots, and rebuilt when one is
// loaded. A new field must be handled in New, Clone, Save and Load; TestNoFieldIsForgotten fails until it
// is.
type State struct {
	format     uint32
	index      uint64        // of the last entry
	now        time.Duration // cluster time
	lastJob    model.JobID
	lastReply  uint64
	lastNotice uint64
	history    Watermarks
	// safeMode is why the cluster is in it, or empty.
	safeMode     string
	restoreToken string
	requests     []uint64 // the ids of the latest requests, oldest first; see Apply
	// historyWriter is the id under which this cluster writes to a history.dir.
	historyWriter string
	// copied means that the state was restored or recovered from that of another cluster,
	// which may still be running.
	copied bool
	// keysSuspended means that users' keys are refused, but for restoringKey.
	keysSuspended bool
	restoringKey  string
	lastBackupMS  int64

	// Hadoop's eleven object maps.

	jobs tree.Map[model.JobID, Job]
	// Each user's finished jobs, in the order of their ends. Derived.
	userToJobs tree.Multimap[string, jobEnd]
	// What a tracker's next reply must tell it: jobs that have ended, attempts to
	// kill, and ended attempts whose reports need no repeating.
	trackerToJobsToCleanup  tree.Multimap[string, model.JobID]
	trackerToTasksToCleanup tree.Multimap[string, model.AttemptID]
	trackerToMarkedAttempts tree.Multimap[string, model.AttemptID]
	// Running attempts. The last two maps are derived.
	attemptToTask     tree.Map[model.AttemptID, *model.Task]
	attemptToTracker  tree.Map[model.AttemptID, string]
	trackerToAttempts tree.Multimap[string, model.AttemptID]
	// Each tracker's last reply, to be sent again if it was lost.
	trackerToHeartbeatResponse tree.Map[string, *model.Reply]
	// Where trackers are. Derived.
	hostToTrackers tree.Multimap[string, string]
	hostToNode     tree.Map[string, Node]

	trackers tree.Map[string, *model.Tracker]
	losses   tree.Map[string, *model.Loss] // by tracker; none is registered
	// The unfinished jobs whose specs each tracker has, and the derived inverse.
	trackerToJobs tree.Multimap[string, model.JobID]
	jobToTrackers tree.Multimap[model.JobID, string]
	// The finished maps whose output each tracker holds for an unfinished job's reduces.
	trackerToMapOutputs tree.Multimap[string, model.AttemptID]
	// When each attempt was assigned that its tracker has not accepted yet.
	launching tree.Map[model.AttemptID, time.Duration]
	// Tasks that have had an attempt and have none running. They are most of a large state, so they are
	// kept encoded.
	taskRecords records
	// How each unfinished job's attempts have fared on each host, and the faults that ended jobs have left
	// on hosts.
	hostRecords tree.Map[jobHost, HostRecord]
	hostFaults  tree.Map[string, *model.HostFaults]
	// The items and shipped files of jobs, in chunks, by digest.
	chunks        tree.Map[string, chunk]
	notices       tree.Map[ringSlot, *model.Notice]
	settingValues tree.Map[string, string]
	drains        tree.Map[string, *model.Drain]    // by tracker
	users         tree.Map[string, *model.User]     // by fingerprint
	accounts      tree.Map[string, *model.Account]  // by user
	schedules     tree.Map[string, *model.Schedule] // by key
	usage         tree.Map[period, model.Usage]
	// The tasks that wait for their predecessors.
	waiting taskSet

	// What outlives a job's retirement: its status, and its idempotency key.
	retired      tree.Map[model.JobID, retiredJob]
	retiredOrder tree.Map[uint64, model.JobID]
	endToKey     tree.Map[jobEnd, userKey] // of finished jobs

	// Derived from all of the above, but for the pending tasks of a job that follows another task by task.
	pending               taskSet
	unfinished            tree.Map[model.JobID, struct{}]
	finished, unarchived  tree.Map[jobEnd, struct{}]
	seqToJob              tree.Map[uint64, model.JobID]
	keyToJob              tree.Map[userKey, keyedJob]
	generatedKeys         tree.Map[jobEnd, struct{}] // of finished jobs
	userToChosenKeys      tree.Map[string, int]
	outputToJob           tree.Multimap[string, model.JobID] // unfinished; one at most
	ready                 tree.Map[QueueEntry, struct{}]
	userToHolding         tree.Map[string, Holding]
	trackerToInstructed   tree.Multimap[string, model.AttemptID]
	scheduleToJobs        tree.Multimap[string, model.JobID]      // unfinished
	jobToFollowers        tree.Multimap[model.JobID, model.JobID] // task by task
	jobToDependents       tree.Multimap[model.JobID, model.JobID]
	accountToUser         tree.Map[string, string] // by the name in lower case
	uidToUser             tree.Map[uint32, string]
	withoutUID            tree.Map[string, struct{}] // users
	settings              *model.Settings
	bytes, unclaimedBytes uint64
	reservedBytes         uint64
	// lastShareChange is for the scheduler alone, and may differ between replicas.
	lastShareChange *ShareChange

	// These are used only while an entry is being applied.
	wallMS int64
	events []model.Event
	edited map[model.JobID]Job // as they were before the command
	// charges holds sums of usage, by the first of their periods.
	charges map[period]*[chargesPerBlock]model.Usage
}

// New returns the state of a cluster in which nothing has happened.
func New() *State {
	compareJobs := cmp.Compare[model.JobID]
	s := &State{
		format: model.FirstFormat,

		jobs:                       tree.NewMap[model.JobID, Job](compareJobs),
		userToJobs:                 tree.NewMultimap[string](jobEnd.compare),
		trackerToJobsToCleanup:     tree.NewMultimap[string](compareJobs),
		trackerToTasksToCleanup:    tree.NewMultimap[string](model.AttemptID.Compare),
		trackerToMarkedAttempts:    tree.NewMultimap[string](model.AttemptID.Compare),
		attemptToTask:              tree.NewMap[model.AttemptID, *model.Task](model.AttemptID.Compare),
		attemptToTracker:           tree.NewMap[model.AttemptID, string](model.AttemptID.Compare),
		trackerToAttempts:          tree.NewMultimap[string](model.AttemptID.Compare),
		trackerToHeartbeatResponse: tree.NewMap[string, *model.Reply](strings.Compare),
		hostToTrackers:             tree.NewMultimap[string](strings.Compare),
		hostToNode:                 tree.NewMap[string, Node](strings.Compare),
		trackers:                   tree.NewMap[string, *model.Tracker](strings.Compare),
		losses:                     tree.NewMap[string, *model.Loss](strings.Compare),
		trackerToJobs:              tree.NewMultimap[string](compareJobs),
		jobToTrackers:              tree.NewMultimap[model.JobID](strings.Compare),
		trackerToMapOutputs:        tree.NewMultimap[string](model.AttemptID.Compare),
		outputToJob:                tree.NewMultimap[string](compareJobs),
		hostRecords:                tree.NewMap[jobHost, HostRecord](jobHost.compare),
		hostFaults:                 tree.NewMap[string, *model.HostFaults](strings.Compare),
		ready:                      tree.NewMap[QueueEntry, struct{}](QueueEntry.compare),
		userToHolding:              tree.NewMap[string, Holding](strings.Compare),
		trackerToInstructed:        tree.NewMultimap[string](model.AttemptID.Compare),
		scheduleToJobs:             tree.NewMultimap[string](compareJobs),
		jobToFollowers:             tree.NewMultimap[model.JobID](compareJobs),
		schedules:                  tree.NewMap[string, *model.Schedule](strings.Compare),
		usage:                      tree.NewMap[period, model.Usage](period.compare),
		waiting:                    newTaskSet(),
		jobToDependents:            tree.NewMultimap[model.JobID](compareJobs),
		launching:                  tree.NewMap[model.AttemptID, time.Duration](model.AttemptID.Compare),
		taskRecords:                newRecords(),
		chunks:                     tree.NewMap[string, chunk](strings.Compare),
		pending:                    newTaskSet(),
		unfinished:                 tree.NewMap[model.JobID, struct{}](compareJobs),
		keyToJob:                   tree.NewMap[userKey, keyedJob](userKey.compare),
		generatedKeys:              tree.NewMap[jobEnd, struct{}](jobEnd.compare),
		userToChosenKeys:           tree.NewMap[string, int](strings.Compare),
		notices:                    tree.NewMap[ringSlot, *model.Notice](ringSlot.compare),
		settingValues:              tree.NewMap[string, string](strings.Compare),
		drains:                     tree.NewMap[string, *model.Drain](strings.Compare),
		users:                      tree.NewMap[string, *model.User](strings.Compare),
		retired:                    tree.NewMap[model.JobID, retiredJob](compareJobs),
		retiredOrder:               tree.NewMap[uint64, model.JobID](cmp.Compare),
		endToKey:                   tree.NewMap[jobEnd, userKey](jobEnd.compare),
		finished:                   tree.NewMap[jobEnd, struct{}](jobEnd.compare),
		unarchived:                 tree.NewMap[jobEnd, struct{}](jobEnd.compare),
		seqToJob:                   tree.NewMap[uint64, model.JobID](cmp.Compare),
		accounts:                   tree.NewMap[string, *model.Account](strings.Compare),
		accountToUser:              tree.NewMap[string, string](strings.Compare),
		uidToUser:                  tree.NewMap[uint32, string](cmp.Compare),
		withoutUID:                 tree.NewMap[string, struct{}](strings.Compare),
	}
	s.deriveSettings()
	s.noteUser(model.FoundingAdmin)
	return s
}

// Clone returns an independent copy, in constant time. It may run beside
// readers of s, but not beside another Clone.
func (s *State) Clone() *State {
	c := *s
	c.wallMS, c.events, c.edited = 0, nil, nil
	c.jobs = s.jobs.Copy()
	c.userToJobs = s.userToJobs.Copy()
	c.trackerToJobsToCleanup = s.trackerToJobsToCleanup.Copy()
	c.trackerToTasksToCleanup = s.trackerToTasksToCleanup.Copy()
	c.trackerToMarkedAttempts = s.trackerToMarkedAttempts.Copy()
	c.attemptToTask = s.attemptToTask.Copy()
	c.attemptToTracker = s.attemptToTracker.Copy()
	c.trackerToAttempts = s.trackerToAttempts.Copy()
	c.trackerToHeartbeatResponse = s.trackerToHeartbeatResponse.Copy()
	c.hostToTrackers = s.hostToTrackers.Copy()
	c.hostToNode = s.hostToNode.Copy()
	c.trackers = s.trackers.Copy()
	c.losses = s.losses.Copy()
	c.trackerToJobs = s.trackerToJobs.Copy()
	c.jobToTrackers = s.jobToTrackers.Copy()
	c.trackerToMapOutputs = s.trackerToMapOutputs.Copy()
	c.outputToJob = s.outputToJob.Copy()
	c.hostRecords = s.hostRecords.Copy()
	c.hostFaults = s.hostFaults.Copy()
	c.ready = s.ready.Copy()
	c.userToHolding = s.userToHolding.Copy()
	c.trackerToInstructed = s.trackerToInstructed.Copy()
	c.scheduleToJobs = s.scheduleToJobs.Copy()
	c.jobToFollowers = s.jobToFollowers.Copy()
	c.schedules = s.schedules.Copy()
	c.usage = s.usage.Copy()
	c.waiting = taskSet{s.waiting.runs.Copy()}
	c.jobToDependents = s.jobToDependents.Copy()
	c.launching = s.launching.Copy()
	c.taskRecords = s.taskRecords.copy()
	c.chunks = s.chunks.Copy()
	c.pending = taskSet{s.pending.runs.Copy()}
	c.unfinished = s.unfinished.Copy()
	c.keyToJob = s.keyToJob.Copy()
	c.generatedKeys = s.generatedKeys.Copy()
	c.userToChosenKeys = s.userToChosenKeys.Copy()
	c.notices = s.notices.Copy()
	c.settingValues = s.settingValues.Copy()
	c.drains = s.drains.Copy()
	c.users = s.users.Copy()
	c.retired = s.retired.Copy()
	c.retiredOrder = s.retiredOrder.Copy()
	c.endToKey = s.endToKey.Copy()
	c.finished = s.finished.Copy()
	c.unarchived = s.unarchived.Copy()
	c.seqToJob = s.seqToJob.Copy()
	c.accounts = s.accounts.Copy()
	c.accountToUser = s.accountToUser.Copy()
	c.uidToUser = s.uidToUser.Copy()
	c.withoutUID = s.withoutUID.Copy()
	return &c
}

// MapSizes returns the number of entries in each of the eleven maps, by name.
func (s *State) MapSizes() map[string]int {
	return map[string]int{
		"jobs":                       s.jobs.Len(),
		"userToJobs":                 s.userToJobs.Len(),
		"trackerToJobsToCleanup":     s.trackerToJobsToCleanup.Len(),
		"trackerToTasksToCleanup":    s.trackerToTasksToCleanup.Len(),
		"trackerToMarkedAttempts":    s.trackerToMarkedAttempts.Len(),
		"attemptToTask":              s.attemptToTask.Len(),
		"attemptToTracker":           s.attemptToTracker.Len(),
		"trackerToAttempts":          s.trackerToAttempts.Len(),
		"trackerToHeartbeatResponse": s.trackerToHeartbeatResponse.Len(),
		"hostToTrackers":             s.hostToTrackers.Len(),
		"hostToNode":                 s.hostToNode.Len(),
	}
}

// Index is the log index of the last entry applied.
func (s *State) Index() uint64 { return s.index }

// Now is the cluster time of the last entry applied.
func (s *State) Now() time.Duration { return s.now }
