package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// The catalog's buckets. A number is a big-endian uint64.
var (
	jobsBucket = []byte("jobs")   // job id to JobSummary
	seqBucket  = []byte("places") // seq to job id
	// trashBucket maps the id of a pruned job to its JobSummary, until its record
	// has been deleted.
	trashBucket  = []byte("trash")
	totalsBucket = []byte("totals") // one Totals, under key 0
	usedBucket   = []byte("used")   // the URL of each history.dir that has held a marker file
)

// Totals sum up a catalog.
type Totals struct {
	// Through is the sequence number up to which the catalog is complete.
	Through uint64
	Jobs    uint64
	// Bytes is the sum of the records' footprints.
	Bytes uint64
}

// A catalog lists the jobs in the history, and where their records are.
type catalog struct{ db *bbolt.DB }

func openCatalog(path string) (c catalog, err error) {
	err = catchPanic(func() error {
		if c.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType}); err != nil {
			return err
		}
		return c.db.Update(func(tx *bbolt.Tx) (err error) {
			for _, name := range [][]byte{jobsBucket, seqBucket, trashBucket, totalsBucket, usedBucket} {
				_, failure := tx.CreateBucketIfNotExists(name)
				err = errors.Join(err, failure)
			}
			return err
		})
	})
	return c, err
}

// catchPanic runs use, and returns a panic or memory fault as an error. That is how bolt reacts
// to a damaged file.
func catchPanic(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the catalog cannot be read (%v)", p)
		}
	}()
	return use()
}

func (c catalog) view(read func(*bbolt.Tx) error) error {
	return catchPanic(func() error { return c.db.View(read) })
}

// update changes the catalog and its totals together.
func (c catalog) update(change func(*bbolt.Tx, *Totals) error) error {
	return catchPanic(func() error {
		return c.db.Update(func(tx *bbolt.Tx) error {
			totals := totalsIn(tx)
			if err := change(tx, &totals); err != nil {
				return err
			}
			encoded, err := binary.Append(nil, binary.BigEndian, totals)
			return errors.Join(err, tx.Bucket(totalsBucket).Put(key(0), encoded))
		})
	})
}

func totalsIn(tx *bbolt.Tx) (t Totals) {
	_, _ = binary.Decode(tx.Bucket(totalsBucket).Get(key(0)), binary.BigEndian, &t) // a new catalog has none
	return t
}

func key(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func decode(value []byte) (*model.JobSummary, error) {
	job := new(model.JobSummary)
	if err := proto.Unmarshal(value, job); err != nil || job.Job.GetArchive() == nil {
		return nil, errors.New("the catalog holds a damaged entry")
	}
	return job, nil
}

func (c catalog) totals() (t Totals, err error) {
	err = c.view(func(tx *bbolt.Tx) error {
		t = totalsIn(tx)
		return nil
	})
	return t, err
}

// add inserts jobs, and records that the catalog is now complete up to the sequence number
// through.
func (c catalog) add(jobs []*model.JobSummary, through uint64) error {
	return c.update(func(tx *bbolt.Tx, totals *Totals) error {
		byID, bySeq := tx.Bucket(jobsBucket), tx.Bucket(seqBucket)
		byID.FillPercent, bySeq.FillPercent = 0.9, 1 // keys come in order, or nearly
		for _, job := range jobs {
			value, err := proto.Marshal(job)
			if err = errors.Join(err, byID.Put(key(job.Job.Id), value), bySeq.Put(key(job.Job.Archive.Seq), key(job.Job.Id))); err != nil {
				return err
			}
			if dir := job.Job.Archive.Dir; dir != "" {
				if err := markUsed(tx, dir); err != nil {
					return err
				}
			}
			totals.Jobs++
			totals.Bytes += job.Job.Archive.Footprint()
		}
		totals.Through = max(totals.Through, through)
		return nil
	})
}

func markUsed(tx *bbolt.Tx, url string) error {
	return tx.Bucket(usedBucket).Put([]byte(url), []byte{1})
}

func (c catalog) use(url string) error {
	return c.update(func(tx *bbolt.Tx, _ *Totals) error { return markUsed(tx, url) })
}

func (c catalog) hasUsed(url string) (used bool, err error) {
	err = c.view(func(tx *bbolt.Tx) error {
		used = tx.Bucket(usedBucket).Get([]byte(url)) != nil
		return nil
	})
	return used, err
}

// resize records the size of a job's new record.
func (c catalog) resize(id model.JobID, bytes uint64) error {
	return c.update(func(tx *bbolt.Tx, totals *Totals) error {
		jobs := tx.Bucket(jobsBucket)
		job, err := decode(jobs.Get(key(uint64(id))))
		if err != nil {
			return err
		}
		totals.Bytes -= job.Job.Archive.Footprint()
		job.Job.Archive.Bytes = bytes
		totals.Bytes += job.Job.Archive.Footprint()
		value, err := proto.Marshal(job)
		return errors.Join(err, jobs.Put(key(uint64(id)), value))
	})
}

// discard takes jobs out of the catalog, and puts in the trash those whose records are deletable.
func (c catalog) discard(jobs []*model.JobSummary, deletable func(*model.Archive) bool) error {
	return c.update(func(tx *bbolt.Tx, totals *Totals) error {
		for _, job := range jobs {
			id := key(job.Job.Id)
			if err := errors.Join(tx.Bucket(jobsBucket).Delete(id), tx.Bucket(seqBucket).Delete(key(job.Job.Archive.Seq))); err != nil {
				return err
			}
			if deletable(job.Job.Archive) {
				value, err := proto.Marshal(job)
				if err = errors.Join(err, tx.Bucket(trashBucket).Put(id, value)); err != nil {
					return err
				}
			}
			totals.Jobs--
			totals.Bytes -= min(totals.Bytes, job.Job.Archive.Footprint())
		}
		return nil
	})
}

// forget takes jobs out of the trash.
func (c catalog) forget(jobs []*model.JobSummary) error {
	return c.update(func(tx *bbolt.Tx, _ *Totals) (err error) {
		for _, job := range jobs {
			err = errors.Join(err, tx.Bucket(trashBucket).Delete(key(job.Job.Id)))
		}
		return err
	})
}

// lookUp finds a job by its id or, given a bare number, the newest that has it.
func (c catalog) lookUp(id model.JobID) (job *model.JobSummary, err error) {
	err = c.view(func(tx *bbolt.Tx) error {
		jobs := tx.Bucket(jobsBucket)
		id = id.Resolve(func(at model.JobID) model.JobID {
			if k, _ := floor(jobs.Cursor(), uint64(at)); k != nil {
				return model.JobID(binary.BigEndian.Uint64(k))
			}
			return 0
		})
		if value := jobs.Get(key(uint64(id))); value != nil {
			job, err = decode(value)
		}
		return err
	})
	return job, err
}

// newestRetry returns the newest job that has an ancestor and an id above after, or nil.
func (c catalog) newestRetry(ancestor, after model.JobID) (job *model.JobSummary, err error) {
	// There may be millions of entries, so only those that hold the ancestor's bytes are decoded.
	encoded := protowire.AppendFixed64(nil, uint64(ancestor))
	err = c.view(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(jobsBucket).Cursor()
		for k, value := cursor.Last(); k != nil && binary.BigEndian.Uint64(k) > uint64(after); k, value = cursor.Prev() {
			if !bytes.Contains(value, encoded) {
				continue
			}
			if found, err := decode(value); err != nil || slices.Contains(found.Job.Ancestors, uint64(ancestor)) {
				job = found
				return err
			}
		}
		return nil
	})
	return job, err
}

