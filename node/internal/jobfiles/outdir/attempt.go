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
		return "", hopeless("%.60q cannot name an attempt's folder: use letters, digits, '_', '.' and '-'", attempt)
	}
	return path.Join(d.staging, attempt), nil
}

// Begin returns an empty folder for an attempt to write in, which the caller closes.
// It fails unless this machine sees what the submitter claimed.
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
		// This makes no parent, and so cannot bring back what has just been discarded.
		if err = d.out.MakeDir(ctx, dir, fs.ModePerm); err == nil {
			err = d.out.Share(ctx, dir)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, d.errUnseen()
		} else if err != nil {
			return nil, err
		}
	}
	return storage.Open(d.out.URL(dir))
}

// End follows an attempt's last write. It removes the folder of one that failed, or
// whose job is over, which is an error too.
func (d *Dir) End(ctx context.Context, attempt string, succeeded bool) error {
	dir, err := d.attemptDir(attempt)
	if err != nil {
		return err
	}
	if succeeded {
		if err := d.handOver(ctx, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.leave(ctx, succeeded, dir)
}

// leave removes what an attempt has written under some names, unless it succeeded and
// its job goes on.
func (d *Dir) leave(ctx context.Context, succeeded bool, names ...string) error {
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
	// A write makes its parents, and so may have brought back all that was discarded.
	if wrote && err == nil {
		err = d.prune(ctx, d.staging, temporary, "")
	}
	return errors.Join(hopeless("the output directory %q is no longer this job's: the job is over, or the directory was removed", d), err)
}

// handOver lets the publisher move, and the submitter remove, what is in the folders
// that an attempt made.
func (d *Dir) handOver(ctx context.Context, dir string) error {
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
