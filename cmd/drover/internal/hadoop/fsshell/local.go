package fsshell

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/node/storage"
)

// This file deals with what only this machine's file system has: symbolic links, and mounts.

// realURL is the item's URL with every link resolved, as far as the path exists.
func (i item) realURL() string {
	if i.in("file") {
		for dir, rest := "/"+i.name, ""; dir != "/"; dir, rest = path.Dir(dir), path.Join(path.Base(dir), rest) {
			if resolved, err := filepath.EvalSymlinks(dir); err == nil {
				return i.root.URL(path.Join(resolved, rest))
			}
		}
	}
	return i.url()
}

// followLinks returns the item that a chain of links ends at, which may not exist. It stops at
// such a name as /dev/stdout.
func (s *shell) followLinks(i item) (_ item, err error) {
	for i.in("file") {
		// Stat fails for a chain that never ends.
		if i, err = s.stat(i); err != nil || i.Irregular {
			break
		}
		to, notLink := os.Readlink("/" + i.name)
		if notLink != nil {
			break
		} else if !path.IsAbs(to) {
			to = path.Dir("/"+i.name) + "/" + to // not cleaned, since ".." follows links
		}
		dir, name := path.Split(to)
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return i, i.fail(notFound)
		}
		i.name = path.Join(dir, name)[1:]
	}
	return i, err
}

// moveAcrossMounts copies an item with its modes, owners, times and links. It removes the source only
// once the whole copy is on disk, and has its name.
func (s *shell) moveAcrossMounts(from, target item) error {
	dir := path.Dir("/" + target.name)
	temp := path.Join(dir, storage.TempPrefix+rand.Text())
	defer os.RemoveAll(temp)
	if said, err := exec.CommandContext(s.ctx, "cp", "-a", "/"+from.name, temp).CombinedOutput(); err != nil {
		return fmt.Errorf("`%s': cannot copy it to another file system, so it stays: %w: %s", from.shown, err, bytes.TrimSpace(said))
	}
	err := filepath.WalkDir(temp, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		return fileutil.SyncDir(name) // which syncs a file just as well
	})
	if err != nil {
		return err
	}
	if err := os.Rename(temp, "/"+target.name); err != nil {
		return err
	}
	if err := fileutil.SyncDir(dir); err != nil {
		return err
	}
	return from.root.RemoveAll(s.ctx, from.name)
}
