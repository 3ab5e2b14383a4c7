package state

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/record"
	"github.com/drover/drover/fsm/model"
)

// maxRecordBytes keeps a damaged length from exhausting memory.
const maxRecordBytes = 64 << 20

// Load reads a snapshot, and rebuilds the derived maps.
func Load(from io.Reader) (*State, error) {
	r, options := bufio.NewReader(from), protodelim.UnmarshalOptions{MaxSize: maxRecordBytes}
	var header record.Header
	if err := options.UnmarshalFrom(r, &header); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	if err := CheckFormat(header.Format); err != nil {
		return nil, err
	}

	s := New()
	s.index, s.now = header.Index, time.Duration(header.Now)
	s.lastJob, s.lastReply = model.JobID(header.LastJob), header.LastReply
	s.lastNotice, s.history = header.LastNotice, Watermarks{header.Archived, header.Stored, header.Pruned}
	s.safeMode, s.restoreToken, s.requests = header.SafeMode, header.RestoreToken, header.Requests
	s.format, s.historyWriter, s.copied = max(header.Format, model.FirstFormat), header.HistoryWriter, header.Copied
	s.keysSuspended, s.restoringKey, s.lastBackupMS = header.KeysSuspended, string(header.RestoringKey), header.LastBackupMs
	for n := 1; ; n++ {
		var next record.Record
		err := options.UnmarshalFrom(r, &next)
		if err == nil && next.GetEnd() != nil {
			s.deriveSettings()
			return s, nil
		} else if err == nil {
			err = s.load(&next)
		}
		if err != nil {
			return nil, fmt.Errorf("its record %d is damaged or missing: %w", n, err)
		}
	}
}

func (s *State) load(next *record.Record) error {
	switch r := next.Kind.(type) {
	case *record.Record_Chunk:
		s.storeChunk(cmp.Or(r.Chunk.Chunk, new(model.Chunk)), time.Duration(r.Chunk.PutAt))
	case *record.Record_Job:
		if r.Job.Job.GetCounts() == nil || r.Job.Job.Tally == nil || r.Job.Spec == nil || s.checkChunks(r.Job.Spec, nil) != nil ||
			(r.Job.Job.Maps == nil) != (r.Job.Spec.MapReduce == nil) {
			return errors.New("a job is incomplete")
		}
		s.addJob(Job{Job: r.Job.Job, Spec: r.Job.Spec})
	case *record.Record_Runs:
		set := s.pending
		if r.Runs.Waiting {
			set = s.waiting
		}
		for i := 1; i < len(r.Runs.Bounds); i += 2 {
			set.addRun(model.JobID(r.Runs.Job), run{r.Runs.Bounds[i-1], r.Runs.Bounds[i]})
		}
	case *record.Record_Schedule:
		if r.Schedule.Spec == nil || s.checkChunks(r.Schedule.Spec, nil) != nil {
			return errors.New("a schedule is incomplete")
		}
		s.keepSchedule(r.Schedule)
	case *record.Record_Usage:
		u := r.Usage
		s.usage.Set(period{u.User, u.WidthMs, u.StartMs}, model.Usage{Jobs: u.Jobs, SlotUS: u.SlotUs, CPUUS: u.CpuUs, GPUUS: u.GpuUs})
	case *record.Record_Tracker:
		return s.loadTracker(r.Tracker)
	case *record.Record_Loss:
		if r.Loss.Tracker == nil || s.trackers.Has(r.Loss.Tracker.Name) {
			return errors.New("a lost tracker is incomplete, or registered")
		}
		s.losses.Set(r.Loss.Tracker.Name, r.Loss)
	case *record.Record_Tasks:
		return s.loadTasks(r.Tasks)
	case *record.Record_Launch:
		s.launching.Set(r.Launch.Attempt.ID(), time.Duration(r.Launch.AssignedAt))
	case *record.Record_HostRecord:
		s.hostRecords.Set(jobHost{model.JobID(r.HostRecord.Job), r.HostRecord.Host}, HostRecord{r.HostRecord.Streak, r.HostRecord.Succeeded})
	case *record.Record_HostFaults:
		s.hostFaults.Set(r.HostFaults.Host, r.HostFaults)
	case *record.Record_Setting:
		s.settingValues.Set(r.Setting.Key, r.Setting.Value)
	case *record.Record_Notice:
		s.keepNotice(model.JobID(r.Notice.Of), r.Notice.Notice)
	case *record.Record_Drain:
		s.drains.Set(r.Drain.Tracker, r.Drain)
	case *record.Record_User:
		s.users.Set(string(r.User.Fingerprint), r.User)
		s.noteUser(r.User.Name)
	case *record.Record_Account:
		s.putAccount(r.Account)
	case *record.Record_Retired:
		s.cacheRetired(r.Retired)
	case *record.Record_Key:
		key, end := userKey{r.Key.User, r.Key.Key}, jobEnd{r.Key.End.GetAt(), model.JobID(r.Key.End.GetJob())}
		s.addKey(key, keyedJob{end.job, r.Key.Work})
		s.startKeyExpiry(key, end)
	default:
		return errors.New("it is of no known kind")
	}
	return nil
}

func (s *State) loadTracker(r *record.Tracker) error {
	if r.Tracker == nil || r.Reply == nil {
		return errors.New("a tracker is incomplete")
	}
	name := r.Tracker.Name
	s.addTracker(r.Tracker, r.Reply)
	for _, job := range r.Jobs {
		s.addJobToTracker(model.JobID(job), name)
	}
	for _, job := range r.JobsToCleanUp {
		s.trackerToJobsToCleanup.Add(name, model.JobID(job))
	}
	for _, ref := range r.TasksToCleanUp {
		s.trackerToTasksToCleanup.Add(name, ref.ID())
	}
	for _, ref := range r.Marked {
		s.trackerToMarkedAttempts.Add(name, ref.ID())
	}
	for _, ref := range r.MapOutputs {
		s.trackerToMapOutputs.Add(name, ref.ID())
	}
	return nil
}

func (s *State) loadTasks(r *record.Tasks) error {
	if len(r.Indexes) != len(r.Tasks) {
		return errors.New("tasks and their indexes differ in number")
	}
	job, ok := s.jobs.Get(model.JobID(r.Job))
	if !ok {
		return errors.New("tasks belong to no job")
	}
	for i, encoded := range r.Tasks {
		id, task := model.TaskID{Job: model.JobID(r.Job), Index: r.Indexes[i]}, new(model.Task)
		if err := proto.Unmarshal(encoded, task); err != nil {
			return err
		}
		if id.Index >= job.tasks() || task.Last() == nil && task.State != model.State_KILLED {
			return fmt.Errorf("task %s is past its job's last, or has no attempt", id)
		}
		if task.State != model.State_PENDING {
			s.pending.remove(id)
		}
		if task.State == model.State_RUNNING {
			for _, attempt := range runningOf(id, task) {
				s.indexAttempt(job, attempt, task)
			}
		} else {
			s.keepRecord(job, id, encoded)
		}
	}
	return nil
}
