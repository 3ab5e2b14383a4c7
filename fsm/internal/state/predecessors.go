package state

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/fsm/model"
)

// A job may follow others task by task (--after-each). A task's predecessors are the tasks of the same index
// in those jobs. It starts out in the waiting set, and moves to the pending set once they all have results.
// If one never will, it is skipped: killed without an attempt.
//
// As a rule each task that ends settles its followers, at a constant cost. At a submit, and when many tasks end
// at once, all of the follower's waiting tasks are settled in one pass.

// recordedSkips is the most tasks that get records when they are skipped in one pass. There may be millions.
const recordedSkips = 10_000

func followsEach(spec *model.JobSpec) bool {
	return slices.ContainsFunc(spec.After, func(d *model.Dependency) bool { return d.Each })
}

// Waits reports whether a pending task is waiting for a predecessor.
func (s *State) Waits(id model.TaskID) bool { return s.waiting.has(id) }

// hasResult reports whether what a task of an unfinished job has made is there for others to use. With an
// output folder it is not until the job ends, unless an earlier job has published it.
func (s *State) hasResult(id model.TaskID) bool {
	if spec := s.jobs.At(id.Job).Spec; spec.Output != nil {
		return s.inherits(spec, id.Index)
	}
	return s.Task(id).State == model.State_SUCCEEDED
}

// settleFollowers releases or skips the tasks that wait for one that has ended.
func (s *State) settleFollowers(ended model.TaskID, final model.State) {
	for _, follower := range slices.Collect(s.jobToFollowers.Values(ended.Job)) {
		id := model.TaskID{Job: follower, Index: ended.Index}
		lacksResult := func(job uint64) bool { return !s.hasResult(model.TaskID{Job: model.JobID(job), Index: id.Index}) }
		switch {
		case !s.waiting.has(id):
		case final != model.State_SUCCEEDED:
			job := s.editJob(follower)
			s.skip(job, []run{{id.Index, id.Index + 1}}, ended.Job)
			s.advance(job, id, s.Task(id))
		case !slices.ContainsFunc(s.jobs.At(follower).AwaitsEach, lacksResult):
			s.release(s.editJob(follower), run{id.Index, id.Index + 1})
		}
	}
}

// settleWaiting releases or skips all of an edited job's waiting tasks for which that is due, and stops
// following the jobs that have ended. retired has the successes of those that have left memory.
func (s *State) settleWaiting(job Job, retired map[uint64]*model.Bitmap) {
	total, skipped := job.Counts.Total(), job.Skipped
	var unsettled []bitmap
	for _, id := range job.AwaitsEach {
		if job.Waiting == 0 {
			break
		}
		var done, open bitmap
		if predecessor, ok := s.jobs.Get(model.JobID(id)); ok {
			done, open = s.results(predecessor)
		} else if successes := retired[id]; successes != nil {
			done = s.bitmapOf(successes.Chunks, total)
		} else {
			continue // it succeeded
		}
		s.skip(job, s.waiting.selected(job.ID(), func(i uint32) bool { return !done.has(i) && !open.has(i) }), model.JobID(id))
		unsettled = append(unsettled, open)
	}
	isDue := func(i uint32) bool {
		return !slices.ContainsFunc(unsettled, func(open bitmap) bool { return open.has(i) })
	}
	for _, due := range s.waiting.selected(job.ID(), isDue) {
		s.release(job, due)
	}
	job.AwaitsEach = slices.DeleteFunc(job.AwaitsEach, func(id uint64) bool {
		ended := !s.unfinished.Has(model.JobID(id))
		if ended {
			s.jobToFollowers.Remove(model.JobID(id), job.ID())
		}
		return ended
	})

	switch {
	case job.Skipped == skipped:
	case job.Spec.Output == nil && job.Counts.Finished() == total:
		s.concludeJob(job)
	default:
		s.settleAllFollowers(job.ID())
	}
}

