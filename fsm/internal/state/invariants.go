package state

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// maxProblems keeps the report on a badly broken state readable.
const maxProblems = 10

// Check tests every invariant between the maps. It visits the whole state.
func (s *State) Check() error {
	c := checker{State: s}
	c.checkAttempts()
	c.checkJobs()
	c.checkQueues()
	c.checkTasks()
	c.checkMapOutputs()
	c.checkTrackers()
	c.checkRetired()
	c.checkKeys()
	c.checkHistory()
	c.checkBytes()
	return errors.Join(c.problems...)
}

type checker struct {
	*State
	problems []error
}

func (c *checker) require(holds bool, otherwise string, args ...any) {
	if !holds && len(c.problems) < maxProblems {
		c.problems = append(c.problems, fmt.Errorf(otherwise, args...))
	}
}

// checkAttempts requires the three maps of running attempts to agree.
func (c *checker) checkAttempts() {
	total := c.attemptToTask.Len()
	c.require(c.attemptToTracker.Len() == total && c.trackerToAttempts.Len() == total, "the attempt maps differ in size")
	holdings, instructed := map[string]Holding{}, 0
	for id, task := range c.attemptToTask.All() {
		attempt, running := task.Attempt(id.Number), runningOf(id.Task, task)
		c.require(task.State == model.State_RUNNING && slices.Contains(running, id) && task.Last().GetResult() == nil,
			"attempt %s is indexed, but its task does not run it", id)
		c.require(len(running) == 1 || len(running) == 2 && task.Speculated && running[0] != running[1] && task.Attempts[len(task.Attempts)-2].Result == nil &&
			c.attemptToTask.At(running[0]) == c.attemptToTask.At(running[1]), "task %s runs attempts that it must not", id.Task)
		c.require(c.RunsOn(id, attempt.GetTracker()) && c.trackerToAttempts.Has(attempt.GetTracker(), id),
			"attempt %s is not indexed under its tracker", id)
		c.require(c.trackerToJobs.Has(attempt.GetTracker(), id.Task.Job), "attempt %s is on a tracker that lacks its job", id)
		c.require(c.taskRecords.at(id.Task) == nil && !c.pending.has(id.Task), "task %s is running, and has a second place", id.Task)
		job := c.jobs.At(id.Task.Job)
		holdings[job.GetUser()] = holdings[job.GetUser()].Plus(job.HoldingOf(id.Task, attempt.Need()))
		if attempt.GetInstruction() != nil {
			instructed++
			c.require(c.trackerToInstructed.Has(attempt.Tracker, id), "attempt %s has an instruction, but is not listed so", id)
		}
	}
	c.require(maps.Equal(holdings, maps.Collect(c.Holdings())), "the users' holdings are not those of their attempts")
	c.require(instructed == c.trackerToInstructed.Len(), "an attempt with no instruction is listed as if it had one")
	for id := range c.launching.All() {
		c.require(c.attemptToTask.Has(id), "attempt %s is launching, but not running", id)
	}
	for tracker, id := range c.trackerToMarkedAttempts.All() {
		c.require(!c.RunsOn(id, tracker), "attempt %s is marked, but running", id)
	}
	for tracker, id := range c.trackerToTasksToCleanup.All() {
		c.require(!c.RunsOn(id, tracker), "attempt %s is to be killed, but running", id)
	}
}

// checkJobs requires each job to be in the indexes that its state calls for, and
// the indexes to hold nothing else.
func (c *checker) checkJobs() {
	c.require(c.unfinished.Len()+c.userToJobs.Len() == c.jobs.Len() && c.finished.Len() == c.userToJobs.Len(),
		"the job maps differ in size")
	for id, job := range c.jobs.All() {
		finished := job.State.Finished()
		c.require(id == job.ID() && id <= c.lastJob, "job %s has an id that was not given out", id)
		c.require(finished || c.keyToJob.At(keyOf(job)).id == id, "job %s is not under its key", id)
		c.require(c.unfinished.Has(id) != finished && c.userToJobs.Has(job.User, endOf(job)) == finished && c.finished.Has(endOf(job)) == finished,
			"job %s is %s, but not listed so", id, job.State)
		done, output := job.Counts.Finished() == job.Counts.Total(), job.Spec.Output
		c.require(finished == done || done && output != nil, "job %s is %s, unlike its tasks", id, job.State)
		c.require(c.outputToJob.Has(output.GetUrl(), id) == (output != nil && !finished), "job %s is %s, but its output is not listed so", id, job.State)
		c.require(c.checkChunks(job.Spec, nil) == nil, "job %s lacks a chunk", id)
	}
	c.require(c.trackerToJobs.Len() == c.jobToTrackers.Len(), "the maps between jobs and trackers differ in size")
	for tracker, id := range c.trackerToJobs.All() {
		c.require(c.jobToTrackers.Has(id, tracker) && c.unfinished.Has(id), "tracker %s has job %s, which does not know it", tracker, id)
	}
}

