package history

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover/drover/fsm/model"
)

// The catalog has no index of which jobs refer to which. These searches read every entry that is newer than a job,
// and are quick because they decode only those that contain certain bytes.

// Referrers returns the jobs that follow the job id or descend from it by retries, oldest first.
func (s *Store) Referrers(id model.JobID) ([]*model.JobSummary, error) {
	return s.catalog.search(id, [][]byte{protowire.AppendFixed64(nil, uint64(id))}, func(j *model.Job) bool {
		return slices.Contains(j.Dependencies, uint64(id)) || slices.Contains(j.Ancestors, uint64(id))
	})
}

// RetriesAndUnmet returns the jobs newer than id that are retries, or have an unmet dependency, oldest first.
func (s *Store) RetriesAndUnmet(id model.JobID) ([]*model.JobSummary, error) {
	tag := func(field protoreflect.Name) []byte {
		return protowire.AppendTag(nil, new(model.Job).ProtoReflect().Descriptor().Fields().ByName(field).Number(), protowire.BytesType)
	}
	return s.catalog.search(id, [][]byte{tag("ancestors"), tag("unmet")}, func(j *model.Job) bool { return len(j.Ancestors)+len(j.Unmet) > 0 })
}

// search returns the wanted jobs with an id above after. The entry of each must contain one of the patterns.
func (c catalog) search(after model.JobID, patterns [][]byte, wanted func(*model.Job) bool) (jobs []*model.JobSummary, err error) {
	err = c.view(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(jobsBucket).Cursor()
		for k, value := cursor.Seek(key(uint64(after) + 1)); k != nil; k, value = cursor.Next() {
			if !slices.ContainsFunc(patterns, func(pattern []byte) bool { return bytes.Contains(value, pattern) }) {
				continue
			}
			if job, err := decode(value); err != nil {
				return err
			} else if wanted(job.Job) {
				jobs = append(jobs, job)
			}
		}
		return nil
	})
	return jobs, err
}
