package state

import (
	"bufio"
	"io"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/record"
	"github.com/drover/drover/fsm/model"
)

// taskBatchBytes is about how much of its tasks one record holds.
const taskBatchBytes = 256 << 10

// Save writes a snapshot, in the active format. Equal states give equal bytes.
func (s *State) Save(to io.Writer) error {
	w := &recordWriter{to: bufio.NewWriter(to)}
	w.write(&record.Header{
		Format: s.format, Index: s.index, Now: int64(s.now), LastJob: uint64(s.lastJob), LastReply: s.lastReply,
		LastNotice: s.lastNotice, Archived: s.history.Archived, Stored: s.history.Stored, Pruned: s.history.Pruned,
		SafeMode: s.safeMode, RestoreToken: s.restoreToken, Requests: s.requests,
		HistoryWriter: s.historyWriter, Copied: s.copied, KeysSuspended: s.keysSuspended, RestoringKey: []byte(s.restoringKey),
		LastBackupMs: s.lastBackupMS,
	})
	for _, drain := range s.drains.All() {
		w.write(&record.Record{Kind: &record.Record_Drain{Drain: drain}})
	}
	for _, account := range s.accounts.All() {
		w.write(&record.Record{Kind: &record.Record_Account{Account: account}})
	}
	for _, user := range s.users.All() {
		w.write(&record.Record{Kind: &record.Record_User{User: user}})
	}
	for key, value := range s.settingValues.All() {
		w.write(&record.Record{Kind: &record.Record_Setting{Setting: &record.Setting{Key: key, Value: value}}})
	}
	for _, c := range s.chunks.All() {
		w.write(&record.Record{Kind: &record.Record_Chunk{Chunk: &record.Chunk{Chunk: c.Chunk, PutAt: int64(c.putAt)}}})
	}
	for _, job := range s.jobs.All() {
		w.write(&record.Record{Kind: &record.Record_Job{Job: &record.Job{Job: job.Job, Spec: job.Spec}}})
		if followsEach(job.Spec) {
			w.writeRuns(job, false, s.pending.runsOf(job.ID()))
			w.writeRuns(job, true, s.waiting.runsOf(job.ID()))
		}
	}
	for _, schedule := range s.schedules.All() {
		w.write(&record.Record{Kind: &record.Record_Schedule{Schedule: schedule}})
	}
	for p, used := range s.usage.All() {
		w.write(&record.Record{Kind: &record.Record_Usage{Usage: &record.Usage{
			User: p.user, StartMs: p.start, WidthMs: p.width, Jobs: used.Jobs, SlotUs: used.SlotUS, CpuUs: used.CPUUS, GpuUs: used.GPUUS,
		}}})
	}
	for name, t := range s.trackers.All() {
		w.write(&record.Record{Kind: &record.Record_Tracker{Tracker: &record.Tracker{
			Tracker:        t,
			Reply:          s.Reply(name),
			Jobs:           jobNumbers(slices.Collect(s.trackerToJobs.Values(name))),
			JobsToCleanUp:  jobNumbers(slices.Collect(s.trackerToJobsToCleanup.Values(name))),
			TasksToCleanUp: attemptRefs(slices.Collect(s.trackerToTasksToCleanup.Values(name))),
			Marked:         attemptRefs(slices.Collect(s.trackerToMarkedAttempts.Values(name))),
			MapOutputs:     attemptRefs(slices.Collect(s.MapOutputs(name))),
		}}})
	}
	for _, loss := range s.losses.All() {
		w.write(&record.Record{Kind: &record.Record_Loss{Loss: loss}})
	}
	w.writeTasks(s.taskRecords.from(0))
	w.writeTasks(s.runningTasks)
	for attempt, at := range s.launching.All() {
		w.write(&record.Record{Kind: &record.Record_Launch{Launch: &record.Launch{Attempt: attempt.Ref(), AssignedAt: int64(at)}}})
	}
	for key, onHost := range s.hostRecords.All() {
		w.write(&record.Record{Kind: &record.Record_HostRecord{HostRecord: &record.HostRecord{
			Job: uint64(key.job), Host: key.host, Streak: onHost.Streak, Succeeded: onHost.Succeeded,
		}}})
	}
	for _, faults := range s.hostFaults.All() {
		w.write(&record.Record{Kind: &record.Record_HostFaults{HostFaults: faults}})
	}
	for slot, notice := range s.notices.All() {
		w.write(&record.Record{Kind: &record.Record_Notice{Notice: &record.Notice{Of: uint64(slot.ring), Notice: notice}}})
	}
	for _, id := range s.retiredOrder.All() {
		w.write(&record.Record{Kind: &record.Record_Retired{Retired: s.retired.At(id).JobSummary}})
	}
	for end, key := range s.endToKey.All() {
		w.write(&record.Record{Kind: &record.Record_Key{Key: &record.Key{User: key.user, Key: key.key, End: end.message(), Work: s.keyToJob.At(key).work}}})
	}
	w.write(&record.Record{Kind: &record.Record_End{End: &record.End{}}})
	if w.err != nil {
		return w.err
	}
	return w.to.Flush()
}

func (s *State) runningTasks(yield func(model.TaskID, []byte) bool) {
	for attempt, task := range s.attemptToTask.All() {
		if attempt.Number == task.Last().GetNumber() && !yield(attempt.Task, encodeTask(task)) {
			return
		}
	}
}

// A recordWriter does nothing after its first error.
type recordWriter struct {
	to  *bufio.Writer
	err error
}

func (w *recordWriter) write(m proto.Message) {
	if w.err == nil {
		_, w.err = protodelim.MarshalTo(w.to, m)
	}
}

// writeRuns leaves out the job's publisher.
func (w *recordWriter) writeRuns(job Job, waiting bool, runs []run) {
	const runsPerRecord = 1 << 16
	for batch := range slices.Chunk(runs, runsPerRecord) {
		next := &record.Runs{Job: job.Id, Waiting: waiting}
		for _, r := range batch {
			if total := job.Counts.Total(); r.start < total {
				next.Bounds = append(next.Bounds, r.start, min(r.end, total))
			}
		}
		w.write(&record.Record{Kind: &record.Record_Runs{Runs: next}})
	}
}

func (w *recordWriter) writeTasks(tasks iter.Seq2[model.TaskID, []byte]) {
	batch, size := new(record.Tasks), 0
	flush := func() {
		if len(batch.Tasks) > 0 {
			w.write(&record.Record{Kind: &record.Record_Tasks{Tasks: batch}})
		}
		batch.Indexes, batch.Tasks, size = batch.Indexes[:0], batch.Tasks[:0], 0
	}
	for id, task := range tasks {
		if uint64(id.Job) != batch.Job || size >= taskBatchBytes {
			flush()
			batch.Job = uint64(id.Job)
		}
		batch.Indexes, batch.Tasks = append(batch.Indexes, id.Index), append(batch.Tasks, task)
		size += len(task)
	}
	flush()
}
