package storage

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Tree returns all that is below dir, at any depth, in the byte order of the names,
// which are paths from dir. It does not enter links, and is otherwise like [Folder.List].
func (f *Folder) Tree(ctx context.Context, dir string) ([]Entry, error) {
	return callValue(ctx, f, "list", dir, func(ctx context.Context, dir string) ([]Entry, error) {
		entries, err := f.store.tree(ctx, dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return strings.Contains("/"+e.Name, "/"+TempPrefix) })
		slices.SortFunc(entries, byName)
		return entries, nil
	})
}

// descend is tree for a store that lists one directory at a time.
func descend(ctx context.Context, list func(dir string) ([]Entry, error)) (all []Entry, err error) {
	for dirs := []string{""}; len(dirs) > 0; dirs = dirs[1:] {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		entries, err := list(dirs[0])
		if ignoreMissing(err) != nil {
			return nil, err
		}
		for _, entry := range entries {
			entry.Name = path.Join(dirs[0], entry.Name)
			all = append(all, entry)
			if entry.IsDir && !entry.IsLink {
				dirs = append(dirs, entry.Name)
			}
		}
	}
	return all, nil
}

// MakeDir makes one directory, durably, with perm less the umask, which is 022 in HDFS.
// It fails with [fs.ErrExist] if the name is taken, and with [fs.ErrNotExist] if the
// parent is missing. S3 needs no parent, and gets an empty object whose key ends in a
// slash, as it does from Hadoop.
func (f *Folder) MakeDir(ctx context.Context, name string, perm fs.FileMode) error {
	return callVoid(ctx, f, "make directory", name, func(ctx context.Context, name string) error {
		return f.store.makeDir(ctx, name, perm)
	})
}

// Share opens directories to their group, if their parent is a folder that a team shares. That is one
// which its group may write to and others may not, and which on a file system has the setgid bit. Any
// other directory stays as the umask made it, so none is ever opened to everyone.
//
// It takes the directories in order, and they must belong to the caller. In S3 there is nothing to do.
func (f *Folder) Share(ctx context.Context, dirs ...string) error {
	if len(dirs) == 0 {
		return nil
	}
	return callVoid(ctx, f, "share", dirs[0], func(ctx context.Context, _ string) error {
		for _, dir := range dirs {
			if _, err := checkName(dir); err != nil {
				return err
			}
		}
		return f.store.share(ctx, dirs)
	})
}

// isTeamFolder reports whether a directory is writable by its group, and not by all, as /tmp is.
func isTeamFolder(mode fs.FileMode) bool { return mode&0o022 == 0o020 }

// RemoveDir removes an empty directory. A missing one is no error, and one that is
// not empty is [fs.ErrExist].
func (f *Folder) RemoveDir(ctx context.Context, name string) error {
	return callVoid(ctx, f, "remove directory", name, func(ctx context.Context, name string) error {
		if f.isRoot(name) {
			return errRoot
		}
		return ignoreMissing(f.store.removeDir(ctx, name))
	})
}

// RemoveAll removes a file, or a directory with all that is in it, and leaves the
// parents. It follows no link. A missing name is no error. After an error some of the
// files may be gone, and it is safe to repeat.
func (f *Folder) RemoveAll(ctx context.Context, name string) error {
	return callVoid(ctx, f, "remove", name, func(ctx context.Context, name string) error {
		if f.isRoot(name) {
			return errRoot
		}
		return ignoreMissing(f.store.removeAll(ctx, name))
	})
}

var errRoot = kindError{fs.ErrInvalid, "it is the root of the store; name what is in it"}

func (f *Folder) isRoot(name string) bool { return path.Join(f.url.Path, name) == "/" }
