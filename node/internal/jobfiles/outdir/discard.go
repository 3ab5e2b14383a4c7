package outdir

import (
	"context"
	"errors"
	"io/fs"

	"github.com/drover/drover/fsm/model"
)

// Discard removes what the job has staged and then, if that leaves it empty, the output
// folder, so that the job can be run again as it was typed. With nothing staged it
// touches nothing.
func (d *Dir) Discard(ctx context.Context) error {
	if staged, err := d.exists(ctx, d.staging); !staged {
		return err
	}
	// Remove the marker first, so that no Publish can mark a half-deleted output as complete.
	if err := d.out.RemoveAll(ctx, d.marker); err != nil {
		return err
	}
	if err := d.out.RemoveAll(ctx, d.staging); err != nil {
		return err
	}
	return d.prune(ctx, temporary, "")
}

// prune removes directories in turn, up to the first that is not empty.
func (d *Dir) prune(ctx context.Context, dirs ...string) error {
	for _, dir := range dirs {
		switch err := d.out.RemoveDir(ctx, dir); {
		case errors.Is(err, fs.ErrExist):
			return nil
		case errors.Is(err, fs.ErrPermission) && dir == "":
			return d.leaveToOwner(ctx)
		case err != nil:
			return err
		}
	}
	return nil
}

// leaveToOwner handles an output folder that only its owner may remove, as in /tmp. The next
// Claim would refuse it if it were left empty. So it gets an empty staging folder, which Claim
// accepts, and which makes the submitter's own Discard remove the rest.
func (d *Dir) leaveToOwner(ctx context.Context) error {
	if entries, err := d.out.List(ctx, ""); err != nil || len(entries) > 0 || !hasDirs(d.out) {
		return err
	}
	return makeShared(ctx, d.out, d.staging)
}

// Discard opens an output, which may be nil, and calls [Dir.Discard].
func Discard(ctx context.Context, output *model.Output) error {
	if output == nil {
		return nil
	}
	dir, err := Open(output)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Discard(ctx)
}
