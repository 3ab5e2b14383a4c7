package state

import (
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// NextAttempt is the number of the next attempt at a job's task.
func (j Job) NextAttempt(task *model.Task) uint32 {
	next := j.FirstAttempt
	for _, a := range task.Attempts {
		next = max(next, a.Number+1)
	}
	return next
}

// claim is what an attempt of the job holds while it runs on a tracker. It is nil for just one slot.
func (j Job) claim(t *model.Tracker) *model.Resources {
	if need := j.NeedOn(t); need != model.OneSlot {
		return need.Message()
	}
	return nil
}

// launch starts an attempt on a tracker. It does nothing, and returns false, unless id is the next attempt
// of a task that may start one now.
func (s *State) launch(id model.AttemptID, tracker string) bool {
	job, ok := s.jobs.Get(id.Task.Job)
	if !ok || job.Allowance() == 0 || id.Task.Index >= job.phaseEnd() || job.Waiting > 0 && s.waiting.has(id.Task) {
		return false
	}
	task := s.Task(id.Task)
	speculative := task.State == model.State_RUNNING && job.Speculates(id.Task) && !task.Speculated && task.Last().Ending == nil
	if task.State != model.State_PENDING && !speculative || id.Number != job.NextAttempt(task) {
		return false
	}

	job = s.editJob(id.Task.Job)
	if speculative {
		task = proto.CloneOf(task)
		task.Speculated = true
		s.attemptToTask.Set(model.AttemptID{Task: id.Task, Number: task.Last().Number}, task)
		job.SpeculativeAttempts++
	} else {
		if task.State = model.State_RUNNING; task.Last().GetResult().GetReclaimable() {
			task.Last().Result.Reclaimable = false
		}
		s.unstoreTask(job, id.Task)
		job.recount(id.Task, model.State_PENDING, model.State_RUNNING)
	}
	task.Attempts = append(task.Attempts, &model.Attempt{Number: id.Number, Tracker: tracker, AssignedMs: s.wallMS, Claim: job.claim(s.trackers.At(tracker))})
	s.indexAttempt(job, id, task)
	s.launching.Set(id, s.now)

	if !job.isPublisher(id.Task) {
		job.Tally.Launched++
	}
	if job.State == model.State_PENDING {
		job.State, job.StartedMs = model.State_RUNNING, s.wallMS
		s.emit(model.Event{Kind: model.Notice_JOB_STARTED, Job: job.ID(), Tracker: tracker})
	}
	s.emit(model.Event{Kind: model.Notice_ATTEMPT_LAUNCHED, Job: job.ID(), Attempt: id, Tracker: tracker})
	return true
}

// expireLaunches gives up on launches, and has them killed should they start after all.
func (s *State) expireLaunches(c *model.ExpireLaunches) {
	failure := &model.Result{Outcome: model.Result_FAILED, LaunchExpired: true, Cause: "Error launching task: " + c.Reason}
	var expired uint64
	for _, ref := range c.Attempts {
		if id := ref.ID(); s.RunsOn(id, c.Tracker) && s.IsLaunching(id) {
			s.abortAttempt(id, failure, model.ExpireLaunchingTasksSweeper)
			expired++
		}
	}
	if expired > 0 {
		s.emit(model.Event{
			Kind: model.Notice_LAUNCHES_EXPIRED, Tracker: c.Tracker, Count: expired, By: model.ExpireLaunchingTasksSweeper, Reason: c.Reason,
		})
	}
}
