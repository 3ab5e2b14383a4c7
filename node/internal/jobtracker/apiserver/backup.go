package apiserver

import (
	"bufio"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/backup"
)

func (s clusterService) Backup(ctx context.Context, _ *api.BackupRequest, stream api.ClusterBackupServerStream) error {
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return err
	}
	view := s.FSM.View()
	if err := s.checkCatalog(view); err != nil {
		return err
	}
	// Record the event first, so that nobody can download the state without leaving a trace.
	if err := s.announce(ctx, &model.Announce{Kind: model.Notice_BACKUP_TAKEN, Count: view.Index()}); err != nil {
		return err
	}

	header := backupHeader(view, s.Key.Authority())
	out := bufio.NewWriterSize(backupSender{stream}, backup.PieceBytes)
	w := backup.NewWriter(out, header)
	if err := w.Snapshot(view.Backup); err != nil {
		return err
	}
	historyJobs, lost, err := s.History.Export(ctx, w, view.History(), s.FSM.View)
	if err != nil {
		return connect.Errorf(connect.CodeDataLoss, "jobtracker %s %s; make another jobtracker the leader with `drover cluster transfer`, and try again", s.Name, errorText(err))
	}
	if err := errors.Join(w.Close(), out.Flush()); err != nil {
		return err
	}
	if view.Format() >= 2 {
		if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_RecordBackup{RecordBackup: &model.RecordBackup{TakenMs: header.TakenMs}}}); err != nil {
			return err
		}
	}
	summary := header.Summary(historyJobs)
	summary.LostRecords = lost
	return stream.Send(&api.BackupResponse{Summary: summary})
}

// backupHeader gives a backup the cluster's active format, so that one taken in the middle of
// an upgrade can be restored by the older release.
func backupHeader(view *fsm.View, authority []byte) *backup.Header {
	totals := view.Totals()
	return &backup.Header{
		Format: view.Format(), Authority: authority, TakenMs: time.Now().UnixMilli(),
		Jobs: uint64(totals.UnfinishedJobs + totals.FinishedJobs), UnfinishedJobs: uint64(totals.UnfinishedJobs), Through: view.History().Stored,
	}
}

type backupSender struct{ stream api.ClusterBackupServerStream }

func (b backupSender) Write(data []byte) (int, error) {
	return len(data), b.stream.Send(&api.BackupResponse{Data: data})
}
