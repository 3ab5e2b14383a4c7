package fsm

import (
	"errors"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// Backup writes the view as the chunks of a Restore command must hold it.
func (v *View) Backup(to io.Writer) error {
	packed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	return errors.Join(v.state.Save(packed), packed.Close())
}

// LastBackupMS is when the latest backup was taken, or 0 if none is known of.
func (v *View) LastBackupMS() int64 { return v.state.LastBackupMS() }

// CheckBackup tests what View.Backup wrote, as a restore would.
func CheckBackup(from io.Reader) error {
	_, err := state.LoadBackup(from)
	return err
}

// HasJobs reports whether there is any job, in memory, the retired cache or the history.
func (v *View) HasJobs() bool { return v.state.HasJobs() }

// RestoreToken is that of the last Restore command, if there has been one.
func (v *View) RestoreToken() string { return v.state.RestoreToken() }

// Recover begins a new epoch outside the log. It is for the replica of a lone survivor,
// whose snapshot is to found the cluster anew. No older jobtracker is left, so the format
// rises too. historyWriter is a new random id: see View.HistoryWriter.
func (f *FSM) Recover(survivor, historyWriter string, wall time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.apply(f.state.Index(), &model.Entry{
		WallMs: wall.UnixMilli(),
		Commands: []*model.Command{
			{Kind: &model.Command_RaiseFormat{RaiseFormat: &model.RaiseFormat{Format: model.Format, HistoryWriter: historyWriter}}},
			{Kind: &model.Command_Recover{Recover: &model.Recover{By: survivor, HistoryWriter: historyWriter}}},
		},
	})
}

// MayAwaitRestore reports whether the cluster is as empty as one that was started in order to restore a backup.
func (v *View) MayAwaitRestore() bool { return !v.HasJobs() && !v.state.HasSettings() }
