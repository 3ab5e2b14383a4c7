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

// A Winner is the successful attempt of a task, whose files are to be published.
type Winner struct {
	Attempt string
	Part    string // a file that it must have left at the top of its folder, or ""
}

const (
	// maxRounds bounds how often Publish plans again because a concurrent one has moved its
	// files.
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
// the output is whole is left for [Dir.Discard]. An error that a retry would not cure is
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
	// Files may be missing because the job has been discarded meanwhile.
	if _, markerErr := d.out.Stat(ctx, d.marker); errors.Is(markerErr, fs.ErrNotExist) {
		return markerErr
	}
	return fmt.Errorf("cannot publish %q: %w", d, hideNotExist(err))
}

// hideNotExist keeps err's text, but stops it matching fs.ErrNotExist, which Publish would take
// to mean that the marker has gone.
func hideNotExist(err error) error {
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
	// Delete the superseded files first. If the file that replaces one had moved already, a
	// repeat would take the superseded one for the only file of that name, and publish it.
	removers, removing := errgroup.WithContext(ctx)
	removers.SetLimit(parallelRemovals)
	for _, name := range p.superseded {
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

// checkPublished is called when the marker has gone. It returns nil if that is because an
// earlier Publish finished, and an error if the output was discarded or is not visible here.
func (d *Dir) checkPublished(ctx context.Context, winners []Winner, complete bool) error {
	placed, err := d.names(ctx, "")
	if err != nil {
		return err
	}
	missing := func(name string) bool { _, ok := placed[name]; return !ok }
	if complete && missing(success) || slices.ContainsFunc(winners, func(w Winner) bool { return w.Part != "" && missing(w.Part) }) {
		return d.errNoMarker()
	}
	if len(placed) == 0 && len(winners) > 0 {
		if found, err := d.exists(ctx, ""); !found {
			return cmp.Or(err, d.errNoMarker())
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
