package outdir

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/drover/drover/node/storage"
)

func (d *Dir) attemptDir(attempt string) (string, error) {
	if !isPlain(attempt) {
		return "", permanentf("%.60q cannot name an attempt's folder: use letters, digits, '_', '.' and '-'", attempt)
	}
	return path.Join(d.staging, attempt), nil
}

// Begin returns an empty folder for an attempt to write in, which the caller closes. It fails
// if this machine does not see the job's marker.
func (d *Dir) Begin(ctx context.Context, attempt string) (*storage.Folder, error) {
	dir, err := d.attemptDir(attempt)
	if err != nil {
		return nil, err
	}
	if err := d.Check(ctx); err != nil {
		return nil, err
	}
	if used, err := d.exists(ctx, dir); err != nil {
		return nil, err
	} else if used {
		if err := d.out.RemoveAll(ctx, dir); err != nil {
			return nil, err
		}
	}
	if hasDirs(d.out) {
		// MakeDir makes no parents, so it cannot recreate a staging folder that has just been
		// discarded.
		if err = d.out.MakeDir(ctx, dir, dirMode); err == nil {
			err = d.out.Share(ctx, dir)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, d.errNoMarker()
		} else if err != nil {
			return nil, err
		}
	}
	return storage.Open(d.out.URL(dir))
}

// End must be called after an attempt's last write. It removes the attempt's folder if the
// attempt failed. If the job is over it removes the folder too, and returns an error.
func (d *Dir) End(ctx context.Context, attempt string, succeeded bool) error {
	dir, err := d.attemptDir(attempt)
	if err != nil {
		return err
	}
	if succeeded {
		if err := d.shareFolders(ctx, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.cleanUp(ctx, succeeded, dir)
}

// cleanUp removes what an attempt has written under the given names, unless the attempt
// succeeded and the marker is still there. A missing marker is an error.
func (d *Dir) cleanUp(ctx context.Context, succeeded bool, names ...string) error {
	staged, err := d.exists(ctx, d.marker)
	if err != nil || staged && succeeded {
		return err
	}
	wrote := false
	for _, name := range names {
		found, statErr := d.exists(ctx, name)
		if wrote, err = wrote || found, cmp.Or(err, statErr); found {
			err = cmp.Or(err, d.out.RemoveAll(ctx, name))
		}
	}
	if staged {
		return err
	}
	// A write makes its parents, so this attempt may have recreated folders that were discarded.
	if wrote && err == nil {
		err = d.prune(ctx, d.staging, temporary, "")
	}
	return errors.Join(permanentf("the output directory %q is no longer this job's: the job is over, or the directory was removed", d), err)
}

// shareFolders opens up the folders that an attempt made, so that the publisher can move their
// contents and the submitter can remove them. They may all be different users.
func (d *Dir) shareFolders(ctx context.Context, dir string) error {
	if !hasDirs(d.out) {
		return nil
	}
	entries, err := d.out.Tree(ctx, dir)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		_ = d.out.RemoveDir(ctx, dir) // which spares the publisher a listing
	}
	var made []string
	for _, entry := range entries {
		if isDir(entry) {
			made = append(made, path.Join(dir, entry.Name))
		}
	}
	return d.out.Share(ctx, made...)
}

func isDir(entry storage.Entry) bool { return entry.IsDir && !entry.IsLink }
