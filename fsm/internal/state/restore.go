package state

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/fsm/model"
)

// ErrHasJobs refuses a restore.
var ErrHasJobs = fmt.Errorf("%w: this cluster has jobs or schedules, which a restore would lose; restore into jobtrackers started with an empty --data", ErrConflict)

// HasJobs reports whether there is any schedule, or any job in memory, the retired cache or the history.
func (s *State) HasJobs() bool {
	return s.jobs.Len() > 0 || s.retired.Len() > 0 || s.history.Archived > 0 || s.schedules.Len() > 0
}

// RestoreToken is that of the last restore, if there has been one.
func (s *State) RestoreToken() string { return s.restoreToken }

// LastBackupMS is when the latest backup was taken, or 0 if none is known of.
func (s *State) LastBackupMS() int64 { return s.lastBackupMS }

// restoreBackup replaces the state with a backup's, but keeps the trackers that are registered now.
func (s *State) restoreBackup(c *model.Restore) error {
	if c.Token != "" && c.Token == s.restoreToken {
		return nil
	} else if s.HasJobs() {
		return ErrHasJobs
	}
	old, err := s.loadChunks(c.Snapshot)
	if err != nil {
		return err
	} else if old.format > s.format {
		return fmt.Errorf("%w: the backup has format %d, and the cluster is at format %d; upgrade all its jobtrackers", ErrConflict, old.format, s.format)
	}

	old.format = s.format
	old.index, old.now, old.wallMS, old.restoreToken = s.index, max(old.now, s.now), s.wallMS, c.Token
	old.lastJob, old.lastReply, old.lastNotice = max(old.lastJob, s.lastJob), max(old.lastReply, s.lastReply), max(old.lastNotice, s.lastNotice)
	for _, name := range slices.Sorted(maps.Keys(maps.Collect(old.trackers.All()))) {
		old.removeTracker(&model.LoseTracker{Tracker: name, Reason: "the cluster was restored from a backup", Blameless: true})
	}
	for name, t := range s.trackers.All() {
		old.addTracker(t, s.Reply(name))
	}
	old.events = nil // do not report the backup's trackers as lost: ours may have the same names
	if s.format >= 2 {
		old.keepKeysOf(s, string(c.Key))
		old.lastBackupMS = c.TakenMs
	}

	*s = *old
	s.emit(model.Event{Kind: model.Notice_BACKUP_RESTORED, By: c.By, Count: uint64(c.TakenMs)})
	s.beginEpoch("restored from a backup", c.By, c.HistoryWriter)
	return nil
}

func (s *State) loadChunks(refs []*model.ChunkRef) (*State, error) {
	var pieces []io.Reader
	for _, ref := range refs {
		chunk := s.Chunk(ref)
		if chunk == nil {
			return nil, fmt.Errorf("chunk %.6x of the backup: %w; restore it again", ref.Digest, ErrNotFound)
		}
		pieces = append(pieces, bytes.NewReader(chunk.Data))
	}
	return LoadBackup(io.MultiReader(pieces...))
}

// LoadBackup reads the compressed snapshot of a backup, and tests its invariants.
func LoadBackup(from io.Reader) (*State, error) {
	snapshot, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	loaded, err := Load(snapshot)
	if err == nil {
		err = loaded.Check() // the transitions rely on it, and a file can hold anything
	}
	if err != nil {
		return nil, fmt.Errorf("%w backup: %w", ErrInvalid, err)
	}
	return loaded, nil
}

func (s *State) recoverAlone(c *model.Recover) {
	s.restoringKey = ""
	s.emit(model.Event{Kind: model.Notice_CLUSTER_RECOVERED, By: c.By})
	s.beginEpoch("recovered from one survivor", c.By, c.HistoryWriter)
}

// beginEpoch turns a restored or recovered state into that of a new cluster, and enters safe mode. The
// original may have given out job ids and attempt numbers that this state knows nothing of, so both jump
// ahead. The epoch is the date in a job id.
func (s *State) beginEpoch(why, by, historyWriter string) {
	const (
		// attemptsAMinute is a generous guess at how fast one task can use up attempt numbers.
		attemptsAMinute = 1000
		maxMinutes      = 1_000_000
		// epochChoices is about two years' worth of minutes.
		epochChoices = 1 << 20
	)
	began := time.UnixMilli(max(s.wallMS, s.lastJob.Epoch().UnixMilli())).Add(time.Minute)
	if s.format >= 2 {
		// Other copies may be made in the same minute, and nothing connects us to them. Only
		// chance can keep their job ids from ours, so the epoch is a random later minute.
		began = began.Add(time.Duration(xxhash.Sum64String(historyWriter)%epochChoices) * time.Minute)
		s.historyWriter, s.copied, s.keysSuspended = historyWriter, true, true
		s.skipLostUIDs()
	}
	s.lastJob = model.NewJobID(began, s.lastJob.Number())
	for id := range s.unfinished.All() {
		job := s.editJob(id)
		minutes := min(max(0, s.wallMS-job.SubmittedMs)/time.Minute.Milliseconds(), maxMinutes)
		job.FirstAttempt = max(job.FirstAttempt, uint32(minutes)*attemptsAMinute) + 2*attemptsAMinute
	}
	s.pauseSchedules("", by, "the cluster was "+why) // the original may still be running them
	s.safeMode = why
	s.emit(model.Event{Kind: model.Notice_SAFE_MODE_ENTERED, By: by, Reason: why})
}
