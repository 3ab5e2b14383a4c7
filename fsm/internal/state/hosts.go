package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// keptFaults is how many of a host's latest faults are kept. Changing it needs a new format.
const keptFaults = 32

// A HostRecord says how one job's attempts have fared on one host.
type HostRecord struct {
	// Streak is how many attempts in a row have failed, up to model.MaxStreak.
	Streak uint32
	// Succeeded means that at least one attempt has.
	Succeeded bool
}

// Blacklisted reports whether so many attempts in a row have failed that the job avoids the host.
func (s HostRecord) Blacklisted() bool { return s.Streak >= model.MaxStreak }

type jobHost struct {
	job  model.JobID
	host string
}

func (a jobHost) compare(b jobHost) int {
	return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.host, b.host))
}

// HostRecord returns how an unfinished job has fared on a host.
func (s *State) HostRecord(job model.JobID, host string) HostRecord {
	return s.hostRecords.At(jobHost{job, host})
}

// Blacklists yields each unfinished job with each host that it has blacklisted.
func (s *State) Blacklists() iter.Seq2[model.JobID, string] {
	return func(yield func(model.JobID, string) bool) {
		for key, onHost := range s.hostRecords.All() {
			if onHost.Blacklisted() && !yield(key.job, key.host) {
				return
			}
		}
	}
}

// HostFaults yields the times of the faults of each host that has any.
func (s *State) HostFaults() iter.Seq2[string, *model.HostFaults] { return s.hostFaults.All() }

// recordOutcome adds an attempt's outcome to its job's HostRecord for the tracker's host.
func (s *State) recordOutcome(job model.JobID, tracker string, outcome model.Result_Outcome) {
	key := jobHost{job, s.trackers.At(tracker).GetHost()}
	before := s.hostRecords.At(key)
	after := before
	switch outcome {
	case model.Result_SUCCEEDED:
		after = HostRecord{Succeeded: true}
	case model.Result_FAILED:
		after.Streak = min(after.Streak+1, model.MaxStreak)
	default:
	}
	if after != before {
		s.hostRecords.Set(key, after)
	}
}

// blameHosts drops the host records of a job that has ended. A host that the job had blacklisted gets a
// fault if the tasks were evidently not to blame: either the job succeeded in the end, or it had successes
// elsewhere and none on that host.
func (s *State) blameHosts(job Job) {
	var hosts []jobHost
	for key := range s.hostRecords.From(jobHost{job: job.ID()}) {
		if key.job != job.ID() {
			break
		}
		hosts = append(hosts, key)
	}
	worked := slices.ContainsFunc(hosts, func(key jobHost) bool { return s.hostRecords.At(key).Succeeded })
	for _, key := range hosts {
		if onHost := s.hostRecords.At(key); onHost.Blacklisted() && worked && (!onHost.Succeeded || job.State == model.State_SUCCEEDED) {
			at := s.hostFaults.At(key.host).GetAt()
			s.hostFaults.Set(key.host, &model.HostFaults{Host: key.host, At: slices.Concat(at[max(0, len(at)-keptFaults+1):], []int64{int64(s.now)})})
		}
		s.hostRecords.Delete(key)
	}
}
