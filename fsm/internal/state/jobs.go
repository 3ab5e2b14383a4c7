package state

import (
	"cmp"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/tree"
	"github.com/drover/drover/fsm/model"
)

// A Job is a job's progress together with its spec.
type Job struct {
	*model.Job
	Spec *model.JobSpec

	format uint32 // derived from Spec
}

// Format is the oldest format that a tracker must support to run the job.
func (j Job) Format() uint32 { return j.format }

// Summary returns what lists show of the job.
func (j Job) Summary() *model.JobSummary { return &model.JobSummary{Job: j.Job, Name: j.Spec.Name} }

// A jobEnd is a key that orders finished jobs by when they ended.
type jobEnd struct {
	at  int64
	job model.JobID
}

func (a jobEnd) compare(b jobEnd) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.job, b.job))
}

func (a jobEnd) message() *model.JobEnd { return &model.JobEnd{At: a.at, Job: uint64(a.job)} }

func endOf(job Job) jobEnd { return jobEnd{job.EndedAt, job.ID()} }

// Job returns a job by its id. Given a bare number, it returns the newest job
// that has it.
func (s *State) Job(id model.JobID) (Job, bool) { return lookUp(s.jobs, id) }

func lookUp[V any](jobs tree.Map[model.JobID, V], id model.JobID) (V, bool) {
	return jobs.Get(id.Resolve(func(at model.JobID) model.JobID {
		floor, _, _ := jobs.Floor(at)
		return floor
	}))
}

func (s *State) jobsAt(ends iter.Seq2[jobEnd, struct{}]) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for end := range ends {
			if !yield(s.jobs.At(end.job)) {
				return
			}
		}
	}
}

// Jobs yields the jobs at or below an id, newest first.
func (s *State) Jobs(from model.JobID) iter.Seq2[model.JobID, Job] { return s.jobs.DownFrom(from) }

// UnfinishedJobs yields the unfinished jobs at or below an id, newest first.
func (s *State) UnfinishedJobs(from model.JobID) iter.Seq2[model.JobID, Job] {
	return func(yield func(model.JobID, Job) bool) {
		for id := range s.unfinished.DownFrom(from) {
			if !yield(id, s.jobs.At(id)) {
				return
			}
		}
	}
}

// FinishedJobs yields a user's finished jobs, the last to end first.
func (s *State) FinishedJobs(user string) iter.Seq2[model.JobID, Job] {
	return func(yield func(model.JobID, Job) bool) {
		for end := range s.userToJobs.Backward(user) {
			if !yield(end.job, s.jobs.At(end.job)) {
				return
			}
		}
	}
}

// addJob indexes a job as if none of its tasks had started. If it follows another task by task, the caller
// must add them to the sets.
func (s *State) addJob(job Job) {
	job.format = model.FormatOf(job.Spec)
	s.jobs.Set(job.ID(), job)
	s.bytes += job.ownBytes() + job.RecordBytes
	s.reservedBytes += job.reservedBytes()
	s.claimChunks(job.Spec)
	if job.State.Finished() {
		s.indexFinished(job)
		return
	}
	s.addKey(keyOf(job), keyedJob{id: job.ID()})
	s.unfinished.Set(job.ID(), struct{}{})
	if !job.Verdict.Finished() && !followsEach(job.Spec) {
		for start, end := range s.ownRuns(job.Spec) {
			s.pending.runs.Set(model.TaskID{Job: job.ID(), Index: start}, end)
		}
	}
	if job.Spec.Output != nil {
		s.pending.add(job.publisher())
		s.outputToJob.Add(job.Spec.Output.Url, job.ID())
	}
	for _, awaited := range job.Awaits {
		s.jobToDependents.Add(model.JobID(awaited), job.ID())
	}
	for _, awaited := range job.AwaitsEach {
		s.jobToFollowers.Add(model.JobID(awaited), job.ID())
	}
	if job.Schedule != "" {
		s.scheduleToJobs.Add(job.scheduleKey(), job.ID())
	}
	if job.Ready() {
		s.ready.Set(job.QueueEntry(), struct{}{})
		s.noteShareChange(job.User)
	}
}

func (s *State) indexFinished(job Job) {
	s.userToJobs.Add(job.User, endOf(job))
	s.finished.Set(endOf(job), struct{}{})
	if job.Archive == nil {
		s.unarchived.Set(endOf(job), struct{}{})
	} else {
		s.seqToJob.Set(job.Archive.Seq, job.ID())
	}
}

// reindexEdited brings what is derived from jobs up to date with those that a command has edited.
func (s *State) reindexEdited() {
	for id, before := range s.edited {
		after := s.jobs.At(id)
		s.requeue(before, after)
		s.reservedBytes += after.reservedBytes() - before.reservedBytes()
	}
	clear(s.edited)
}

// editJob returns a job that the caller may change until the command ends. Records are shared with earlier
// views, so it first replaces the job's with a copy. An "edited job" is one that came from here.
func (s *State) editJob(id model.JobID) Job {
	job := s.jobs.At(id)
	if _, again := s.edited[id]; again {
		return job
	} else if s.edited == nil {
		s.edited = map[model.JobID]Job{}
	}
	s.edited[id] = job
	job.Job = proto.CloneOf(job.Job)
	s.jobs.Set(id, job)
	return job
}
