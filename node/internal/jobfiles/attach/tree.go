package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const maxPathBytes = 4<<10 - 1

// limits bound what one archive unpacks to.
type limits struct {
	bytes   int64
	entries int // files, folders and links
}

// limitsFor allows 1 GiB, or a hundred times an archive's size if that is more.
func limitsFor(size int64) limits { return limits{bytes: max(1<<30, 100*size), entries: 1_000_000} }

func (l limits) exceeded() error {
	return fmt.Errorf("it unpacks to more than the limit of %s or %s files: split it, or put its contents in a folder that the trackers can read",
		humanize.IBytes(uint64(l.bytes)), humanize.Comma(int64(l.entries)))
}

// A member is one entry of an archive. A regular file with no content is a hard link.
type member struct {
	name    string
	mode    fs.FileMode
	modTime time.Time
	size    int64
	content io.Reader
	target  string // of a link
}

// A tree is the folder into which an archive unpacks. Symbolic links are made last, so
// nothing is written through one.
type tree struct {
	ctx         context.Context
	root        *os.Root
	limit, left limits
	dirs        map[string]bool
	links       map[string]string // their targets
	buffer      []byte
}

func newTree(ctx context.Context, root *os.Root, limit limits) *tree {
	return &tree{ctx: ctx, root: root, limit: limit, left: limit,
		dirs: map[string]bool{".": true}, links: make(map[string]string), buffer: make([]byte, 64<<10)}
}

// charge counts an entry against the limits. Its names count as bytes too, since they may stay
// in memory.
func (t *tree) charge(size int64, names string) error {
	if size > t.left.bytes-int64(len(names)) || t.left.entries == 0 {
		return t.limit.exceeded()
	}
	t.left.bytes -= size + int64(len(names))
	t.left.entries--
	return t.ctx.Err()
}

func (t *tree) add(m member) error {
	if err := t.charge(m.size, m.name+m.target); err != nil {
		return err
	}
	if err := t.place(m); err != nil {
		return fmt.Errorf("its entry %.300q: %w", m.name, err)
	}
	return nil
}

var errOutside = errors.New("it leads out of the archive's folder: make the archive with relative names")

func (t *tree) place(m member) error {
	switch {
	case len(m.name) > maxPathBytes, len(m.target) > maxPathBytes:
		return fmt.Errorf("its name is longer than the limit of %d bytes: shorten it", maxPathBytes)
	case !filepath.IsLocal(m.name):
		return errOutside
	}
	name := path.Clean(m.name)
	if err := t.makeParents(name); err != nil {
		return err
	}
	delete(t.links, name) // A later entry replaces an earlier one.
	switch {
	case m.mode.IsDir():
		return t.makeDir(name)
	case m.mode.Type() == fs.ModeSymlink:
		t.links[name] = m.target
		return nil
	case !m.mode.IsRegular():
		return errors.New("it is a pipe or a device: pack only files, folders and links")
	case m.content != nil:
		return t.write(name, m)
	case !filepath.IsLocal(m.target):
		return errOutside
	}
	original := path.Clean(m.target)
	if target, ok := t.links[original]; ok {
		t.links[name] = target
		return nil
	} else if original == name { // how tar packs a file that it is given twice
		return nil
	}
	return t.replace(name, func() error { return t.root.Link(original, name) })
}

// makeParents makes the folders that an archive implies, which count as entries too.
func (t *tree) makeParents(name string) error {
	parent := path.Dir(name)
	if t.dirs[parent] {
		return nil
	}
	if err := t.makeParents(parent); err != nil {
		return err
	}
	if err := t.charge(0, parent); err != nil {
		return err
	}
	return t.makeDir(parent)
}

func (t *tree) makeDir(name string) error {
	if t.dirs[name] {
		return nil
	}
	t.dirs[name] = true
	return t.root.Mkdir(name, 0o755)
}

// replace makes a name, if need be in place of an earlier file.
func (t *tree) replace(name string, create func() error) error {
	if t.dirs[name] {
		return errors.New("the archive also has a folder of that name: make it again with only one")
	}
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := t.root.Remove(name); err != nil {
		return err
	}
	return create()
}

func (t *tree) write(name string, m member) error {
	mode := fs.FileMode(0o644)
	if m.mode&0o111 != 0 {
		mode = 0o755
	}
	var file *os.File
	if err := t.replace(name, func() (err error) {
		file, err = t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		return err
	}); err != nil {
		return err
	}
	content := &errorReader{Reader: m.content}
	_, err := io.CopyBuffer(contextWriter{t.ctx, file}, content, t.buffer)
	if content.err != nil {
		err = corrupt(content.err)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	// Keep the time: Python uses a cached .pyc only if its source's modification time is
	// unchanged.
	_ = t.root.Chtimes(name, time.Time{}, m.modTime)
	return nil
}

type contextWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w contextWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

// finish makes the symbolic links. They may lead anywhere, as a Python environment's do.
func (t *tree) finish() error {
	for _, name := range slices.Sorted(maps.Keys(t.links)) {
		if err := t.replace(name, func() error { return t.root.Symlink(t.links[name], name) }); err != nil {
			return fmt.Errorf("its entry %.300q: %w", name, err)
		}
	}
	return nil
}
