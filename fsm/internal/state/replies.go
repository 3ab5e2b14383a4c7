package state

import (
	"fmt"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// Reply returns the last reply to a tracker, or nil if it is not registered.
func (s *State) Reply(tracker string) *model.Reply { return s.trackerToHeartbeatResponse.At(tracker) }

// ReplyNamesRetiredJob reports whether a tracker's last reply mentions a job that has been retired. The
// leader then has the reply emptied, so that no trace of the job stays in memory.
func (s *State) ReplyNamesRetiredJob(tracker string) bool {
	reply := s.Reply(tracker)
	retired := func(job uint64) bool { return !s.jobs.Has(model.JobID(job)) }
	ofRetired := func(ref *model.AttemptRef) bool { return retired(ref.Job) }
	return slices.ContainsFunc(reply.EndedJobs, retired) || slices.ContainsFunc(reply.Settled, ofRetired) || slices.ContainsFunc(reply.Kill, ofRetired) ||
		slices.ContainsFunc(reply.Instructions, func(i *model.Instruction) bool { return ofRetired(i.Attempt) })
}

// TrackersToAnswer returns the names of the trackers that must be told something: a report is recorded, an
// attempt is to be killed or has an instruction, or a job has ended.
func (s *State) TrackersToAnswer() []string {
	var trackers []string
	for tracker := range s.trackerToMarkedAttempts.All() {
		trackers = append(trackers, tracker)
	}
	for tracker := range s.trackerToTasksToCleanup.All() {
		trackers = append(trackers, tracker)
	}
	for tracker := range s.trackerToJobsToCleanup.All() {
		trackers = append(trackers, tracker)
	}
	for tracker := range s.trackerToInstructed.All() {
		trackers = append(trackers, tracker)
	}
	slices.Sort(trackers)
	return slices.Compact(trackers)
}

// checkTurn refuses a command unless it follows on the tracker's last reply. Each reply has an id, and
// each heartbeat acknowledges the last one that its tracker acted on.
func (s *State) checkTurn(turn *model.Turn) error {
	t := s.trackers.At(turn.GetTracker())
	if t == nil || t.Incarnation != turn.Incarnation {
		return fmt.Errorf("tracker %s: %w", turn.GetTracker(), ErrNotFound)
	}
	if last := s.Reply(t.Name).Id; last != turn.Ack {
		return fmt.Errorf("tracker %s: %w: its last reply is %d, not %d", t.Name, ErrStale, last, turn.Ack)
	}
	return nil
}

func (s *State) updateTracker(c *model.UpdateTracker) error {
	if err := s.checkTurn(c.Turn); err != nil {
		return err
	}

	// The tracker has acted on its last reply, which will never be sent again. Only its ids are still
	// needed.
	tracker := c.Turn.Tracker
	s.trackerToHeartbeatResponse.Set(tracker, &model.Reply{Id: c.Turn.Ack, Previous: s.Reply(tracker).Previous})
	for _, ref := range c.Accepted {
		if s.RunsOn(ref.ID(), tracker) {
			s.launching.Delete(ref.ID())
		}
	}
	for _, ref := range c.Reclaimed {
		s.reclaim(ref.ID(), tracker)
	}
	for _, report := range c.Reports {
		attempt := report.Attempt.ID()
		if s.RunsOn(attempt, tracker) {
			s.finishAttempt(attempt, reported(report.Result), "")
		} else { // we have ended it ourselves
			s.noteJobOfStray(attempt.Task.Job, tracker)
		}
		s.trackerToMarkedAttempts.Add(tracker, attempt)
	}
	for _, ref := range c.Strays {
		if !s.RunsOn(ref.ID(), tracker) {
			s.trackerToTasksToCleanup.Add(tracker, ref.ID())
			s.noteJobOfStray(ref.ID().Task.Job, tracker)
		}
	}
	return nil
}

// noteJobOfStray sees to it that a tracker is told of a job's end, given that it holds an attempt of that
// job. A tracker that registers again keeps such jobs, of which the state then knows nothing.
func (s *State) noteJobOfStray(job model.JobID, tracker string) {
	switch {
	case s.format < 2:
	case s.unfinished.Has(job):
		s.addJobToTracker(job, tracker)
	default:
		s.trackerToJobsToCleanup.Add(tracker, job)
	}
}

// reported returns the result to record for a tracker's report. Some outcomes are only for the jobtracker
// to decide, such as KILLED. If a tracker reports one of those, the attempt counts as lost.
func reported(r *model.Result) *model.Result {
	switch r.GetOutcome() {
	case model.Result_UNKNOWN, model.Result_KILLED, model.Result_OBSOLETE, model.Result_REQUEUED, model.Result_PREEMPTED:
	default:
		if !r.LaunchExpired && !r.TaskSpared && !r.Reclaimable && (!r.Fatal || r.Outcome == model.Result_FAILED) {
			return r
		}
	}
	return &model.Result{Outcome: model.Result_LOST, Cause: "its tracker ended it unasked"}
}

// answerTracker makes a tracker's next reply. It holds all that the tracker has yet to be told, and those
// of the command's launches that are still valid.
func (s *State) answerTracker(c *model.AnswerTracker) error {
	if err := s.checkTurn(c.Turn); err != nil {
		return err
	}

	tracker := c.Turn.Tracker
	s.lastReply++
	reply := &model.Reply{
		Id:           s.lastReply,
		Previous:     c.Turn.Ack,
		Settled:      attemptRefs(s.trackerToMarkedAttempts.Drain(tracker)),
		Kill:         attemptRefs(s.trackerToTasksToCleanup.Drain(tracker)),
		EndedJobs:    jobNumbers(s.trackerToJobsToCleanup.Drain(tracker)),
		Instructions: s.takeInstructions(tracker),
	}
	for _, ref := range c.Launch {
		if !s.launch(ref.ID(), tracker) {
			continue
		}
		reply.Launch = append(reply.Launch, ref)
		if job := ref.ID().Task.Job; !s.trackerToJobs.Has(tracker, job) {
			s.addJobToTracker(job, tracker)
			reply.NewJobs = append(reply.NewJobs, uint64(job))
		}
	}
	s.trackerToHeartbeatResponse.Set(tracker, reply)
	return nil
}

// addJobToTracker records that a tracker has been sent a job's spec, and must be told when the job ends.
func (s *State) addJobToTracker(job model.JobID, tracker string) {
	s.trackerToJobs.Add(tracker, job)
	s.jobToTrackers.Add(job, tracker)
}

func attemptRefs(ids []model.AttemptID) []*model.AttemptRef {
	var refs []*model.AttemptRef
	for _, id := range ids {
		refs = append(refs, id.Ref())
	}
	return refs
}

func jobNumbers(ids []model.JobID) []uint64 {
	var numbers []uint64
	for _, id := range ids {
		numbers = append(numbers, uint64(id))
	}
	return numbers
}
