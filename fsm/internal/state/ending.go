package state

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// advance ends an edited job, if that follows from what has just become of a task.
func (s *State) advance(job Job, id model.TaskID, task *model.Task) {
	switch {
	case !task.State.Finished():
	case s.enforceMaxFails(job):
	case job.isPublisher(id) && task.State != model.State_SUCCEEDED:
		s.stopJob(job, model.State_FAILED, "cannot publish its output: "+task.Last().GetResult().GetCause())
	case job.Maps != nil && task.State == model.State_KILLED:
		// The rest could only give a wrong answer.
		s.stopJob(job, model.State_KILLED, job.Spec.TaskName(id.Index)+" was killed")
	case job.Maps != nil && task.State == model.State_FAILED:
		if reason := job.intolerance(id, task); reason != "" {
			s.stopJob(job, model.State_FAILED, reason)
		}
	case job.isPublisher(id), job.Spec.Output == nil && job.Counts.Finished() == job.Counts.Total():
		s.concludeJob(job)
	}
}

// intolerance says why the failure of a map or a reduce is one too many, if it is.
func (j Job) intolerance(id model.TaskID, task *model.Task) string {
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

// concludeJob ends an edited job whose every task has ended.
func (s *State) concludeJob(job Job) {
	switch {
	case job.Verdict.Finished():
		s.endJob(job, job.Verdict)
	case job.Counts.Failed > 0 && job.Maps == nil:
		s.endJob(job, model.State_FAILED)
	case job.Counts.Killed > 0:
		job.Reason = fmt.Sprintf("tasks killed: %d of %d", job.Counts.Killed, job.Counts.Total())
		s.endJob(job, model.State_KILLED)
	default:
		s.endJob(job, model.State_SUCCEEDED)
	}
}

// windUp stops an edited job, but lets it first publish the tasks that are of use alone.
func (s *State) windUp(job Job, final model.State, reason string) {
	if job.Spec.Output == nil || job.Maps != nil || job.Counts.Succeeded == 0 || job.publishing() {
		s.stopJob(job, final, reason)
		return
	}
	s.stopTasks(job, reason)
	job.Verdict = final
	s.pending.add(job.publisher())
}

// stopJob ends an edited job at once.
func (s *State) stopJob(job Job, final model.State, reason string) {
	s.stopTasks(job, reason)
	s.endJob(job, final)
}

// stopTasks ends all of an edited job's. Its trackers kill its attempts when they hear.
func (s *State) stopTasks(job Job, reason string) {
	killed := &model.Result{Outcome: model.Result_KILLED, Cause: reason}
	for _, attempt := range s.attemptsOfJob(job.ID()) {
		s.trackerToTasksToCleanup.Add(s.attemptToTracker.At(attempt), attempt)
		s.endAttempt(job, attempt, killed, "")
	}
	s.pending.removeJob(job.ID())
	for _, counts := range []*model.Counts{job.Counts, job.Maps} {
		if counts != nil {
			counts.Killed, counts.Pending = counts.Killed+counts.Pending, 0
		}
	}
	job.Reason = reason
	s.stopAwaiting(job)
}

func (s *State) endJob(job Job, final model.State) {
	id := job.ID()
	job.State, job.EndedMs, job.EndedAt, job.MapsOrphaned = final, s.wallMS, int64(s.now), false
	s.unfinished.Delete(id)
	s.outputToJob.Remove(job.Spec.Output.GetUrl(), id)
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
}
