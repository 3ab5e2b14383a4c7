package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
)

const (
	restorePiece = 256 << 10
	streamPause  = 200 * time.Millisecond
)

// A BackupFile is where Backup writes. An *os.File is one.
type BackupFile interface {
	io.WriterAt
	Truncate(size int64) error
}

// Backup writes the cluster's state and built-in history to a file, which is whole
// only if there is no error. It takes as long as it needs, and starts over after a failover.
func (c *Client) Backup(ctx context.Context, to BackupFile) (*api.BackupSummary, error) {
	return stream(ctx, c, func(ctx context.Context, cluster api.ClusterClient) (*api.BackupSummary, error) {
		if err := to.Truncate(0); err != nil {
			return nil, fileError{err}
		}
		pieces, err := cluster.Backup(ctx, &api.BackupRequest{})
		if err != nil {
			return nil, err
		}
		defer pieces.Close()
		for file := io.NewOffsetWriter(to, 0); ; {
			piece, err := pieces.Receive()
			if err != nil || piece.Summary != nil {
				return piece.GetSummary(), err
			}
			if _, err := file.Write(piece.Data); err != nil {
				return nil, fileError{err}
			}
		}
	})
}

// Restore loads a backup into a cluster that has no jobs and the same keys, and leaves
// that in safe mode. It takes as long as it needs. ErrRefused means that nothing changed.
func (c *Client) Restore(ctx context.Context, from io.ReaderAt) (*api.BackupSummary, error) {
	token := rand.Text()
	return stream(ctx, c, func(ctx context.Context, cluster api.ClusterClient) (*api.BackupSummary, error) {
		pieces, err := cluster.Restore(ctx)
		if err != nil {
			return nil, err
		}
		piece := make([]byte, restorePiece)
		for offset := int64(0); ; offset += restorePiece {
			n, err := from.ReadAt(piece, offset)
			if err != nil && !errors.Is(err, io.EOF) {
				return nil, fileError{err}
			}
			// If Send fails the server has ended the call, and CloseAndReceive returns its reason.
			if pieces.Send(&api.RestoreRequest{Token: token, Data: piece[:n]}) != nil || n < restorePiece {
				return pieces.CloseAndReceive()
			}
		}
	})
}

// A fileError is a failure of the caller's file. Repeating the call would not help.
type fileError struct{ error }

// stream makes a streaming call, which may take any time. If a try gets no answer it starts
// over, until the client's timeout has passed since the first failure.
func stream[T any](ctx context.Context, c *Client, call func(context.Context, api.ClusterClient) (T, error)) (value T, err error) {
	for giveUp := (time.Time{}); ; {
		// Make a cheap call first, to find the leader.
		if _, err := c.SafeMode(ctx); err != nil {
			return value, err
		}
		var failure error
		value, err = route.Once(ctx, c.router, func(ctx context.Context, conn *connect.Client) (T, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			value, err := call(ctx, api.NewClusterClient(conn))
			if local, ok := errors.AsType[fileError](err); ok {
				failure, err = local.error, nil
			}
			return value, err
		})
		if giveUp = cmp.Or(giveUp, time.Now().Add(c.timeout)); !errors.Is(err, ErrNoAnswer) || time.Now().After(giveUp) {
			return value, cmp.Or(failure, translate(err))
		}
		if !wait.For(ctx, streamPause) {
			return value, err
		}
	}
}
