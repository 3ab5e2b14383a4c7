package leader

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const (
	// readerLease is how long a job counts as followed after its submitter was last heard from. That may only be
	// suspended, or have lost its network.
	readerLease = 15 * time.Minute
	// reconnectLease is the same for an ended job whose submitter this leader has never heard from.
	reconnectLease = time.Minute
	// Trackers are told to keep what a retry has inherited until retryMargin after its end. That allows for
	// one whose heartbeat is held.
	retryMargin = 3 * maxHold
	// maxInherited limits the jobs that one answer names for that purpose.
	maxInherited = 1000
)

// A delivery is the latest word from the submitter of a followed job.
type delivery struct {
	*model.Delivery
	heard time.Time
}

// jobNotes is what the leader remembers in order to tell trackers which output to keep.
type jobNotes struct {
	deliveries map[model.JobID]delivery
	// retries are those that are unfinished, or have only just ended.
	retries map[model.JobID]retry
}

type retry struct {
	ancestors []uint64
	endedAt   time.Time
}

func newJobNotes(view *fsm.View, now time.Time) jobNotes {
	n := jobNotes{deliveries: map[model.JobID]delivery{}, retries: map[model.JobID]retry{}}
	for id, job := range view.Jobs(math.MaxUint64) {
		if len(job.Ancestors) > 0 && (!job.State.Finished() || now.Sub(time.UnixMilli(job.EndedMs)) < retryMargin) {
			n.retries[id] = retry{ancestors: job.Ancestors}
		}
	}
	return n
}

func (n *jobNotes) submitted(view *fsm.View, id model.JobID) {
	if job, ok := view.Job(id); ok && len(job.Ancestors) > 0 {
		n.retries[id] = retry{ancestors: job.Ancestors}
	}
}

// expire forgets the submitters that have gone, and the retries that have ended.
func (n *jobNotes) expire(view *fsm.View, now time.Time) {
	maps.DeleteFunc(n.deliveries, func(_ model.JobID, d delivery) bool { return now.Sub(d.heard) > 2*readerLease })
	for id, r := range n.retries {
		if job, ok := view.Job(id); r.endedAt.IsZero() && (!ok || job.State.Finished()) {
			n.retries[id] = retry{r.ancestors, now}
		} else if !r.endedAt.IsZero() && now.Sub(r.endedAt) > retryMargin {
			delete(n.retries, id)
		}
	}
}

// Delivered records how much of a job's stdout its submitter has read.
func (l *Loop) Delivered(now time.Time, job model.JobID, d *model.Delivery) {
	if before := l.notes.deliveries[job]; d.GetTasks() >= before.GetTasks() && !before.GetDone() {
		l.notes.deliveries[job] = delivery{d, now}
	}
}

// isFollowed reports whether a job's submitter is still reading its stdout. job is empty if it has left memory.
func (l *Loop) isFollowed(id model.JobID, job fsm.Job) bool {
	now := l.contacts.now
	d, heard := l.notes.deliveries[id]
	switch {
	case job.GetState().Finished() && job.Tally.Spooled == 0:
		return false
	case heard:
		return !d.GetDone() && now.Sub(d.heard) < readerLease
	}
	since := min(now.Sub(l.began), now.Sub(time.UnixMilli(job.GetSubmittedMs())))
	return job.GetFollowed() && (since < reconnectLease || since < readerLease && !job.State.Finished())
}

// awaitsReader reports whether a followed job is so far ahead of its submitter that it must wait, as the
// writer of a full pipe does. next is the index of the task whose stdout the submitter needs.
func (l *Loop) awaitsReader(job fsm.Job) (next uint32, waits bool) {
	if !job.Followed || job.OutputDir != "" || !l.isFollowed(job.ID(), job) {
		return 0, false
	}
	// Each result is on two trackers.
	window := l.view.Settings().OutputMaxBytes / 4 * uint64(max(l.view.TrackerCount()/2, 1))
	d := l.notes.deliveries[job.ID()]
	return d.GetTasks(), job.Tally.StdoutBytes > d.GetBytes()+window
}

// notesFor returns the notes for the answer to a heartbeat.
func (l *Loop) notesFor(hb *model.Heartbeat, assignments []*model.Assignment) (notes []*model.JobNote) {
	ids := slices.Clone(hb.Holdings.GetOpenJobs())
	for _, a := range assignments {
		ids = append(ids, a.Attempt.Job)
	}
	slices.Sort(ids)
	now := l.contacts.now
	for _, id := range slices.Compact(ids) {
		job, inMemory := l.view.Job(model.JobID(id))
		note := &model.JobNote{Job: id, EndedMs: now.UnixMilli(), Followed: l.isFollowed(model.JobID(id), job), Delivered: l.notes.deliveries[model.JobID(id)].GetTasks()}
		if inMemory {
			note.User, note.OutputDir, note.Publishes, note.EndedMs = job.User, job.OutputDir, job.Spec.Output != nil, job.EndedMs
		}
		notes = append(notes, note)
	}

	if len(hb.Holdings.GetVolumes()) == 0 {
		return notes
	}
	limit := len(notes) + maxInherited
	var inUse []*model.JobNote              // these come last, and so override what an ended retry says of the same job
	for retry, r := range l.notes.retries { // in a random order, so that each has its turn
		job, ok := l.view.Job(retry)
		until := r.endedAt
		if until.IsZero() {
			until = now.Add(retryMargin).Truncate(maxHold) // a tracker writes each new value to its disk
		}
		for _, id := range r.ancestors[:min(len(r.ancestors), limit-len(notes)-len(inUse))] {
			if ok && !job.State.Finished() && len(job.Spec.Retry.GetInherited()) > 0 {
				inUse = append(inUse, &model.JobNote{Job: id, EndedMs: until.UnixMilli(), InheritedBy: job.Id})
			} else {
				notes = append(notes, &model.JobNote{Job: id, EndedMs: until.UnixMilli()})
			}
		}
	}
	return append(notes, inUse...)
}
