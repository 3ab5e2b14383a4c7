package spool

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/drover/drover/fsm/model"
)

const (
	// queueLimit is how many candidates for deletion one scan of the spool remembers.
	queueLimit = 1 << 15
	// An admin may delete files too, so the running total can be wrong. The spool is recounted
	// every recountInterval. It is also recounted before deleting to meet the budget, provided
	// that counting takes under 1/recountShare of the time.
	recountInterval = time.Hour
	recountShare    = 100
)

// Retention says how much output is kept.
type Retention struct {
	// Retain is how long a job's output outlives the job.
	Retain   time.Duration
	MaxBytes int64
}

// Forever is the retention that deletes nothing.
var Forever = Retention{Retain: math.MaxInt64, MaxBytes: math.MaxInt64}

// Usage is the outcome of a sweep. Bytes are counted in whole blocks.
type Usage struct {
	Kept int64
	// Expired was deleted for its age, and Evicted for the budget.
	Expired, Evicted int64
	// Full says that the stdout and files of jobs that have not ended are alone past the budget.
	Full bool
}

// A Cleaner deletes a spool's old output. Its memory is bounded, since it knows
// only the oldest files, and reads the disk again when it has used those up.
//
// A spool that is written must have one. It is not safe for concurrent use.
type Cleaner struct {
	spool *Spool

	countedBytes                int64 // folders, and the files of attempts that have ended
	runningResults, runningLogs int64
	logs                        queue // by last write
	ended                       queue // jobs, by their end

	countedAt time.Time
	countTook time.Duration
}

// NewCleaner returns the cleaner of a spool.
func NewCleaner(s *Spool) *Cleaner {
	return &Cleaner{spool: s, logs: queue{limit: queueLimit}, ended: queue{limit: queueLimit}}
}

// Sweep deletes the output of jobs that ended too long ago. Then, while the
// spool is past its budget, it deletes logs, oldest first, and after them the
// stdout and files of the jobs that ended first. It spares running attempts.
//
// After an error, the next sweep goes on with other files.
func (w *Cleaner) Sweep(ctx context.Context, now time.Time, r Retention) (Usage, error) {
	w.countRecent()
	if age := time.Since(w.countedAt); age > recountInterval || w.kept() > r.MaxBytes && age/recountShare > w.countTook {
		if err := w.recount(ctx); err != nil {
			return Usage{Kept: w.kept()}, err
		}
	}
	var usage Usage
	for {
		var err error
		switch over := w.kept() > r.MaxBytes; {
		case ctx.Err() != nil:
			err = ctx.Err()
		case w.ended.needsRefill():
			err = w.recount(ctx)
		case len(w.ended.entries) > 0 && now.Sub(time.Unix(0, w.ended.entries[0].at)) >= r.Retain:
			err = w.dropOldestJob(ctx, math.MinInt64, &usage.Expired)
		case over && w.logs.needsRefill():
			err = w.recount(ctx)
		case over && len(w.logs.entries) > 0:
			err = w.dropOldestLog(&usage.Evicted)
		case over && len(w.ended.entries) > 0:
			err = w.dropOldestJob(ctx, r.MaxBytes, &usage.Evicted)
		default:
			usage.Kept, usage.Full = w.kept(), w.kept()-w.runningLogs > r.MaxBytes
			return usage, nil
		}
		if err != nil {
			usage.Kept = w.kept()
			return usage, err
		}
	}
}

// Close records on disk when the latest jobs ended, for the next tracker process.
func (w *Cleaner) Close() { w.countRecent() }

func (w *Cleaner) kept() int64 { return w.countedBytes + w.runningResults + w.runningLogs }

func (w *Cleaner) dropOldestLog(deleted *int64) error {
	id := w.logs.entries[0].id
	w.logs.entries = w.logs.entries[1:]
	folder, err := w.spool.root.Lstat(w.spool.folderName(id.Task.Job))
	if err != nil || w.spool.isUncounted(id) {
		return ignoreMissing(err)
	}
	defer w.afterDelete(id.Task.Job, folder.ModTime(), w.countedBytes, deleted)
	for _, f := range w.spool.logFiles(id) {
		if err := w.remove(f); err != nil {
			return err
		}
	}
	return nil
}

// dropOldestJob deletes files of the job that ended first, until the spool is within goal.
func (w *Cleaner) dropOldestJob(ctx context.Context, goal int64, deleted *int64) error {
	all := w.ended.entries
	job, end := all[0].id.Task.Job, time.Unix(0, all[0].at)
	w.ended.entries = all[1:]
	folder, err := w.spool.root.Lstat(w.spool.folderName(job))
	// Skip a job that has returned to this tracker since. It is queued again when it ends again.
	if err != nil || folder.ModTime().After(end) || w.spool.isKept(job) {
		return ignoreMissing(err)
	}
	defer w.afterDelete(job, end, w.countedBytes, deleted)
	for f, err := range w.spool.countedFiles(ctx, job) {
		if err != nil || w.spool.isKept(job) {
			return err
		}
		if w.kept() <= goal {
			w.ended.entries = all // it is still the oldest
			return nil
		}
		if err := w.remove(f); err != nil {
			return err
		}
	}
	return nil
}

func (w *Cleaner) remove(f file) error {
	err := ignoreMissing(w.spool.root.Remove(w.spool.fileName(f.id, f.suffix)))
	if err == nil {
		w.countedBytes -= f.bytes
	}
	return err
}

// afterDelete removes a job's folder if it is now empty, or else restores its modification
// time, which deleting has changed. It adds to *deleted the bytes freed since the total was
// before.
func (w *Cleaner) afterDelete(job model.JobID, end time.Time, before int64, deleted *int64) {
	if !w.removeIfEmpty(job) {
		w.spool.setEndTime(job, end)
	}
	*deleted += before - w.countedBytes
}

func (w *Cleaner) removeIfEmpty(job model.JobID) bool {
	w.spool.folders.Lock()
	defer w.spool.folders.Unlock()
	if w.spool.root.Remove(w.spool.folderName(job)) != nil {
		return false
	}
	w.countedBytes -= blockSize
	return true
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