// checkQueues requires each waiting job to be in its queue, or listed under the jobs that it follows.
func (c *checker) checkQueues() {
	var ready, awaited, followed, scheduled int
	for id, job := range c.jobs.All() {
		if job.Ready() {
			ready++
			_, pending := c.NextPending(job, 0)
			c.require(c.ready.Has(job.QueueEntry()) && pending, "job %s is ready, but is in no queue or has no task to start", id)
		}
		for _, other := range job.Awaits {
			awaited++
			c.require(model.JobID(other) < id && c.unfinished.Has(id) && c.unfinished.Has(model.JobID(other)) && c.jobToDependents.Has(model.JobID(other), id),
				"job %s waits in vain for %s", id, model.JobID(other))
		}
		for _, other := range job.AwaitsEach {
			followed++
			c.require(model.JobID(other) < id && c.unfinished.Has(id) && c.unfinished.Has(model.JobID(other)) && c.jobToFollowers.Has(model.JobID(other), id) &&
				c.jobs.At(model.JobID(other)).Counts.Total() == job.Counts.Total(), "job %s follows %s in vain", id, model.JobID(other))
		}
		c.require(job.Waiting == 0 || len(job.AwaitsEach) > 0, "tasks of job %s wait for no job", id)
		if job.Schedule != "" && !job.State.Finished() {
			scheduled++
			c.require(c.scheduleToJobs.Has(job.scheduleKey(), id), "job %s is not listed under its schedule", id)
		}
	}
	c.require(scheduled == c.scheduleToJobs.Len(), "a schedule lists a job that has ended, or is not its own")
	c.require(ready == c.ready.Len() && awaited == c.jobToDependents.Len() && followed == c.jobToFollowers.Len(), "a job that does not wait is listed as if it did")
	for key := range c.hostRecords.All() {
		c.require(c.unfinished.Has(key.job), "host %s has a record for %s, which has ended", key.host, key.job)
	}
}

// checkRetired requires the retired cache to be indexed both ways, and apart from the jobs.
func (c *checker) checkRetired() {
	c.require(c.retired.Len() == c.retiredOrder.Len(), "the retired cache and its order differ in size")
	for id, job := range c.retired.All() {
		c.require(!c.jobs.Has(id) && job.Job.State.Finished() && c.retiredOrder.At(job.order) == id, "job %s is wrongly in the retired cache", id)
		c.require(job.Job.Archive.GetSeq() <= c.history.Stored, "job %s was retired before its record was stored", id)
	}
}

// checkKeys requires each idempotency key to be listed for expiry once its job has ended,
// and to count against its user's quota unless it is generated.
func (c *checker) checkKeys() {
	c.require(c.keyToJob.Len() == c.unfinished.Len()+c.endToKey.Len(), "the maps of idempotency keys differ in size")
	generated, chosen := 0, map[string]int{}
	for end, key := range c.endToKey.All() {
		c.require(c.keyToJob.At(key).id == end.job && !c.unfinished.Has(end.job), "the key of job %s does not name it, or it is not finished", end.job)
		if model.IsGeneratedKey(key.key) {
			generated++
			c.require(c.generatedKeys.Has(end), "the key of job %s is generated, but not listed so", end.job)
		}
	}
	for key := range c.keyToJob.All() {
		if !model.IsGeneratedKey(key.key) {
			chosen[key.user]++
		}
	}
	c.require(generated == c.generatedKeys.Len() && maps.Equal(chosen, maps.Collect(c.userToChosenKeys.All())), "the idempotency keys are miscounted")
}

