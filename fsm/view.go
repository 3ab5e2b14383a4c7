package fsm

import (
	"encoding/hex"
	"iter"
	"math"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/drover/drover/fsm/internal/schedule"
	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A View is the state at one log index. It never changes, and is safe for
// concurrent use.
type View struct {
	state    *state.State
	cloning  sync.Mutex
	outdated chan struct{}
}

// Outdated returns a channel that is closed once the replica has a later state.
func (v *View) Outdated() <-chan struct{} { return v.outdated }

// A Job is a job's progress together with its spec.
type Job = state.Job

// Index is the log index of the last entry that the view includes.
func (v *View) Index() uint64 { return v.state.Index() }

// Now is the cluster time of that entry.
func (v *View) Now() time.Duration { return v.state.Now() }

// Job returns a job by its id or, given a bare number, the newest that has it.
func (v *View) Job(id model.JobID) (Job, bool) { return v.state.Job(id) }

// JobWithKey returns the job that a user's idempotency key names, if it does.
func (v *View) JobWithKey(user, key string) (model.JobID, bool) { return v.state.JobWithKey(user, key) }

// Jobs yields the jobs at or below an id, newest first.
func (v *View) Jobs(from model.JobID) iter.Seq2[model.JobID, Job] { return v.state.Jobs(from) }

// UnfinishedJobs yields the unfinished jobs at or below an id, newest first.
func (v *View) UnfinishedJobs(from model.JobID) iter.Seq2[model.JobID, Job] {
	return v.state.UnfinishedJobs(from)
}

// FinishedJobs yields a user's finished jobs, the last to end first.
func (v *View) FinishedJobs(user string) iter.Seq2[model.JobID, Job] {
	return v.state.FinishedJobs(user)
}

// Retired returns a job in the retired cache, as Job does one in memory, or nil.
func (v *View) Retired(id model.JobID) *model.JobSummary { return v.state.Retired(id) }

// RetiredJobs yields the retired cache at or below an id, newest first.
func (v *View) RetiredJobs(from model.JobID) iter.Seq[*model.JobSummary] {
	return v.state.RetiredJobs(from)
}

// JobNotices returns what is kept of a job's events after a seq, oldest first.
func (v *View) JobNotices(job Job, after uint64) []*model.Notice {
	return v.state.JobNotices(job.ID(), after)
}

// ClusterNotices returns what is kept of the cluster's events after a seq, oldest first.
func (v *View) ClusterNotices(after uint64) []*model.Notice { return v.state.ClusterNotices(after) }

// Settings returns the cluster's settings. The pointer changes when they do.
func (v *View) Settings() *model.Settings { return v.state.Settings() }

// Setting returns a setting's value as it was given, or else its default.
func (v *View) Setting(setting model.Setting) string {
	if value, ok := v.state.Setting(setting.Key); ok {
		return value
	}
	return setting.DefaultFor(v.TrackerCount())
}

// Task returns the task at an index below the job's number of tasks.
func (v *View) Task(job Job, index uint32) *model.Task {
	return v.state.Task(model.TaskID{Job: job.ID(), Index: index})
}

// Item returns what stands for {} in that task.
func (v *View) Item(job Job, index uint32) []byte { return v.state.Item(job.Spec, index) }

// Chunk returns the chunk that ref names, or nil.
func (v *View) Chunk(ref *model.ChunkRef) *model.Chunk { return v.state.Chunk(ref) }

// Tracker returns the registered tracker of that name, or nil.
func (v *View) Tracker(name string) *model.Tracker { return v.state.Tracker(name) }

// Trackers yields the registered trackers, by name.
func (v *View) Trackers() iter.Seq2[string, *model.Tracker] { return v.state.Trackers() }

// TrackerCount returns how many trackers are registered, in constant time.
func (v *View) TrackerCount() int { return v.state.TrackerCount() }

// Loss returns the record of a tracker that was given up for its silence and has not returned, or nil.
func (v *View) Loss(tracker string) *model.Loss { return v.state.Loss(tracker) }

// Losses yields all those records, by tracker.
func (v *View) Losses() iter.Seq2[string, *model.Loss] { return v.state.Losses() }

// Hosts is the number of hosts that have a tracker.
func (v *View) Hosts() int { return v.state.Hosts() }

// Attempts yields the running attempts of a tracker.
func (v *View) Attempts(tracker string) iter.Seq[model.AttemptID] { return v.state.Attempts(tracker) }

// Running returns an attempt that runs, or nil.
func (v *View) Running(id model.AttemptID) *model.Attempt { return v.state.Running(id) }

// AttemptsFrom yields the running attempts of a job and of all later ones, with their tasks.
func (v *View) AttemptsFrom(job model.JobID) iter.Seq2[model.AttemptID, *model.Task] {
	return v.state.AttemptsFrom(job)
}

// TakesInstructions reports whether a running attempt can be signalled, and given a new time limit. It cannot
// on a tracker of format 1, nor while that is the active format.
func (v *View) TakesInstructions(id model.AttemptID) bool { return v.state.TakesInstructions(id) }

// JobsOn yields the unfinished jobs that a tracker has had an attempt of.
func (v *View) JobsOn(tracker string) iter.Seq[model.JobID] { return v.state.JobsOn(tracker) }

// MapOutputs yields the finished maps whose output a tracker holds for reduces.
func (v *View) MapOutputs(tracker string) iter.Seq[model.AttemptID] {
	return v.state.MapOutputs(tracker)
}

// HoldsMapOutput reports whether an attempt is among a tracker's MapOutputs.
func (v *View) HoldsMapOutput(tracker string, attempt model.AttemptID) bool {
	return v.state.HoldsMapOutput(tracker, attempt)
}

// RunsOn reports whether an attempt is running, and on this tracker.
func (v *View) RunsOn(attempt model.AttemptID, tracker string) bool {
	return v.state.RunsOn(attempt, tracker)
}

// SlotsOf is how many slots a user's attempts hold.
func (v *View) SlotsOf(user string) int { return v.state.SlotsOf(user) }

// Blacklists yields each unfinished job with each host on which its last four attempts failed.
func (v *View) Blacklists() iter.Seq2[model.JobID, string] { return v.state.Blacklists() }

// Faults returns how many recent jobs have found each host broken, and the same for those
// hosts alone that are graylisted for it. now is cluster time.
func (v *View) Faults(now time.Duration) (all, graylisted map[string]int) {
	return schedule.Faults(v.state, now), schedule.Graylist(v.state, now)
}

// Drain returns the drain of a tracker, or nil.
func (v *View) Drain(tracker string) *model.Drain { return v.state.Drain(tracker) }

// Drains yields every drain by tracker, also those of trackers that are not registered.
func (v *View) Drains() iter.Seq2[string, *model.Drain] { return v.state.Drains() }

// SafeMode returns why the cluster is in safe mode, or "" if it is not.
func (v *View) SafeMode() string { return v.state.SafeMode() }

// User returns the key that has a fingerprint, or nil if none was issued.
func (v *View) User(fingerprint string) *model.User { return v.state.User(fingerprint) }

// KeySuspended reports whether a key is refused until safe mode is left, after a restore or a recovery.
func (v *View) KeySuspended(fingerprint string) bool { return v.state.KeySuspended(fingerprint) }

// KeysSuspended reports whether users' keys are refused, after a restore or a recovery.
func (v *View) KeysSuspended() bool { return v.state.KeysSuspended() }

// Overruns reports whether a job starts no more tasks, because their records have filled the state.
func (v *View) Overruns(job Job) bool { return v.state.Overruns(job) }

// Users yields every key that was issued, revoked ones included, by fingerprint.
func (v *View) Users() iter.Seq2[string, *model.User] { return v.state.Users() }

// Totals sums up what a cluster has, and has to do.
type Totals struct {
	Trackers, LostTrackers, Hosts, Slots       int
	UnfinishedJobs, RunningTasks, PendingTasks int
	// ReadyTasks are the pending ones that wait only for a tracker, and not for a release or another task.
	ReadyTasks int
	// PendingJobs are the unfinished ones that have not started.
	PendingJobs int
	// FinishedJobs are in memory, and UnstoredJobs are those whose records are not yet safe.
	FinishedJobs, UnstoredJobs, RetiredJobs int
	// Bytes is what counts against the state's budget.
	Bytes uint64
}

// Totals visits every tracker and every unfinished job.
func (v *View) Totals() Totals {
	sizes := v.state.Sizes()
	t := Totals{Hosts: v.state.Hosts(), LostTrackers: sizes.Losses, FinishedJobs: sizes.Finished, RetiredJobs: sizes.Retired, Bytes: v.state.CommittedBytes()}
	if v.Settings().HistoryActive {
		t.UnstoredJobs = int(v.state.Unstored())
	}
	for _, tracker := range v.Trackers() {
		t.Trackers++
		t.Slots += int(tracker.Slots)
	}
	for _, job := range v.UnfinishedJobs(math.MaxUint64) {
		if t.UnfinishedJobs++; job.State == model.State_PENDING {
			t.PendingJobs++
		}
		t.RunningTasks += int(job.Counts.Running)
		t.PendingTasks += int(job.Counts.Pending)
		t.ReadyTasks += job.Startable()
	}
	return t
}

// MapSizes returns the number of entries in each of the eleven object maps, by name.
func (v *View) MapSizes() map[string]int { return v.state.MapSizes() }

// Rack returns the rack of a host that has a tracker.
func (v *View) Rack(host string) string { return v.state.Node(host).Rack }

// Check tests every invariant of the state. It takes time in proportion to its size.
func (v *View) Check() error { return v.state.Check() }

// Digest is the same for all replicas at one index.
func (v *View) Digest() string {
	hash := xxhash.New()
	_ = v.state.Save(hash) // a hash takes every write
	return hex.EncodeToString(hash.Sum(nil))
}
