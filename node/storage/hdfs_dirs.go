package storage

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"syscall"
)

func (s *hdfsStore) tree(ctx context.Context, dir string) (entries []Entry, err error) {
	err = s.use(ctx, dir, func(client *hdfsClient, top string) error {
		entries, err = descend(ctx, func(dir string) ([]Entry, error) {
			entries, err := readDir(client, path.Join(top, dir))
			return entries, explainRemote(err)
		})
		return err
	})
	return entries, err
}

func (s *hdfsStore) makeDir(ctx context.Context, name string, perm fs.FileMode) error {
	return s.use(ctx, name, func(client *hdfsClient, target string) error {
		if err := client.Mkdir(target, perm&0o755); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return errTaken
	})
}

// share sets no group, since a new directory in HDFS inherits its parent's.
func (s *hdfsStore) share(ctx context.Context, dirs []string) error {
	return s.use(ctx, "", func(client *hdfsClient, _ string) error {
		for _, dir := range dirs {
			info, err := client.Stat(path.Dir(s.path(dir)))
			if err != nil {
				return err
			}
			parent := entryOf(info)
			mode := 0o700 | parent.Mode&0o055
			if isTeamFolder(parent.Mode) {
				mode |= 0o070
			}
			if err := client.Chmod(s.path(dir), mode); err != nil {
				return err
			}
			// If only the parent's owner may write to it and we are someone else, we must be the
			// superuser, who may change the owner.
			if parent.Mode&0o022 == 0 && parent.Owner != client.User() {
				_ = client.Chown(s.path(dir), parent.Owner, "")
			}
		}
		return nil
	})
}

func (s *hdfsStore) removeDir(ctx context.Context, name string) error {
	return s.use(ctx, name, func(client *hdfsClient, target string) error {
		if info, err := client.Stat(target); err != nil {
			return err
		} else if !info.IsDir() {
			return errNotDir
		}
		if err := client.Remove(target); !errors.Is(err, syscall.ENOTEMPTY) {
			return err
		}
		return errNotEmpty
	})
}

func (s *hdfsStore) removeAll(ctx context.Context, name string) error {
	return s.use(ctx, name, (*hdfsClient).RemoveAll)
}

func (s *hdfsStore) rename(ctx context.Context, moves []Move, outcome func(Move, error) error) error {
	return s.use(ctx, "", func(client *hdfsClient, _ string) error {
		for _, move := range moves {
			if err := outcome(move, explainRemote(renameHDFS(client, s.path(move.From), s.path(move.To)))); err != nil {
				return err
			}
		}
		return nil
	})
}

func renameHDFS(client *hdfsClient, from, to string) error {
	if err := checkHDFSPath(to); err != nil {
		return err
	}
	// HDFS would replace an empty directory.
	if old, err := client.Stat(to); err == nil {
		if info, err := client.Stat(from); err != nil {
			return err
		} else if old.IsDir() || info.IsDir() {
			return errTaken
		}
	}
	return client.Rename(from, to)
}
