package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/drover/drover/cluster/pkg/fileutil"
)

// Local returns a directory of this machine as a Folder, whatever characters its path
// has. Files and directories get the permissions that the umask allows.
func Local(dir string) *Folder {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return newFolder(url.URL{Scheme: "file", Path: dir}, fileStore{root: dir})
}

// A fileStore writes a temporary file and renames it.
type fileStore struct {
	root string
}

func (s fileStore) path(name string) string { return filepath.Join(s.root, name) }

func (s fileStore) put(ctx context.Context, name string, r io.Reader, old *Entry) (err error) {
	if err := makeDurably(s.root); err != nil {
		return err
	}
	perm := fs.FileMode(0o666)
	if old != nil {
		perm = 0o600
	}
	temp, err := os.OpenFile(s.path(tempName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			temp.Close()
			os.Remove(temp.Name())
			s.prune(name)
		}
	}()
	if err := copyPooled(withWriteback(temp), r); err != nil {
		return err
	}
	if old != nil {
		copyAccess(temp, s.path(name), old)
	}
	if err := errors.Join(temp.Sync(), temp.Close(), ctx.Err()); err != nil {
		return err
	}
	if err := s.place(temp.Name(), name); err != nil {
		return err
	}
	// Even a parent that was there may be new: another writer may not have synced it yet.
	for _, dir := range append(parents(name), "") {
		if err := ignoreMissing(fileutil.SyncDir(s.path(dir))); err != nil {
			return err
		}
	}
	return nil
}

func (s fileStore) place(temp, name string) (err error) {
	target := s.path(name)
	for range placeTries {
		// MkdirAll reports either of these if a directory is pruned under it.
		err = os.MkdirAll(filepath.Dir(target), 0o777)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		if err = os.Rename(temp, target); errors.Is(err, fs.ErrExist) {
			return errIsDir
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}

// makeDurably is os.MkdirAll for a directory that must outlast a power cut.
func makeDurably(dir string) error {
	_, err := os.Stat(dir)
	parent := filepath.Dir(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDurably(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return fileutil.SyncDir(parent)
}

func (s fileStore) get(_ context.Context, name string, offset, _ int64) (io.ReadCloser, error) {
	file, err := os.Open(s.path(name))
	if err != nil {
		return nil, missingIfNotDir(err)
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = errIsDir
	case offset > 0:
		_, err = file.Seek(min(offset, info.Size()), io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// descriptorPath matches the names of a process's open files, which mean something else to each process.
var descriptorPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(dev/std(in|out|err)|(dev|proc/[^/]+)/fd/\d+)$`)
})

func (s fileStore) stat(_ context.Context, name string) (Entry, error) {
	info, err := os.Lstat(s.path(name))
	isLink := err == nil && info.Mode().Type() == fs.ModeSymlink
	if isLink {
		info, err = os.Stat(s.path(name))
	}
	if err != nil {
		return Entry{IsLink: isLink, Irregular: isLink}, missingIfNotDir(err)
	}
	entry := entryOf(info)
	if entry.IsLink = isLink; isLink && descriptorPath().MatchString(s.path(name)) {
		entry.Irregular = true
	}
	return entry, nil
}

func (s fileStore) list(ctx context.Context, dir string) ([]Entry, error) {
	found, err := os.ReadDir(s.path(dir))
	if err != nil {
		return nil, missingIfNotDir(err)
	}
	entries := make([]Entry, 0, len(found))
	for _, one := range found {
		// This follows a link, and skips what has gone since.
		entry, err := s.stat(ctx, filepath.Join(dir, one.Name()))
		switch {
		case err == nil, entry.IsLink: // a link that cannot be followed fails only its reader
			entry.Name = one.Name()
			entries = append(entries, entry)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return entries, nil
}

func (s fileStore) remove(_ context.Context, name string) error {
	err := missingIfNotDir(os.Remove(s.path(name)))
	if errors.Is(err, syscall.ENOTEMPTY) {
		return errIsDir
	} else if ignoreMissing(err) != nil {
		return err
	}
	// Without this a power cut could bring the file back, after the caller has forgotten it.
	err = ignoreMissing(fileutil.SyncDir(filepath.Dir(s.path(name))))
	s.prune(name)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil // a folder may be open for writing and yet not for reading
	}
	return err
}

// prune removes the empty parents of a name. It cannot hurt a Write: rmdir refuses a
// directory with a file in it, and place makes again one that went too soon.
func (s fileStore) prune(name string) {
	for _, dir := range parents(name) {
		if ignoreMissing(syscall.Rmdir(s.path(dir))) != nil {
			return
		}
	}
}

func (s fileStore) sweep(_ context.Context, before time.Time) error {
	found, err := os.ReadDir(s.root)
	for _, one := range found {
		if !isTemp(one.Name()) {
			continue
		}
		if info, err := one.Info(); err == nil && info.ModTime().Before(before) {
			os.Remove(s.path(one.Name()))
		}
	}
	return err
}

func (fileStore) advise(err error) string {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Sprintf("this process runs as %s; give that user access to the folder and those above it, or choose another", currentUser())
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "free some space there"
	case errors.Is(err, syscall.ENOTDIR):
		return "move the file that is in the way, or choose another name"
	case errors.Is(err, syscall.ENAMETOOLONG):
		return "choose a shorter name"
	case errors.Is(err, syscall.EXDEV):
		return "keep the whole folder on one file system"
	}
	return "check that the file system is mounted and healthy"
}

// currentUser returns the name of this process's user, or its id if it has no name.
func currentUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return fmt.Sprint("user ", os.Geteuid())
}

func (fileStore) close() {}

// missingIfNotDir turns ENOTDIR, for a path such as "file/x", into fs.ErrNotExist, as on the
// other stores.
func missingIfNotDir(err error) error {
	if errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("%w (%w)", fs.ErrNotExist, err)
	}
	return err
}