// floor moves a cursor to the greatest key at or below n.
func floor(cursor *bbolt.Cursor, n uint64) (k, value []byte) {
	switch k, value = cursor.Seek(key(n)); {
	case k == nil:
		return cursor.Last()
	case binary.BigEndian.Uint64(k) > n:
		return cursor.Prev()
	default:
		return k, value
	}
}

// A scan is an order in which to read the catalog. It returns the first entry, and a function
// for each next one. Both give nil at the end.
type scan func(*bbolt.Tx) (value []byte, next func() []byte)

func newestFrom(id model.JobID) scan {
	return func(tx *bbolt.Tx) ([]byte, func() []byte) {
		cursor := tx.Bucket(jobsBucket).Cursor()
		return valueOf(floor(cursor, uint64(id))), func() []byte { return valueOf(cursor.Prev()) }
	}
}

func afterSeq(seq uint64) scan {
	return func(tx *bbolt.Tx) ([]byte, func() []byte) {
		cursor, jobs := tx.Bucket(seqBucket).Cursor(), tx.Bucket(jobsBucket)
		return jobs.Get(valueOf(cursor.Seek(key(seq + 1)))), func() []byte { return jobs.Get(valueOf(cursor.Next())) }
	}
}

func latestFirst(tx *bbolt.Tx) ([]byte, func() []byte) {
	cursor, jobs := tx.Bucket(seqBucket).Cursor(), tx.Bucket(jobsBucket)
	return jobs.Get(valueOf(cursor.Last())), func() []byte { return jobs.Get(valueOf(cursor.Prev())) }
}

func trashAfter(id model.JobID) scan {
	return func(tx *bbolt.Tx) ([]byte, func() []byte) {
		cursor := tx.Bucket(trashBucket).Cursor()
		return valueOf(cursor.Seek(key(uint64(id) + 1))), func() []byte { return valueOf(cursor.Next()) }
	}
}

func valueOf(_, value []byte) []byte { return value }

// each yields a scan's jobs from one transaction, and sets *failure if an error ends it early.
// The loop's body must not write to the catalog.
func (c catalog) each(w scan, failure *error) iter.Seq[*model.JobSummary] {
	return func(yield func(*model.JobSummary) bool) {
		*failure = c.view(func(tx *bbolt.Tx) error {
			for value, next := w(tx); value != nil; value = next() {
				job, err := decode(value)
				if err != nil || !yield(job) {
					return err
				}
			}
			return nil
		})
	}
}

// first returns up to limit jobs of a scan, and stops at the first that is not wanted.
func (c catalog) first(w scan, limit int, wanted func(*model.Job) bool) (jobs []*model.JobSummary, err error) {
	for job := range c.each(w, &err) {
		if len(jobs) == limit || !wanted(job.Job) {
			break
		}
		jobs = append(jobs, job)
	}
	return jobs, err
}

func always(*model.Job) bool { return true }
