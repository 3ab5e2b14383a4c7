package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/drover/drover/cluster/pkg/fileutil"
)

func (s fileStore) tree(ctx context.Context, top string) ([]Entry, error) {
	return descend(ctx, func(dir string) ([]Entry, error) { return s.list(ctx, filepath.Join(top, dir)) })
}

func (s fileStore) makeDir(_ context.Context, name string, perm fs.FileMode) error {
	if err := os.Mkdir(s.path(name), perm); errors.Is(err, fs.ErrExist) {
		return errTaken
	} else if err != nil {
		return err
	}
	// A parent may be open for writing and yet not for reading.
	if err := fileutil.SyncDir(filepath.Dir(s.path(name))); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (s fileStore) share(_ context.Context, dirs []string) error {
	for _, dir := range dirs {
		if err := shareLocal(s.path(dir)); err != nil {
			return err
		}
	}
	return nil
}

func shareLocal(name string) error {
	parent, err := os.Stat(filepath.Dir(name))
	if err != nil {
		return err
	}
	// Others may write to the parent, and so could put a link in the directory's place.
	dir, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()

	// Without the setgid bit, write access for the group more likely comes from a umask or an ACL.
	own, err := dir.Stat()
	if err != nil || !isTeamFolder(parent.Mode()) || parent.Mode()&fs.ModeSetgid == 0 {
		return err
	}
	mode := own.Mode() | 0o070 | fs.ModeSetgid
	if err := dir.Chmod(mode); !errors.Is(err, syscall.EPERM) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // some file systems have one mode for everything
}

func (s fileStore) removeDir(_ context.Context, name string) error {
	switch err := syscall.Rmdir(s.path(name)); {
	case errors.Is(err, fs.ErrExist):
		return errNotEmpty
	case errors.Is(err, syscall.ENOTDIR):
		return errNotDir
	default:
		return err
	}
}

func (s fileStore) removeAll(_ context.Context, name string) error {
	return missingIfNotDir(os.RemoveAll(s.path(name)))
}

func (s fileStore) rename(_ context.Context, moves []Move, outcome func(Move, error) error) error {
	changed := make(map[string]bool)
	for _, move := range moves {
		from, to := s.path(move.From), s.path(move.To)
		err := os.Rename(from, to)
		if link, ok := errors.AsType[*os.LinkError](err); ok {
			err = link.Err // It would repeat both paths.
		}
		if errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
			if _, err = os.Lstat(from); err == nil {
				err = errTaken
			}
		}
		if err := outcome(move, missingIfNotDir(err)); err != nil {
			return err
		}
		// Whoever else made the move may not have synced it yet.
		changed[filepath.Dir(to)] = true
	}
	for dir := range changed {
		if err := ignoreMissing(missingIfNotDir(fileutil.SyncDir(dir))); err != nil {
			return err
		}
	}
	return nil
}
