package apiserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/backup"
)

// restoreToken is strict, since a token becomes a file's name.
var restoreToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9]{16,64}$`) })

// Restore verifies the whole backup before it changes anything. It then commits the backup's
// state in chunks, as a job's files are committed, and one last entry replaces the cluster's
// state with it.
func (s clusterService) Restore(ctx context.Context, stream api.ClusterRestoreServerStream) (*api.BackupSummary, error) {
	first, err := stream.Receive()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if !restoreToken().MatchString(first.GetToken()) {
		return nil, invalid(errors.New("a restore must begin with a token of 16 to 64 letters and digits"))
	}
	end, err := acquire(ctx, s.restoring)
	if err != nil {
		return nil, err
	}
	defer end()
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}

	var summary *api.BackupSummary
	upload := &upload{stream, first.Data}
	switch view := s.FSM.View(); {
	case view.RestoreToken() == first.Token:
		summary, err = s.verifyBackup(upload)
	case view.HasJobs():
		err = fsm.ErrHasJobs
	case view.Format() < model.Format: // the log would refuse it, but only after the upload
		err = &fsm.FormatError{Needed: model.Format, Active: view.Format()}
	default:
		summary, err = s.restore(ctx, first.Token, upload)
	}
	if err != nil {
		return nil, err
	}
	view := s.FSM.View()
	for _, user := range usersByName(view) {
		if user.RevokedBy == "" && view.KeySuspended(string(user.Fingerprint)) {
			summary.ReturningUsers = append(summary.ReturningUsers, user.Name)
		}
	}
	return summary, s.awaitHistory(ctx, view.History().Stored)
}

func (s *Server) restore(ctx context.Context, token string, upload io.Reader) (summary *api.BackupSummary, err error) {
	err = s.History.Stage(token, func(file io.Writer) (err error) {
		summary, err = s.verifyBackup(io.TeeReader(upload, file))
		return err
	})
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
		return nil, connect.Errorf(connect.CodeResourceExhausted, "jobtracker %s cannot keep the backup: %s; its --data needs room for twice the file", s.Name, errorText(err))
	} else if err != nil {
		return nil, err
	}

	r, done, err := s.History.OpenStaged(token)
	if errors.Is(err, fs.ErrNotExist) { // a staged backup is deleted once the cluster has a job
		return nil, fsm.ErrHasJobs
	} else if err != nil {
		return nil, err
	}
	defer done() //nolint:errcheck // it was only read
	command := &model.Restore{Token: token, By: callerIn(ctx).Name, TakenMs: r.TakenMs, HistoryWriter: rand.Text()}
	if restorer := callerIn(ctx); !restorer.IsFounding() {
		command.Key = []byte(restorer.Fingerprint)
	}
	for piece := range r.Snapshot {
		chunk := &model.Chunk{Data: piece}
		if err := s.putChunk(ctx, chunk); err != nil {
			return nil, err
		}
		command.Snapshot = append(command.Snapshot, chunk.Ref())
	}
	_, err = s.propose(ctx, &model.Command{Kind: &model.Command_Restore{Restore: command}})
	return summary, err
}

// verifyBackup reads a backup to its end.
func (s *Server) verifyBackup(from io.Reader) (*api.BackupSummary, error) {
	r, err := backup.NewReader(from)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(r.Authority, s.Key.Authority()) {
		return nil, fmt.Errorf("%w: it is from another cluster, with other keys; start the jobtrackers with that one's jobtracker.key", backup.ErrUnusable)
	}
	return r.Summarise()
}

// awaitHistory waits until a majority of voters has stored the history up to a sequence number.
func (s *Server) awaitHistory(ctx context.Context, through uint64) error {
	for {
		var voters, have int
		for _, m := range s.Cluster.Members() {
			if !m.Voter {
				continue
			}
			if voters++; m.Up && s.Peers.HasHistory(ctx, m, through) {
				have++
			}
		}
		if have > voters/2 {
			return nil
		}
		if err := s.Leader.Verify(ctx); err != nil {
			return err
		}
		if fault := s.History.Fault(); fault != nil {
			return connect.Errorf(connect.CodeDataLoss, "the state is restored, but jobtracker %s has yet to store its history, and keeps trying: %s", s.Name, errorText(fault))
		}
		if !wait.For(ctx, eventPoll) {
			return ctx.Err()
		}
	}
}

// An upload reads the pieces of a restore as one file.
type upload struct {
	stream api.ClusterRestoreServerStream
	rest   []byte
}

func (u *upload) Read(p []byte) (int, error) {
	for len(u.rest) == 0 {
		next, err := u.stream.Receive()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, err
		}
		u.rest = next.Data
	}
	n := copy(p, u.rest)
	u.rest = u.rest[n:]
	return n, nil
}
