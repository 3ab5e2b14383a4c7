package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// parallelCalls is how many requests one call may have in flight.
const parallelCalls = 16

// A Move gives a file or a directory another name in its Folder.
type Move struct{ From, To string }

// Rename makes moves, durably, in parallel and in no order. A file replaces a file; any
// other name that is taken is [fs.ErrExist]. No parent is made or removed. A move whose
// source or new parent is missing does not stop the others, and is then reported as
// [fs.ErrNotExist].
//
// Each move is atomic, but for S3: there the server copies each file and then deletes
// it, so that after an error a file may have both names.
func (f *Folder) Rename(ctx context.Context, moves ...Move) error {
	if len(moves) == 0 {
		return nil
	}
	moves = slices.Clone(moves) // an abandoned call goes on reading them
	return callVoid(ctx, f, "rename in", "", func(ctx context.Context, _ string) error {
		for _, move := range moves {
			if err := move.check(); err != nil {
				return move.fail(err)
			}
		}
		var missing atomic.Pointer[error]
		outcome := func(move Move, err error) error {
			if err = move.fail(err); errors.Is(err, fs.ErrNotExist) {
				missing.Store(&err)
				return ctx.Err()
			}
			return cmp.Or(err, ctx.Err())
		}
		var movers errgroup.Group
		for share := range slices.Chunk(moves, (len(moves)+parallelCalls-1)/parallelCalls) {
			movers.Go(func() error { return f.store.rename(ctx, share, outcome) })
		}
		if err := movers.Wait(); err != nil || missing.Load() == nil {
			return err
		}
		return *missing.Load()
	})
}

func (m Move) check() error {
	from, fromErr := checkName(m.From)
	to, toErr := checkName(m.To)
	switch {
	case fromErr != nil, toErr != nil:
		return cmp.Or(fromErr, toErr)
	case from == "", to == "":
		return errNoName
	case strings.HasPrefix(to+"/", from+"/"):
		return kindError{fs.ErrInvalid, "it cannot move onto or into itself; choose another name"}
	}
	return nil
}

func (m Move) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q to %q: %w", m.From, m.To, err)
}
