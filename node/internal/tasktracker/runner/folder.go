package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is longer than any file system's timestamps may take to advance.
const clockTick = 2 * time.Second

// A workspace gives each command empty, private folders, under paths that no earlier command has had.
//
// Making and removing a directory on ext4 takes about a fifth as long as running /bin/true. So the folders
// are reused if the command did not touch them. They lie in one directory, which is renamed between
// commands.
type workspace struct {
	parent *os.Root
	serial uint64 // the directory's name, kept short because a task may make a socket there
	// For TMPDIR, for DROVER_OUT, and for commands that have no working directory.
	tmp, out, cwd folder
}

type folder struct {
	name  string
	inUse bool
	// made is when it was created, or zero if it does not exist. given is its status at that time.
	made  time.Time
	given unix.Stat_t
	// aged means that it was older than clockTick when its command got it. Any change then shows in its
	// ctime, and there is no need to list it.
	aged bool
}

func newWorkspace(parent *os.Root) workspace {
	return workspace{parent: parent, tmp: folder{name: "tmp"}, out: folder{name: "out"}, cwd: folder{name: "cwd"}}
}

func (w *workspace) name() string { return strconv.FormatUint(w.serial, 10) }

func (w *workspace) dir() string { return w.parent.Name() + "/" + w.name() }

func (w *workspace) path(f *folder) string { return w.dir() + "/" + f.name }

// acquire makes sure that a folder exists and is empty, and returns its path for a command.
func (w *workspace) acquire(f *folder) (path string, err error) {
	path, f.inUse = w.path(f), true
	if f.isUntouched(path) {
		f.aged = time.Since(f.made) > clockTick
		return path, nil
	}
	switch err = os.Mkdir(path, 0o700); {
	case errors.Is(err, fs.ErrNotExist):
		err = cmp.Or(os.Mkdir(w.dir(), 0o700), os.Mkdir(path, 0o700))
	case errors.Is(err, fs.ErrExist):
		err = cmp.Or(w.remove(f), os.Mkdir(path, 0o700))
	}
	if err == nil {
		err = os.NewSyscallError("lstat", unix.Lstat(path, &f.given))
		f.made, f.aged = time.Now(), false
	}
	return path, err
}

// releaseIfUntouched reports whether the command has left a folder as it was. If so, the folder is free
// for the next.
func (w *workspace) releaseIfUntouched(f *folder) bool {
	f.inUse = f.inUse && !f.isUntouched(w.path(f))
	return !f.inUse
}

// reset readies the workspace for the next command. It removes the folders that were used, and renames the
// directory.
func (w *workspace) reset() {
	var err error
	for _, f := range []*folder{&w.tmp, &w.out, &w.cwd} {
		if !w.releaseIfUntouched(f) {
			f.inUse, err = false, cmp.Or(err, w.remove(f))
		}
	}
	name, dir := w.name(), w.dir()
	w.serial++
	if err == nil && unix.Rename(dir, w.dir()) == nil {
		return
	}
	if err := RemoveAll(w.parent, name); err != nil {
		fmt.Fprintln(os.Stderr, "cannot remove a task's folder:", err)
	}
}

func (w *workspace) remove(f *folder) error {
	f.made = time.Time{}
	return RemoveAll(w.parent, w.name()+"/"+f.name)
}

func (f *folder) isUntouched(path string) bool {
	var now unix.Stat_t
	if f.made.IsZero() || unix.Lstat(path, &now) != nil {
		return false
	}
	if now.Ctim != f.given.Ctim || now.Ino != f.given.Ino || now.Mode != f.given.Mode || now.Gid != f.given.Gid {
		return false
	}
	return f.aged || isEmpty(path)
}

func isEmpty(path string) bool {
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	var buffer [1024]byte // has room for the two dots, and a third name
	n, err := unix.ReadDirent(dir, buffer[:])
	if err != nil {
		return false
	}
	_, names, _ := unix.ParseDirent(buffer[:n], 1, nil)
	return names == 0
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

// unlock opens a folder and those below it to their owner, as far as it can. It reaches each through its
// parent's descriptor, so that a deep one costs no more than any other.
func unlock(parent *os.Root, name string) {
	if parent.Chmod(name, 0o700) != nil {
		return
	}
	root, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return
	}
	entries, _ := dir.ReadDir(0)
	dir.Close()
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(root, entry.Name())
		}
	}
}
