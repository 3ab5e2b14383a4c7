package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// A folder gives one command after another an empty, private directory, under a
// path that no other command has had.
//
// Making and removing a directory on ext4 takes about a fifth as long as running
// /bin/true. So one that its command did not touch is renamed for the next.
type folder struct {
	parent *os.Root
	prefix string // short, because a socket's path must be
	serial uint64
	given  unix.Stat_t // as the command received it
}

func (f *folder) name() string { return f.prefix + strconv.FormatUint(f.serial, 10) }

func (f *folder) path() string { return filepath.Join(f.parent.Name(), f.name()) }

// create readies the directory. It goes by the full path, as the command will.
func (f *folder) create() error {
	path := f.path()
	if unix.Lstat(path, &f.given) == nil {
		return nil
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("lstat", unix.Lstat(path, &f.given))
}

// remove takes the directory away from a command that has ended.
func (f *folder) remove() {
	name, path := f.name(), f.path()
	f.serial++
	if f.isUntouched(path) && unix.Rename(path, f.path()) == nil {
		return
	}
	if err := RemoveAll(f.parent, name); err != nil {
		fmt.Fprintln(os.Stderr, "cannot remove a task's folder:", err)
	}
}

func (f *folder) isUntouched(path string) bool {
	var now unix.Stat_t
	if unix.Lstat(path, &now) != nil || now.Ctim != f.given.Ctim {
		return false
	}
	// A change within one tick of the file system's clock leaves the time as it was.
	if now.Ino != f.given.Ino || now.Mode != f.given.Mode || now.Gid != f.given.Gid {
		return false
	}
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// checkSpace reports whether a small file can be written in dir.
func checkSpace(dir *os.Root) error {
	const name = "probe"
	return cmp.Or(dir.WriteFile(name, make([]byte, 8<<10), 0o600), dir.Remove(name))
}

// RemoveAll removes a tree in which tasks have worked, read-only folders
// included. It follows no link out of root.
func RemoveAll(root *os.Root, name string) error {
	if err := root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	unlock(root, name)
	return root.RemoveAll(name)
}

// unlock opens a folder and those below it to their owner, as far as it can.
// It does without fs.WalkDir, which refuses names that are not UTF-8.
func unlock(root *os.Root, name string) {
	if root.Chmod(name, 0o700) != nil {
		return
	}
	dir, err := root.Open(name + "/.")
	if err != nil {
		return
	}
	entries, _ := dir.ReadDir(0)
	dir.Close()
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(root, filepath.Join(name, entry.Name()))
		}
	}
}
