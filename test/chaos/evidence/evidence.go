// Package evidence holds what a run leaves to be judged. The workload and the faults
// write it, and the checks and the report only read it.
package evidence

import (
	"time"

	"github.com/drover/drover/node/api"
)

// A Run is everything that was done to a cluster, and seen of it.
type Run struct {
	Seed                  uint64
	Jobtrackers, Trackers int
	Began, Ended          time.Time
	// Grace is the cluster's tracker.grace.
	Grace time.Duration
	// Retain is its history.retain, or 0 if the history keeps every record.
	Retain time.Duration
	// Upgrades means that its daemons begin on the last release.
	Upgrades bool
	// LeftOut says which faults this machine could not inject, and why.
	LeftOut string

	Calls  []Call
	Orders map[string]Order // by idempotency key
	Ledger []Mark
	Faults []Fault

	// These are read from the healed cluster, and from its logs. A run that is cut
	// short has not Collected its jobs, ledger or litter.
	Collected        bool
	Jobs             []Job
	Schedule         Schedule
	Leaders          []Leader
	SnapshotInstalls int
	Reclaims         int      // lost attempts that a tracker kept when it returned
	Litter           []string // processes and files that should be gone
}

// A Verb is a kind of call.
type Verb string

// The first four are about the job with a key, and the rest about the setting.
const (
	Submit Verb = "submit"
	Read   Verb = "read"
	Kill   Verb = "kill"
	Wait   Verb = "wait"
	Set    Verb = "set"
	Get    Verb = "get"
)

// A Call is one request of one client, with all its retries.
type Call struct {
	Client       int
	Verb         Verb
	Key          string
	Began, Ended time.Time
	// Unknown means that it had no answer, and may take effect at any later time.
	Unknown bool   `json:",omitempty"`
	Err     string `json:",omitempty"` // a refusal
	// NotFound means that the refusal was for a job that the cluster does not have.
	NotFound bool `json:",omitempty"`

	Value   string         `json:",omitempty"` // that a setting was given, or had
	Job     Progress       `json:",omitzero"`
	Created bool           `json:",omitempty"` // the submit was the first with its key
	Printed map[int]string `json:",omitempty"` // the stdout that a wait was given, by task
}

// Progress is how far a job was seen to have come. A submit sees only the id.
type Progress struct {
	ID    string
	Done  int    // tasks that have ended
	Final string // its state, once it has ended
}

// An Order is what a client asked of a job.
type Order struct {
	Tasks      int
	OnLostFail bool
	Retries    int
	// Doomed is the number of a task that always fails, or 0.
	Doomed int
	// Yield is what a MapReduce job must come to.
	Yield *Yield `json:",omitempty"`
}

// A Yield is the output of a word count.
type Yield struct {
	Files map[string]string // their digests, by name
	Words int64             // by its mappers' counter
}

// A Mark is a line that a task wrote to the ledger. It owes nothing to the cluster's records.
type Mark struct {
	End           bool // or else its start
	Job, Tracker  string
	Task, Attempt int
	At            time.Time
}

// A Job is the cluster's record of one. Its name is its idempotency key. It is read from the
// healed cluster, and also soon after its end in a run that prunes the history.
type Job struct {
	*api.Job
	Tasks []*api.Task
	Yield *Yield `json:",omitempty"`
	// Kept is what its tasks have left on the trackers, by task, as read while one tracker was down.
	Kept map[int]Kept `json:",omitempty"`
	// Missed is when the healed cluster turned out to have the record no longer. The fields
	// above are then from the early reading.
	Missed time.Time `json:",omitzero"`
	// Early is that reading, if the healed cluster gave another.
	Early *Job `json:",omitempty"`
}

// Kept is a task's log and file, or why they could not be read.
type Kept struct{ Log, File, Err string }

// LeavesOutput reports whether a task of a command job writes its Result to a log and a file too.
func LeavesOutput(task int) bool { return task%2 == 1 }

// A Schedule is what came of the one that ticks throughout a run.
type Schedule struct {
	// From is a tick that was still to come when the schedule was first seen. It is zero if it never was.
	From   time.Time
	Period time.Duration
	// Fired is how many jobs the schedule itself has counted. Jobs holds those that the cluster has or had, and
	// they are not among the run's.
	Fired  int
	Jobs   []*api.Job
	Ledger []TickMark
}

// A TickMark is a line that a task of the schedule wrote as it started.
type TickMark struct {
	Job  string
	Tick time.Time
}

// A Fault is one injection.
type Fault struct {
	Kind, Victims string
	// The cluster was whole again at Settled.
	Began, Healed, Settled time.Time
	// Harms names the trackers whose attempts it may rightly cost.
	Harms []string
	// Erases means that those trackers lose data from their disks.
	Erases bool
	// Alone means that no other fault overlapped it, and Survivable that it leaves a
	// majority alive and connected.
	Alone, Survivable bool
}

// A Leader is a jobtracker's word on who won a term.
type Leader struct {
	Name string
	Term uint64
	At   time.Time
}