// settleAllFollowers is for a job of which many tasks may have ended at once.
func (s *State) settleAllFollowers(id model.JobID) {
	for _, follower := range slices.Collect(s.jobToFollowers.Values(id)) {
		if s.jobToFollowers.Has(id, follower) { // an earlier one may have ended it
			s.settleWaiting(s.editJob(follower), nil)
		}
	}
}

// results says which tasks of a job have results for others to use, and which may yet.
func (s *State) results(job Job) (done, open bitmap) {
	total := job.Counts.Total()
	done, open = s.bitmapOf(job.Spec.Retry.GetInherited(), total), s.bitmapOf(nil, total)
	successes := done
	if job.Spec.Output != nil && job.Publisher != model.State_SUCCEEDED {
		successes = open
	}
	for index, encoded := range s.EncodedTasks(job.ID()) {
		if index < total && model.StateOf(encoded) == model.State_SUCCEEDED {
			successes.set(index)
		}
	}
	if job.State.Finished() {
		return done, nil
	}
	for _, r := range slices.Concat(s.pending.runsOf(job.ID()), s.waiting.runsOf(job.ID())) {
		for index := r.start; index < min(r.end, total); index++ {
			open.set(index)
		}
	}
	for _, id := range s.attemptsOfJob(job.ID()) {
		if !job.isPublisher(id.Task) {
			open.set(id.Task.Index)
		}
	}
	return done, open
}

func (s *State) release(job Job, r run) {
	s.waiting.removeRun(job.ID(), r)
	s.pending.addRun(job.ID(), r)
	job.Waiting -= r.end - r.start
}

// skip ends some waiting tasks, whose predecessors in another job have no results.
func (s *State) skip(job Job, runs []run, unmet model.JobID) {
	var count uint32
	for _, r := range runs {
		s.waiting.removeRun(job.ID(), r)
		for index := r.start; index < r.end && count+index-r.start < recordedSkips; index++ {
			s.storeTask(job, model.TaskID{Job: job.ID(), Index: index}, &model.Task{State: model.State_KILLED, SkippedFor: uint64(unmet)})
		}
		count += r.end - r.start
	}
	if count == 0 {
		return
	}
	job.Waiting, job.Skipped = job.Waiting-count, job.Skipped+count
	job.Counts.Pending, job.Counts.Killed = job.Counts.Pending-count, job.Counts.Killed+count
	s.noteUnmet(job, unmet)
	s.emit(model.Event{
		Kind: model.Notice_TASKS_SKIPPED, Job: job.ID(), Attempt: model.AttemptID{Task: model.TaskID{Job: job.ID(), Index: runs[0].start}},
		Count: uint64(count), Reason: "the same " + english.PluralWord(int(count), "task", "") + " of " + unmet.String() + " did not succeed",
	})
}

// whySkipped is the reason for the end of a job that has skipped tasks.
func (j Job) whySkipped() string {
	names := make([]string, min(len(j.Unmet), namedJobs))
	for i := range names {
		names[i] = model.JobID(j.Unmet[i]).String()
	}
	return fmt.Sprintf("tasks skipped: %d of %d, since the same tasks of %s did not succeed", j.Skipped, j.Counts.Total(), english.WordSeries(names, "or"))
}

// A bitmap has a bit for each task of a job, the lowest of each byte first. A nil one has none set.
type bitmap []byte

func (b bitmap) has(index uint32) bool { return b != nil && b[index/8]>>(index%8)&1 == 1 }
func (b bitmap) set(index uint32)      { b[index/8] |= 1 << (index % 8) }

// bitmapOf joins some chunks into a bitmap for so many tasks.
func (s *State) bitmapOf(refs []*model.ChunkRef, tasks uint32) bitmap {
	b := make(bitmap, tasks/8+1)
	for rest := b; len(refs) > 0; refs = refs[1:] {
		rest = rest[copy(rest, s.Chunk(refs[0]).GetData()):]
	}
	return b
}
