package outdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Tree is a folder in which a task has left results.
type Tree struct {
	// Dir is the folder's path, and Title is what error messages call it.
	Dir, Title string
	// Transient are the folders that will be gone when the results are read, such as the task's working
	// directory. Dir is always one.
	Transient []string
	// Unfinished says that the task has failed. A link that cannot be copied is then left out, and is no error.
	Unfinished bool
}

// An Entry is a file, a folder or a link in a Tree.
type Entry struct {
	// Name is its path from the top of the Tree.
	Name    string
	Mode    fs.FileMode // its type and permissions
	Size    int64
	ModTime time.Time
	// Target is where a link leads.
	Target string

	// via is the Name of the outermost link that was followed to reach it, or "".
	via    string
	parent int // the descriptor of its folder
	base   string
	title  string
}

// Open opens a file. It may be called only while the Entry is being visited.
func (e Entry) Open() (*os.File, error) {
	fd, err := unix.Openat(e.parent, e.base, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Openat(e.parent, e.base, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	}
	if err != nil {
		return nil, e.unreadable(err)
	}
	return os.NewFile(uintptr(fd), e.Name), nil
}

func (e Entry) unreadable(err error) error {
	return permanentf("cannot read %.200q in %s: %v", e.Name, e.title, err)
}

// Walk visits the files, folders and links of a Tree, in no order but that a folder comes just before its
// contents. It passes over sockets, pipes and devices, which hold nothing.
//
// A link is visited as such only if it will still work once the Transient folders are gone. Any other is
// followed, and visited as the file or folder that it leads to. It is an error if such a link leads nowhere,
// or in a circle.
//
// Each entry is reached through its folder's descriptor, so it costs the same few system calls at any depth.
// Memory does not grow with the size of a folder.
func (t Tree) Walk(visit func(Entry) error) error { return t.walk(true, visit) }

// walk is Walk, but follows every link unless keepLinks is set.
func (t Tree) walk(keepLinks bool, visit func(Entry) error) error {
	top, err := os.OpenFile(t.Dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a task may remove it
	} else if err != nil {
		return permanentf("cannot open %s: %v", t.Title, errors.Unwrap(err))
	}
	defer top.Close()
	w := &walker{Tree: t, keepLinks: keepLinks, visit: visit, entered: map[fileID]bool{}}
	return w.folder(top, Entry{title: t.Title}, 0)
}

type fileID struct {
	device int64
	inode  uint64
}

func idOf(info *unix.Stat_t) fileID { return fileID{int64(info.Dev), info.Ino} }

type walker struct {
	Tree
	keepLinks bool
	visit     func(Entry) error
	entered   map[fileID]bool // the folders from the top down to the current one
	transient map[fileID]bool // nil until a link needs it
}

// folder visits the contents of an open folder. height is how many of the folders above it are published
// in the same relation to it: those up to the top, or up to the last link that was followed.
func (w *walker) folder(dir *os.File, self Entry, height int) error {
	fd := int(dir.Fd())
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil {
		return self.unreadable(err)
	}
	id := idOf(&info)
	if w.entered[id] && w.Unfinished {
		return nil
	} else if w.entered[id] {
		return w.errCircle(self.via)
	}
	w.entered[id] = true
	defer delete(w.entered, id)

	prefix := ""
	if self.Name != "" {
		prefix = self.Name + "/"
	}
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot list %s: %w", w.Title, err)
		}
		for _, name := range names {
			e := Entry{Name: prefix + name, via: self.via, parent: fd, base: name, title: w.Title}
			if err := w.entry(e, height); err != nil {
				return err
			}
		}
	}
}

func (w *walker) entry(e Entry, height int) error {
	if err := e.stat(unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return e.unreadable(err)
	}
	if e.Mode.Type() == fs.ModeSymlink {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(e.parent, e.base, target)
		if err != nil {
			return e.unreadable(err)
		}
		if e.Target = string(target[:n]); w.keepLinks && w.lasts(e.Target, height) {
			return w.visit(e)
		}
		if err := w.follow(&e); err != nil && w.Unfinished {
			return nil
		} else if err != nil {
			return err
		}
		height = -1
	}
	if e.Mode.Type() == fs.ModeIrregular {
		return nil
	}
	if err := w.visit(e); err != nil || !e.Mode.IsDir() {
		return err
	}
	dir, err := e.Open()
	if err != nil {
		return err
	}
	defer dir.Close()
	return w.folder(dir, e, height+1)
}

// follow turns the Entry of a link into that of what it leads to.
func (w *walker) follow(e *Entry) error {
	switch err := e.stat(0); {
	case errors.Is(err, unix.ELOOP):
		return w.errCircle(e.Name)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return permanentf("%.200q in %s is a link that cannot be kept as one, and leads to nothing: leave a file there, or no link", e.Name, w.Title)
	case err != nil:
		return e.unreadable(err)
	}
	if e.Target = ""; e.via == "" {
		e.via = e.Name
	}
	return nil
}

func (w *walker) errCircle(link string) error {
	return permanentf("the link %.200q in %s leads in a circle, so it cannot be replaced by a copy: link only to the files that you need", link, w.Title)
}

// stat fills in an Entry's mode, size and time.
func (e *Entry) stat(flags int) error {
	var info unix.Stat_t
	err := unix.Fstatat(e.parent, e.base, &info, flags)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(e.parent, e.base, &info, flags)
	}
	e.Mode, e.Size, e.ModTime = fs.FileMode(info.Mode).Perm(), info.Size, time.Unix(info.Mtim.Unix())
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		e.Mode |= fs.ModeDir
	case unix.S_IFLNK:
		e.Mode |= fs.ModeSymlink
	default:
		e.Mode |= fs.ModeIrregular
	}
	return err
}
