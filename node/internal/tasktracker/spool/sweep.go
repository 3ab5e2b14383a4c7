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
	// queueLimit is how many deletions one reading of the whole spool is good for.
	queueLimit = 1 << 15
	// Others may delete files too. So the spool is counted afresh this often, and
	// before deleting for the budget, as long as that takes a small share of the time.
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

// A Sweeper deletes a spool's old output. Its memory is bounded, since it knows
// only the oldest files, and reads the disk again when it has used those up.
//
// A spool that is written must have one. It is not safe for concurrent use.
type Sweeper struct {
	spool *Spool

	settled                     int64 // folders, and the files of attempts that have ended
	runningResults, runningLogs int64
	logs                        queue // by last write
	ended                       queue // jobs, by their end

	counted   time.Time
	countTook time.Duration
}

// NewSweeper returns the sweeper of a spool.
func NewSweeper(s *Spool) *Sweeper {
	return &Sweeper{spool: s, logs: queue{limit: queueLimit}, ended: queue{limit: queueLimit}}
}

// Sweep deletes the output of jobs that ended too long ago. Then, while the
// spool is past its budget, it deletes logs, oldest first, and after them the
// stdout and files of the jobs that ended first. It spares running attempts.
//
// After an error, the next sweep goes on with other files.
func (w *Sweeper) Sweep(ctx context.Context, now time.Time, r Retention) (Usage, error) {
	w.settle()
	if age := time.Since(w.counted); age > recountInterval || w.kept() > r.MaxBytes && age/recountShare > w.countTook {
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
		case w.ended.spent():
			err = w.recount(ctx)
		case len(w.ended.entries) > 0 && now.Sub(time.Unix(0, w.ended.entries[0].at)) >= r.Retain:
			err = w.dropOldestJob(ctx, math.MinInt64, &usage.Expired)
		case over && w.logs.spent():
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

// Close puts on disk when the last jobs ended, for a successor to see.
func (w *Sweeper) Close() { w.settle() }

func (w *Sweeper) kept() int64 { return w.settled + w.runningResults + w.runningLogs }

func (w *Sweeper) dropOldestLog(deleted *int64) error {
	id := w.logs.entries[0].id
	w.logs.entries = w.logs.entries[1:]
	folder, err := w.spool.root.Lstat(w.spool.folderName(id.Task.Job))
	if err != nil || w.spool.isUnsettled(id) {
		return ignoreMissing(err)
	}
	defer w.tidy(id.Task.Job, folder.ModTime(), w.settled, deleted)
	for _, f := range w.spool.logFiles(id) {
		if err := w.remove(f); err != nil {
			return err
		}
	}
	return nil
}

// dropOldestJob deletes files of the job that ended first, until the spool is within goal.
func (w *Sweeper) dropOldestJob(ctx context.Context, goal int64, deleted *int64) error {
	all := w.ended.entries
	job, end := all[0].id.Task.Job, time.Unix(0, all[0].at)
	w.ended.entries = all[1:]
	folder, err := w.spool.root.Lstat(w.spool.folderName(job))
	// A job that came back is queued again by its later end.
	if err != nil || folder.ModTime().After(end) || w.spool.isKept(job) {
		return ignoreMissing(err)
	}
	defer w.tidy(job, end, w.settled, deleted)
	for f, err := range w.spool.settledFiles(ctx, job) {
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

func (w *Sweeper) remove(f file) error {
	err := ignoreMissing(w.spool.root.Remove(w.spool.fileName(f.id, f.suffix)))
	if err == nil {
		w.settled -= f.bytes
	}
	return err
}

// tidy follows deletions in a job's folder, which have changed its time, and adds
// to deleted what has gone since before.
func (w *Sweeper) tidy(job model.JobID, end time.Time, before int64, deleted *int64) {
	if !w.removeIfEmpty(job) {
		w.spool.stamp(job, end)
	}
	*deleted += before - w.settled
}

func (w *Sweeper) removeIfEmpty(job model.JobID) bool {
	w.spool.folders.Lock()
	defer w.spool.folders.Unlock()
	if w.spool.root.Remove(w.spool.folderName(job)) != nil {
		return false
	}
	w.settled -= blockSize
	return true
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