// checkHistory requires each finished job to have a sequence number of its own, or to be listed as waiting
// for one.
func (c *checker) checkHistory() {
	h := c.history
	c.require(h.Pruned <= h.Stored && h.Stored <= h.Archived, "the history's watermarks are out of order: %+v", h)
	c.require(c.unarchived.Len()+c.seqToJob.Len() == c.finished.Len(), "the history's maps differ in size")
	var unstored uint64
	for id, job := range c.jobs.All() {
		if job.Archive == nil {
			c.require(c.unarchived.Has(endOf(job)) == job.State.Finished(), "job %s is %s, but not listed so for the history", id, job.State)
			continue
		}
		c.require(job.Archive.Seq <= h.Archived && c.seqToJob.At(job.Archive.Seq) == id, "job %s is not under its sequence number in the history", id)
		if job.Archive.Seq > h.Stored {
			unstored++
		}
	}
	c.require(unstored == h.Archived-h.Stored, "a job has left memory before its record was stored")
}

// checkBytes adds up the budget afresh, and counts the claims on each chunk.
func (c *checker) checkBytes() {
	var bytes, unclaimed, reserved uint64
	claims := map[string]int{}
	for _, job := range c.jobs.All() {
		bytes, reserved = bytes+job.ownBytes(), reserved+job.reservedBytes()
		for _, ref := range chunkRefs(job.Spec) {
			claims[string(ref.Digest)]++
		}
	}
	for _, schedule := range c.schedules.All() {
		bytes += ScheduleBytes(schedule)
		for _, ref := range chunkRefs(schedule.Spec) {
			claims[string(ref.Digest)]++
		}
	}
	for _, encoded := range c.taskRecords.from(0) {
		bytes += taskBytes(encoded)
	}
	for slot, notice := range c.notices.All() {
		c.require(!slot.ring.HasEpoch() || c.jobs.Has(slot.ring), "notice %d has no job", notice.GetSeq())
		bytes += noticeBytes(slot.ring, notice)
	}
	for digest, chunk := range c.chunks.All() {
		c.require(chunk.claims == claims[digest], "chunk %.6x counts %d claims, but has %d", digest, chunk.claims, claims[digest])
		if bytes += chunkBytes(chunk.Chunk); chunk.claims == 0 {
			unclaimed += chunkBytes(chunk.Chunk)
		}
	}
	c.require(bytes == c.bytes && unclaimed == c.unclaimedBytes,
		"the state counts %d bytes and %d unclaimed, but has %d and %d", c.bytes, c.unclaimedBytes, bytes, unclaimed)
	c.require(reserved == c.reservedBytes, "the state has reserved %d bytes, but its tasks need %d", c.reservedBytes, reserved)
}

// checkTrackers requires every map to name registered trackers only.
func (c *checker) checkTrackers() {
	c.require(c.trackerToHeartbeatResponse.Len() == c.trackers.Len() && c.hostToTrackers.Len() == c.trackers.Len(),
		"the tracker maps differ in size")
	for name, t := range c.trackers.All() {
		reply := c.Reply(name)
		c.require(reply.GetPrevious() < reply.GetId() && reply.GetId() <= c.lastReply, "tracker %s has no reply that was given out", name)
		host := model.CanonicalHost(t.Host)
		c.require(c.hostToTrackers.Has(host, name) && c.hostToNode.Has(host), "tracker %s is not on its host", name)
	}
	for host := range c.hostToNode.All() {
		c.require(c.hostToTrackers.HasKey(host), "host %s has no tracker", host)
	}
	requireTrackers(c, "trackerToJobs", c.trackerToJobs.All())
	requireTrackers(c, "trackerToMapOutputs", c.trackerToMapOutputs.All())
	requireTrackers(c, "trackerToAttempts", c.trackerToAttempts.All())
	requireTrackers(c, "trackerToJobsToCleanup", c.trackerToJobsToCleanup.All())
	requireTrackers(c, "trackerToTasksToCleanup", c.trackerToTasksToCleanup.All())
	requireTrackers(c, "trackerToMarkedAttempts", c.trackerToMarkedAttempts.All())
}

func requireTrackers[V any](c *checker, name string, entries iter.Seq2[string, V]) {
	for tracker := range entries {
		c.require(c.trackers.Has(tracker), "%s names the lost tracker %s", name, tracker)
	}
}
