package sweep

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

const (
	// MaxJobs is how many jobs, keys or chunks one sweep deals with.
	MaxJobs = 1000

	// An idempotency key outlives its job by keyLife. A generated one goes sooner once there
	// are more than maxGeneratedKeys such, but not while its client may still be retrying.
	keyLife          = 24 * time.Hour
	maxGeneratedKeys = 10_000
	generatedKeyLife = 5 * time.Minute

	// An uploaded chunk that no job refers to is dropped after chunkLife, or sooner while the state is
	// near its budget.
	chunkLife      = 10 * time.Minute
	shortChunkLife = 30 * time.Second
)

// NearBudget reports whether the state takes over 90% of state.max-bytes. Finished jobs are then retired
// until it takes 75%.
func NearBudget(s *state.State) bool { return s.CommittedBytes() > s.Settings().StateMaxBytes/10*9 }

// RetireJobs returns the jobs to retire, by cause: age, their user's cap, and the
// state's budget.
func RetireJobs(s *state.State) []*model.RetireJobs {
	if !anyMayLeaveMemory(s) {
		return nil
	}
	settings, perUser := s.Settings(), s.FinishedByUser()
	old := &model.RetireJobs{Reason: fmt.Sprintf("ended more than %s ago (retire.after)", settings.RetireAfter)}
	surplus := &model.RetireJobs{Reason: fmt.Sprintf("their user had more than %d finished jobs (retire.per-user)", settings.RetirePerUser)}
	heavy := &model.RetireJobs{Reason: fmt.Sprintf("the state held %s of its %s (state.max-bytes)",
		humanize.IBytes(s.CommittedBytes()), humanize.IBytes(settings.StateMaxBytes))}

	var excess, freed uint64
	if NearBudget(s) {
		excess = s.CommittedBytes() - settings.StateMaxBytes/4*3
	}
	left, retries := MaxJobs, &inheritance{state: s}
	for job := range s.Finished() {
		if !mayLeaveMemory(s, job, retries) {
			continue
		}
		var cause *model.RetireJobs
		switch {
		case s.Now()-time.Duration(job.EndedAt) > settings.RetireAfter:
			cause = old
		case perUser[job.User] > settings.RetirePerUser:
			cause = surplus
		case freed < excess:
			cause = heavy
		default:
			continue
		}
		cause.Jobs = append(cause.Jobs, job.Id)
		perUser[job.User]--
		freed += job.Bytes()
		if left--; left == 0 {
			break
		}
	}

	var commands []*model.RetireJobs
	for _, cause := range []*model.RetireJobs{old, surplus, heavy} {
		if len(cause.Jobs) > 0 {
			commands = append(commands, cause)
		}
	}
	return commands
}

// CanFree reports whether RetireJobs could free so many bytes now.
func CanFree(s *state.State, bytes uint64) bool {
	if !anyMayLeaveMemory(s) {
		return false
	}
	var freed uint64
	retries := &inheritance{state: s}
	for job := range s.Finished() {
		if mayLeaveMemory(s, job, retries) {
			freed += job.Bytes()
		}
		if freed >= bytes {
			return true
		}
	}
	return false
}

// anyMayLeaveMemory saves a look at each finished job. While the history is down, there may be very many.
func anyMayLeaveMemory(s *state.State) bool {
	return !s.Settings().HistoryActive || uint64(s.Sizes().Finished) > s.Unstored()
}

// mayLeaveMemory reports whether a finished job can be retired without losing its record. A job that has a
// sequence number must wait until a majority has stored it, even if the history has since been turned off:
// the jobtrackers write records from memory. A job with no record also stays while a retry needs its tasks.
func mayLeaveMemory(s *state.State, job state.Job, retries *inheritance) bool {
	switch {
	case hasRecord(s, job):
		return true
	case job.Archive == nil && s.Settings().HistoryActive, job.Archive.GetSeq() > s.History().Stored:
		return false
	default:
		return !retries.needs(job.ID())
	}
}

// Forget returns the command that drops old entries of the retired cache, expired idempotency keys,
// abandoned chunks, old faults of hosts and trackers that were lost long ago. It returns nil if nothing is due.
func Forget(s *state.State) *model.Forget {
	f, sizes := new(model.Forget), s.Sizes()
	for _, id := range s.RetiredOrder() {
		if sizes.Retired-len(f.Retired) <= s.Settings().RetireCache || len(f.Retired) == MaxJobs {
			break
		}
		f.Retired = append(f.Retired, uint64(id))
	}
	f.Keys = expiredKeys(s)
	life := chunkLife
	if NearBudget(s) {
		life = shortChunkLife
	}
	for digest, putAt := range s.UnclaimedChunks() {
		if s.Now()-putAt > life && len(f.Chunks) < MaxJobs {
			f.Chunks = append(f.Chunks, []byte(digest))
		}
	}
	for host, faults := range s.HostFaults() {
		if !slices.ContainsFunc(faults.At, func(at int64) bool { return s.Now()-time.Duration(at) <= s.Settings().GraylistWindow }) && len(f.Hosts) < maxTrackers {
			f.Hosts = append(f.Hosts, host)
		}
	}
	f.LostTrackers = expiredLosses(s)
	if proto.Size(f) == 0 {
		return nil
	}
	return f
}

// expiredKeys returns the ends of the jobs whose idempotency keys are to be forgotten.
func expiredKeys(s *state.State) (ends []*model.JobEnd) {
	for end := range s.FinishedKeys() {
		if s.Now()-time.Duration(end.At) <= keyLife || len(ends) == MaxJobs {
			break
		}
		ends = append(ends, end)
	}
	surplus := s.Sizes().GeneratedKeys - maxGeneratedKeys
	for end := range s.GeneratedKeys() {
		age := s.Now() - time.Duration(end.At)
		if surplus--; surplus < 0 || age <= generatedKeyLife || len(ends) == MaxJobs {
			break
		} else if age <= keyLife { // or else it is listed already
			ends = append(ends, end)
		}
	}
	return ends
}
