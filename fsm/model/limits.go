package model

import "time"

// Limits on what users submit. They are enforced before a command enters the
// log and never while it is applied, so a later release may raise them.
const (
	MaxTasks        = 10_000_000 // in one job
	MaxRanges       = 10_000     // in one job's array
	MaxRetries      = 1000
	MaxItemBytes    = 64 << 10 // one item
	MaxItemsBytes   = 64 << 20 // all items of a job
	MaxFilesBytes   = 64 << 20 // the archive of a job's shipped files
	MaxSpecBytes    = 224 << 10
	MaxChunkBytes   = 256 << 10 // encoded; also all chunks that ride in one submit
	MaxNameBytes    = 256       // a job's name or idempotency key
	MaxReduces      = 100_000
	MaxColumns      = 1000
	MaxAfter        = 1000 // dependencies of one job
	MaxLabels       = 64   // of a tracker, or that a job requires
	MaxAvoided      = 1000 // labels
	MaxGPUs         = 256  // of a tracker
	MaxMemoryBytes  = 1 << 50
	MaxCommentBytes = 4 << 10
	MaxKillGrace    = time.Hour
	MaxSchedules    = 100_000 // in a cluster
)

// PastLimit reports whether one limit is looser than another, where 0 is none.
func PastLimit[T ~int64 | ~uint32](limit, most T) bool {
	return most != 0 && (limit == 0 || limit > most)
}

// Limits on what the log and the state hold.
const (
	MaxEntryBytes = 512 << 10
	// MaxInlineStdout is the longest stdout that is replicated.
	MaxInlineStdout = 4 << 10
	// MaxStderrTail is how much of a failed attempt's stderr is replicated.
	MaxStderrTail = 1 << 10
	// MaxCauseBytes is the longest explanation that a result carries.
	MaxCauseBytes = 1 << 10
	// MaxInlineBytes is the replicated output of one job past which its further
	// attempts leave theirs on the trackers.
	MaxInlineBytes = 32 << 20
	// MaxReportBytes is the size of all reports in one heartbeat.
	MaxReportBytes = 256 << 10
	// MaxProgressBytes is the size of all progress in one heartbeat.
	MaxProgressBytes = 32 << 10
	// MaxCounters is the most counters that the commands of one job may name, beside
	// the built-in ones. Both shape the state, so changing either needs a new format.
	MaxCounters        = 1000
	maxBuiltInCounters = 100
	// Hadoop cuts a counter's group and name, and a task's status, to these lengths.
	MaxCounterGroupBytes = 128
	MaxCounterNameBytes  = 64
	MaxStatusBytes       = 512
	// MaxLeftovers is how many processes a result names.
	MaxLeftovers = 10
	// MaxStreak is how many failures in a row put a host on a job's blacklist. It too
	// shapes the state.
	MaxStreak = 4
	// MaxUnfetched is the most maps that one reduce names as unfetched.
	MaxUnfetched = 5000
	// MaxSlots is the most slots that one tracker may have.
	MaxSlots = 4096
	// MaxAttemptsHeld is the most attempts that one tracker runs and queues.
	MaxAttemptsHeld = 2 * MaxSlots
	// MaxTrackerNameBytes is the longest name of a tracker or of its host.
	MaxTrackerNameBytes = 253
	// MaxDrains is the most trackers that may be drained, absent ones included.
	MaxDrains = 10_000
	// MaxUsers is the most keys that a cluster issues, revoked ones included.
	MaxUsers = 100_000
)
