package outdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/node/storage"
)

// A Winner is the attempt of a task that counts.
type Winner struct {
	Attempt string
	Part    string // a file that it must have left at the top of its folder, or ""
}

const (
	// A round of Publish is followed by another only if someone else moved its files.
	maxRounds = 100
	// parallelRemovals hides the latency of a store.
	parallelRemovals = 16
)

// Publish moves all that the winners left into the output folder and then, if the job
// is complete, the marker. It moves nothing if a Part is missing. For an incomplete job
// with no winners, it is [Dir.Discard].
//
// Folders of one name are merged. Of files of one name a Part prevails, or else the last
// winner's. What a task called _SUCCESS or _temporary is dropped.
//
// It is safe to repeat, and to run twice at once. It only moves and removes what is in
// this job's staging folder, so a late call does no harm. What it cannot tidy away once
// the output is whole is left for [Dir.Discard]. An error that no repeat will mend is
// [fs.ErrInvalid].
func (d *Dir) Publish(ctx context.Context, winners []Winner, complete bool) error {
	for _, winner := range winners {
		if _, err := d.attemptDir(winner.Attempt); err != nil {
			return err
		}
	}
	if len(winners) == 0 && !complete {
		return d.Discard(ctx)
	}
	err := d.moveAll(ctx, winners)
	switch {
	case err != nil:
	case complete:
		err = d.out.Rename(ctx, storage.Move{From: d.marker, To: success})
	default:
		if _, err = d.out.Stat(ctx, d.marker); err == nil {
			err = d.out.RemoveAll(ctx, d.marker)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = d.checkPublished(ctx, winners, complete)
	}
	if err != nil {
		return err
	}
	if d.out.RemoveAll(ctx, d.staging) == nil {
		_ = d.prune(ctx, temporary)
	}
	return nil
}

// moveAll empties the winners' folders. Its error is [fs.ErrNotExist] if the marker has gone.
func (d *Dir) moveAll(ctx context.Context, winners []Winner) (err error) {
	for range maxRounds {
		if _, err := d.out.Stat(ctx, d.marker); err != nil {
			return err
		}
		if err = d.moveOnce(ctx, winners); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	if err == nil {
		return nil
	}
	// What looks lost may have been discarded meanwhile.
	if _, markerErr := d.out.Stat(ctx, d.marker); errors.Is(markerErr, fs.ErrNotExist) {
		return markerErr
	}
	return fmt.Errorf("cannot publish %q: %w", d, opaque(err))
}

// opaque keeps a file that is missing from passing for the marker.
func opaque(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(err.Error())
	}
	return err
}

func (d *Dir) moveOnce(ctx context.Context, winners []Winner) error {
	p, err := d.plan(ctx, winners)
	if err != nil {
		return err
	}
	// These go first, or a repeat would take them for the only files of their names.
	removers, removing := errgroup.WithContext(ctx)
	removers.SetLimit(parallelRemovals)
	for _, name := range p.beaten {
		removers.Go(func() error { return d.out.RemoveAll(removing, name) })
	}
	if err := removers.Wait(); err != nil {
		return err
	}
	for _, moves := range p.levels {
		if err := d.out.Rename(ctx, moves...); err != nil {
			return err
		}
	}
	return nil
}

// checkPublished tells, once the marker has gone, whether that was the work of a Publish.
func (d *Dir) checkPublished(ctx context.Context, winners []Winner, complete bool) error {
	placed, err := d.names(ctx, "")
	if err != nil {
		return err
	}
	missing := func(name string) bool { _, ok := placed[name]; return !ok }
	if complete && missing(success) || slices.ContainsFunc(winners, func(w Winner) bool { return w.Part != "" && missing(w.Part) }) {
		return d.errUnseen()
	}
	if len(placed) == 0 && len(winners) > 0 {
		if found, err := d.exists(ctx, ""); !found {
			return cmp.Or(err, d.errUnseen())
		}
	}
	return nil
}

// names lists a directory of the output: for each path in it, whether that is a directory.
func (d *Dir) names(ctx context.Context, dir string) (map[string]bool, error) {
	entries, err := d.out.List(ctx, dir)
	names := make(map[string]bool, len(entries))
	for _, entry := range entries {
		names[path.Join(dir, entry.Name)] = isDir(entry)
	}
	return names, err
}
