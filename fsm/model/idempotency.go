package model

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
)

const generatedKeyBytes = 26

// IsGeneratedKey reports whether an idempotency key has the form of those that the client
// makes up when it is given none: 26 characters of base32, as from crypto/rand.Text. Such
// a key only has to outlast the retries of one call, so the cluster forgets it sooner than
// one that a user chose.
func IsGeneratedKey(key string) bool {
	return len(key) == generatedKeyBytes && strings.Trim(key, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// WorkDigest is equal for two specs that run the same commands on the same items. A submit
// that repeats an idempotency key must match the first in this. All else may differ, such as
// the folder, the environment and the shipped files, since those vary from machine to machine.
//
// Snapshots hold these digests, so what goes into one must not change.
func (s *JobSpec) WorkDigest() uint64 {
	work := &JobSpec{Command: s.GetCommand(), Shell: s.GetShell(), Ranges: s.GetRanges(), Items: s.GetItems(), Columns: s.GetColumns()}
	if m := s.GetMapReduce(); m != nil {
		work.MapReduce = &MapReduce{Mapper: m.Mapper, Combiner: m.Combiner, Reducer: m.Reducer, Aggregate: m.Aggregate}
	}
	if of := s.GetRetry().GetOf(); of != 0 {
		work.Retry = &Retry{Of: of}
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(work) // only a string can fail, and there is none
	return xxhash.Sum64(encoded)
}

// A KeyReusedError refuses a submit whose idempotency key names a job with another WorkDigest.
type KeyReusedError struct{ Key, Job string }

func (e *KeyReusedError) Error() string {
	return fmt.Sprintf("the idempotency key %q belongs to %s, which has another command or other items; give a new key to run this one", e.Key, e.Job)
}
