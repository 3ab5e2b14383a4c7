package state

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// advance ends a job, if that follows from the new state of one of its tasks. Here and below, the job must
// come from editJob.
func (s *State) advance(job Job, id model.TaskID, task *model.Task) {
	if !task.State.Finished() {
		return
	}
	s.settleFollowers(id, task.State)
	switch {
	case job.Verdict.Finished() && !job.isPublisher(id):
		if job.Counts.Running == 0 && !job.hasResultsToPublish() {
			s.stopJob(job, job.Verdict, job.Reason)
		}
	case s.enforceMaxFails(job):
	case job.isPublisher(id) && task.State != model.State_SUCCEEDED:
		s.stopJob(job, model.State_FAILED, "cannot publish its output: "+task.Last().GetResult().GetCause())
	case task.Last().GetResult().GetFatal() && (job.Maps != nil || !job.Publishing()):
		s.stopAndPublish(job, model.State_FAILED, task.Last().Result.Cause)
	case job.Maps != nil && task.State == model.State_KILLED:
		// A MapReduce job without one of its tasks could only give a wrong answer.
		s.stopJob(job, model.State_KILLED, job.Spec.TaskName(id.Index)+" was killed")
	case job.Maps != nil && task.State == model.State_FAILED:
		if reason := job.tooManyFailures(id, task); reason != "" {
			s.stopJob(job, model.State_FAILED, reason)
		}
	case job.isPublisher(id), job.Spec.Output == nil && job.Counts.Finished() == job.Counts.Total():
		s.concludeJob(job)
	}
}

// tooManyFailures returns why a MapReduce job must fail now that one of its tasks has, or "" if its
// settings tolerate that.
func (j Job) tooManyFailures(id model.TaskID, task *model.Task) string {
	reduces := j.Counts.Without(j.Maps)
	phase, noun, percent := j.Maps, "maps", j.Spec.MapReduce.MapFailuresPercent
	if !j.isMap(id) {
		phase, noun, percent = reduces, "reduces", j.Spec.MapReduce.ReduceFailuresPercent
	}
	switch name, allowed := j.Spec.TaskName(id.Index), j.policy(id).retries+1; {
	case percent > 0 && j.isMap(id) && reduces.Running+reduces.Succeeded > 0:
		return name + " failed when it ran again, and some reduces have its earlier output"
	case uint64(phase.Failed)*100 <= uint64(percent)*uint64(phase.Total()):
		return ""
	case percent > 0:
		return fmt.Sprintf("%d of %d %s failed, %s last, and only %d%% may", phase.Failed, phase.Total(), noun, name, percent)
	case task.Failures < allowed:
		return fmt.Sprintf("%s was lost %d times", name, task.Losses)
	default:
		return fmt.Sprintf("%s failed %d of %d attempts", name, task.Failures, allowed)
	}
}

// concludeJob ends a job whose tasks have all ended, in the state that follows from theirs.
func (s *State) concludeJob(job Job) {
	switch {
	case job.Verdict.Finished():
		s.endJob(job, job.Verdict)
	case job.Counts.Failed > 0 && job.Maps == nil:
		s.endJob(job, model.State_FAILED)
	case job.Skipped > 0:
		job.Reason = job.whySkipped()
		s.endJob(job, model.State_KILLED)
	case job.Counts.Killed > 0:
		job.Reason = fmt.Sprintf("tasks killed: %d of %d", job.Counts.Killed, job.Counts.Total())
		s.endJob(job, model.State_KILLED)
	default:
		s.endJob(job, model.State_SUCCEEDED)
	}
}

// stopAndPublish stops a job's tasks. The job ends once those that have a long grace have gone. If it is a command
// job with an output folder and some tasks have succeeded, it first publishes those. Any other job ends at once.
func (s *State) stopAndPublish(job Job, final model.State, reason string) {
	publishing := job.Publishing()
	s.stopTasks(job, reason, true)
	if job.Counts.Running == 0 && (publishing || !job.hasResultsToPublish()) {
		s.endJob(job, final)
		return
	}
	if job.Verdict = final; job.Spec.Output != nil {
		s.pending.add(job.publisher())
	}
}

// hasResultsToPublish reports whether a job that is stopped now has something to show for its work.
func (j Job) hasResultsToPublish() bool {
	return j.Spec.Output != nil && j.Maps == nil && j.Counts.Succeeded > 0
}

// stopJob ends a job at once.
func (s *State) stopJob(job Job, final model.State, reason string) {
	s.stopTasks(job, reason, false)
	s.endJob(job, final)
}

// stopTasks kills all of a job's unfinished tasks. Trackers end the processes when they get their next
// reply. With graceful, an attempt that waitsForGrace goes on running until then.
func (s *State) stopTasks(job Job, reason string, graceful bool) {
	killed := &model.Result{Outcome: model.Result_KILLED, Cause: reason}
	for _, attempt := range s.attemptsOfJob(job.ID()) {
		if graceful && s.waitsForGrace(attempt) {
			s.askToEnd(attempt, killed, "")
			continue
		}
		s.trackerToTasksToCleanup.Add(s.attemptToTracker.At(attempt), attempt)
		s.endAttempt(job, attempt, killed, "")
	}
	s.pending.removeJob(job.ID())
	s.waiting.removeJob(job.ID())
	for _, counts := range []*model.Counts{job.Counts, job.Maps} {
		if counts != nil {
			counts.Killed, counts.Pending = counts.Killed+counts.Pending, 0
		}
	}
	job.Reason, job.Waiting = reason, 0
	s.stopAwaiting(job)
}

func (s *State) endJob(job Job, final model.State) {
	id := job.ID()
	job.State, job.EndedMs, job.EndedAt, job.MapsOrphaned = final, s.wallMS, int64(s.now), false
	s.unfinished.Delete(id)
	s.outputToJob.Remove(job.Spec.Output.GetUrl(), id)
	s.scheduleToJobs.Remove(job.scheduleKey(), id)
	s.indexFinished(job)
	s.startKeyExpiry(keyOf(job), endOf(job))
	for _, tracker := range s.jobToTrackers.Drain(id) {
		s.trackerToJobs.Remove(tracker, id)
		s.trackerToJobsToCleanup.Add(tracker, id)
		s.releaseMapOutputs(tracker, id)
	}
	s.emit(model.Event{Kind: model.Notice_JOB_ENDED, Job: id, State: final, Reason: job.Reason})
	s.blameHosts(job)
	s.stopAwaiting(job)
	for _, dependent := range s.jobToDependents.Drain(id) {
		s.settleDependency(dependent, id, final)
	}
	s.settleAllFollowers(id)
}
