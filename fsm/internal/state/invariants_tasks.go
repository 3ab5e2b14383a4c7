package state

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A recount holds a job's sums, as they come out when its tasks are added up afresh.
type recount struct {
	counts, maps           model.Counts
	counters               []int64
	inlineBytes            uint64
	speculative            uint32
	waiting, recordedSkips uint32
}

// checkTasks counts every task afresh, and compares the sums with the jobs'.
func (c *checker) checkTasks() {
	sums := map[model.JobID]*recount{}
	for id, job := range c.jobs.All() {
		sums[id] = &recount{counters: make([]int64, len(job.Counters))}
	}
	for _, tasks := range []iter.Seq2[model.TaskID, []byte]{c.taskRecords.from(0), c.runningTasks} {
		for id, encoded := range tasks {
			sum, known := sums[id.Job]
			if c.require(known, "task %s has no job", id); known {
				c.checkTask(id, decodeTask(encoded), sum)
			}
		}
	}
	for first, end := range c.pending.runs.All() {
		sum, known := sums[first.Job]
		if c.require(known && first.Index < end, "the pending tasks from %s are no job's", first); known {
			below := func(limit uint32) uint32 { return min(end, limit) - min(first.Index, limit) }
			job := c.jobs.At(first.Job)
			sum.counts.Pending += below(job.Counts.Total())
			sum.maps.Pending += below(job.Maps.Total())
		}
	}
	for first, end := range c.waiting.runs.All() {
		sum, known := sums[first.Job]
		if c.require(known && first.Index < end && !c.pending.hasAny(first, end-first.Index), "the waiting tasks from %s are no job's, or are pending too", first); known {
			sum.waiting += end - first.Index
		}
	}
	for id, job := range c.jobs.All() {
		sum := sums[id]
		c.require(sum.waiting == job.Waiting && sum.recordedSkips <= job.Skipped, "job %s miscounts its waiting or skipped tasks", id)
		sum.counts.Pending += sum.waiting
		sum.counts.Killed += job.Skipped - sum.recordedSkips
		sum.counts.Succeeded += uint32(job.Spec.TaskCount()) - c.ownTasks(job.Spec)
		c.require(sum.speculative == job.SpeculativeAttempts, "job %s counts %d speculative attempts, but has %d", id, job.SpeculativeAttempts, sum.speculative)
		c.checkCounts(job, "tasks", job.Counts, &sum.counts, uint32(job.Spec.TaskCount()))
		if job.Maps != nil {
			c.checkCounts(job, "maps", job.Maps, &sum.maps, job.Spec.Maps())
		}
		c.require(sum.inlineBytes == job.InlineBytes, "job %s counts %d bytes of output, but has %d", id, job.InlineBytes, sum.inlineBytes)
		c.require(slices.EqualFunc(job.Counters, sum.counters, func(c *model.Counter, sum int64) bool { return c.Value == sum }),
			"the counters of job %s are not the sums of its tasks'", id)
	}
}

// stopped reports whether the job's pending tasks may have been killed all at once.
func (j Job) stopped() bool {
	return j.Verdict.Finished() || j.State == model.State_KILLED || j.State == model.State_FAILED && j.Reason != ""
}

func (c *checker) checkCounts(job Job, what string, kept, sum *model.Counts, total uint32) {
	if job.stopped() {
		sum.Killed += total - sum.Total()
	}
	c.require(proto.Equal(sum, kept) && kept.Total() == total, "job %s counts {%v}, but its %d %s are {%v}", job.ID(), kept, total, what, sum)
}

func (c *checker) checkTask(id model.TaskID, task *model.Task, sum *recount) {
	job := c.jobs.At(id.Job)
	waits, succeeded := task.State == model.State_PENDING, task.State == model.State_SUCCEEDED
	stopped := job.State.Finished() || job.stopped() && !job.isPublisher(id)
	c.require(c.pending.has(id) == (waits && !stopped), "task %s is %s, but not listed so", id, task.State)
	c.require(!job.isPublisher(id) || job.Publisher == task.State, "job %s is wrong about its publisher", id.Job)
	if c.require(!c.waiting.has(id), "task %s waits for its predecessor, but has a record", id); task.SkippedFor != 0 {
		sum.recordedSkips++
	}
	if len(runningOf(id, task)) > 1 {
		sum.speculative++
	}
	if !waits && !job.isPublisher(id) {
		*counter(&sum.counts, task.State)++
	}
	if !waits && job.isMap(id) {
		*counter(&sum.maps, task.State)++
	}

	winner := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return a.Result.GetOutcome() == model.Result_SUCCEEDED })
	if succeeded {
		c.require(winner == len(task.Attempts)-1, "task %s succeeded, but not by its last attempt alone", id)
	} else {
		c.require(winner < 0, "task %s is %s, but an attempt succeeded", id, task.State)
	}
	if succeeded && job.feedsReduces(id) && !job.State.Finished() {
		c.require(c.isHeld(id, task) || job.MapsOrphaned && !job.needsMaps(), "the output of map %s is needed, and nobody holds it", id)
	}

	for _, a := range task.Attempts {
		sum.inlineBytes += inlineBytes(a.Result)
	}
	c.require(len(task.Counted) <= len(sum.counters) && (succeeded || len(task.Counted) == 0), "task %s adds to counters that it must not", id)
	for place, value := range task.Counted[:min(len(task.Counted), len(sum.counters))] {
		sum.counters[place] += value
	}
}

// checkMapOutputs requires each to be that of a winning map, on the tracker that ran it.
func (c *checker) checkMapOutputs() {
	for tracker, id := range c.trackerToMapOutputs.All() {
		task := c.Task(id.Task)
		c.require(c.trackerToJobs.Has(tracker, id.Task.Job) && c.unfinished.Has(id.Task.Job) && c.jobs.At(id.Task.Job).feedsReduces(id.Task) &&
			task.State == model.State_SUCCEEDED && task.Last().GetTracker() == tracker && task.Last().GetNumber() == id.Number,
			"tracker %s holds the output of %s, which is no winning map of its own", tracker, id)
	}
}
