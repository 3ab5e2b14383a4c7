package state

import (
	"cmp"
	"iter"

	"github.com/drover/drover/fsm/model"
)

// A userKey is an idempotency key, which is unique only for its user.
type userKey struct{ user, key string }

func (a userKey) compare(b userKey) int {
	return cmp.Or(cmp.Compare(a.user, b.user), cmp.Compare(a.key, b.key))
}

func keyOf(job Job) userKey { return userKey{job.User, job.IdempotencyKey} }

// A keyedJob is the job that an idempotency key names.
type keyedJob struct {
	id model.JobID
	// work is the WorkDigest of its spec, once the job has left memory. It stays 0 for one
	// that left under format 1.
	work uint64
}

// JobWithKey returns the job that a user's idempotency key names, if it does.
func (s *State) JobWithKey(user, key string) (model.JobID, bool) {
	job, ok := s.keyToJob.Get(userKey{user, key})
	return job.id, ok
}

// KeyNamesOtherWork reports whether a submit repeats the idempotency key of a job that has
// another command or other items.
func (s *State) KeyNamesOtherWork(c *model.SubmitJob) bool {
	first := s.keyToJob.At(userKey{c.User, c.IdempotencyKey})
	if job, ok := s.jobs.Get(first.id); ok {
		first.work = job.Spec.WorkDigest()
	}
	return first.work != 0 && first.work != c.Spec.WorkDigest()
}

// ChosenKeys counts the remembered idempotency keys that a user chose, as opposed to those that the client
// generated.
func (s *State) ChosenKeys(user string) int { return s.userToChosenKeys.At(user) }

// FinishedKeys yields the ends of the finished jobs whose idempotency keys are
// still known, earliest first.
func (s *State) FinishedKeys() iter.Seq[*model.JobEnd] { return endsOf(s.endToKey.All()) }

// GeneratedKeys yields those of the FinishedKeys that are generated.
func (s *State) GeneratedKeys() iter.Seq[*model.JobEnd] { return endsOf(s.generatedKeys.All()) }

func endsOf[V any](entries iter.Seq2[jobEnd, V]) iter.Seq[*model.JobEnd] {
	return func(yield func(*model.JobEnd) bool) {
		for end := range entries {
			if !yield(end.message()) {
				return
			}
		}
	}
}

func (s *State) addKey(key userKey, job keyedJob) {
	s.keyToJob.Set(key, job)
	s.countKey(key, +1)
}

// startKeyExpiry lists the key of a job that has ended among those that a sweeper may forget.
func (s *State) startKeyExpiry(key userKey, end jobEnd) {
	s.endToKey.Set(end, key)
	if model.IsGeneratedKey(key.key) {
		s.generatedKeys.Set(end, struct{}{})
	}
}

// keepWorkDigest lets a repeated submit be compared with a job that is leaving memory.
func (s *State) keepWorkDigest(job Job) {
	if s.format >= 2 && s.endToKey.Has(endOf(job)) {
		s.keyToJob.Set(keyOf(job), keyedJob{job.ID(), job.Spec.WorkDigest()})
	}
}

func (s *State) forgetKey(end jobEnd) {
	if key, ok := s.endToKey.Get(end); ok {
		s.keyToJob.Delete(key)
		s.endToKey.Delete(end)
		s.generatedKeys.Delete(end)
		s.countKey(key, -1)
	}
}

func (s *State) countKey(key userKey, change int) {
	if model.IsGeneratedKey(key.key) {
		return
	}
	if sum := s.userToChosenKeys.At(key.user) + change; sum != 0 {
		s.userToChosenKeys.Set(key.user, sum)
	} else {
		s.userToChosenKeys.Delete(key.user)
	}
}
