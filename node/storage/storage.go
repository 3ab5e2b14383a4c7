// Package storage keeps files in a folder of a file system, of HDFS or of S3, with
// the same promises for all three.
//
// A write is atomic and durable. Directories come and go with the files in them,
// unless they are made and removed by name. Every call returns when its context
// ends, whatever state the store is in, and a Folder needs no help to work again
// once its store is back. An error is [fs.ErrNotExist] only if the store said that
// the file is not there, and an [UnavailableError] if waiting may cure it.
//
// The caller sets the deadlines, for without one a call waits as long as its store
// stays frozen. It closes each reader, and then the Folder.
//
// A name is a slash-separated path below the Folder, with no empty, "." or ".."
// element; "" and "." name the Folder itself, so one that is opened on a file's URL
// can Read and Stat that file. Names that begin with [TempPrefix] are reserved.
//
// [Resolve], [Glob] and [Display] go between URLs and paths as Hadoop's users know them.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

// A Folder is a directory in a store, which need not exist yet. It is safe for
// concurrent use, also beside other processes that use the same directory.
type Folder struct {
	url   url.URL
	store backend

	lifetime  context.Context // ends at Close
	end       context.CancelCauseFunc
	abandoned atomic.Int32 // calls that the store still holds, though their callers have left

	mu    sync.Mutex
	swept time.Time
}

// An Entry describes a file or a directory.
type Entry struct {
	Name  string // the last element of its name
	Size  int64  // in bytes; 0 for a directory
	IsDir bool

	IsLink  bool      // it is a symbolic link, and the rest describes its target
	ModTime time.Time // zero for a directory in S3
	// Irregular is set for what has no contents of its own: a pipe, a device, a name such as
	// /dev/stdin, or in a listing a link that cannot be followed.
	Irregular bool
	// Identity changes when another file takes the name: it is the inode, the file's id in HDFS, or
	// the ETag in S3. Appending to a file does not change it.
	Identity string
	// S3 has none of these. A file system gives owner and group as numbers.
	Mode         fs.FileMode // the permissions, with the setuid, setgid and sticky bits
	Owner, Group string
	Replicas     int // of a file in HDFS
}

// A backend is one kind of store. Its methods get valid names, with "" for the
// Folder itself, and each call has a goroutine of its own. They should stop when
// their context ends, but the Folder does not count on it.
type backend interface {
	// put stores all of r under name or, if r fails, nothing. If old is not nil, the
	// file is at no time open to more users than that one.
	put(ctx context.Context, name string, r io.Reader, old *Entry) error
	// get may return more than length bytes, which is not 0.
	get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
	stat(ctx context.Context, name string) (Entry, error)
	list(ctx context.Context, dir string) ([]Entry, error)
	// tree is list at every depth, in any order.
	tree(ctx context.Context, dir string) ([]Entry, error)
	remove(ctx context.Context, name string) error
	removeAll(ctx context.Context, name string) error
	makeDir(ctx context.Context, name string, perm fs.FileMode) error
	removeDir(ctx context.Context, name string) error
	share(ctx context.Context, dirs []string) error
	// rename makes the moves in order. It passes each one's error to outcome, and stops if that
	// returns an error.
	rename(ctx context.Context, moves []Move, outcome func(Move, error) error) error
	// sweep discards the unfinished writes that were last touched before a time.
	sweep(ctx context.Context, before time.Time) error
	// isUnavailable reports whether an error of no standard kind may pass by itself.
	isUnavailable(err error) bool
	// advise returns the next step after an error.
	advise(err error) string
	close()
}

func newFolder(u url.URL, store backend) *Folder {
	f := &Folder{url: u, store: store}
	f.lifetime, f.end = context.WithCancelCause(context.Background())
	return f
}

// Stat describes a file or a directory. If there is none, the error is
// [fs.ErrNotExist].
func (f *Folder) Stat(ctx context.Context, name string) (Entry, error) {
	return callValue(ctx, f, "stat", name, func(ctx context.Context, name string) (Entry, error) {
		entry, err := f.store.stat(ctx, name)
		if err != nil {
			return Entry{}, err
		}
		entry.Name = path.Base(path.Join(f.url.Path, name))
		return entry, nil
	})
}

// List returns what is directly in dir, in the byte order of the names, and without
// the writes in progress. Where there is no directory it returns nothing and no
// error, since S3 cannot tell a missing one from an empty one.
func (f *Folder) List(ctx context.Context, dir string) ([]Entry, error) {
	return callValue(ctx, f, "list", dir, func(ctx context.Context, dir string) ([]Entry, error) {
		entries, err := f.store.list(ctx, dir)
		if err != nil {
			return nil, ignoreMissing(err)
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return isTemp(e.Name) })
		slices.SortFunc(entries, byName)
		return entries, nil
	})
}

// Remove removes a file, and then the directories below the Folder that this leaves
// empty. A missing file is no error. An S3 server that is not Amazon's may go on
// listing an emptied directory for some minutes.
func (f *Folder) Remove(ctx context.Context, name string) error {
	return callVoid(ctx, f, "remove", name, func(ctx context.Context, name string) error {
		if name == "" {
			return errNoName
		}
		return f.store.remove(ctx, name)
	})
}

// URL returns the URL of a name, escaped so that [Open] accepts it.
func (f *Folder) URL(name string) string {
	u := f.url
	u.Path = path.Join(u.Path, name)
	return u.String()
}

// Close ends the calls in progress and frees the Folder's connections. Later calls
// fail with [fs.ErrClosed].
func (f *Folder) Close() error {
	f.end(fs.ErrClosed)
	f.store.close()
	return nil
}

var (
	errNoName   = kindError{fs.ErrInvalid, "this is the folder itself; name a file in it"}
	errIsDir    = kindError{fs.ErrInvalid, "it is a directory; name a file"}
	errNotDir   = kindError{fs.ErrInvalid, "it is a file; name a directory"}
	errNotEmpty = kindError{fs.ErrExist, "it is not empty; remove what it holds first"}
	errTaken    = kindError{fs.ErrExist, "the name is taken; choose another"}
)

// A kindError matches a standard error such as fs.ErrInvalid. Its own message includes the next
// step, so Folder.fail adds no advice.
type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

// checkName returns a name as the backends take it.
func checkName(name string) (string, error) {
	if name == "" || name == "." {
		return "", nil
	}
	for element := range strings.SplitSeq(name, "/") {
		switch {
		case element == "", element == ".", element == "..", strings.Contains(element, "\x00"):
			return "", kindError{fs.ErrInvalid, fmt.Sprintf(
				`%q is not a name below the folder; give one such as "a/b", without NUL and without an empty, "." or ".." part`, name)}
		case isTemp(element):
			return "", kindError{fs.ErrInvalid, "names that begin with " + TempPrefix + " are reserved; choose another"}
		}
	}
	return name, nil
}

// fail adds the URL and the next step to an error.
func (f *Folder) fail(op, name string, err error) error {
	var advice string
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(kindError)), errors.Is(err, context.Canceled), errors.Is(err, fs.ErrClosed):
	case errors.Is(err, fs.ErrNotExist):
		advice = "; check the name"
	default:
		advice = "; " + f.store.advise(err)
	}
	return fmt.Errorf("%s %s: %w%s", op, f.URL(name), f.markUnavailable(err), advice)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// parents returns the directories between a name and the Folder, deepest first.
func parents(name string) (dirs []string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func byName(a, b Entry) int { return cmp.Compare(a.Name, b.Name) }

func entryOf(info fs.FileInfo) Entry {
	entry := Entry{Name: info.Name(), IsDir: info.IsDir(), ModTime: info.ModTime(), Mode: info.Mode() &^ fs.ModeType}
	if !entry.IsDir {
		entry.Size, entry.Irregular = info.Size(), !info.Mode().IsRegular()
	}
	switch sys := info.Sys().(type) {
	case *syscall.Stat_t:
		entry.Owner, entry.Group = strconv.Itoa(int(sys.Uid)), strconv.Itoa(int(sys.Gid))
		entry.Identity = strconv.FormatUint(sys.Ino, 10)
	case *hdfs.FileStatus:
		entry.Owner, entry.Group, entry.Replicas = sys.GetOwner(), sys.GetGroup(), int(sys.GetBlockReplication())
		entry.Identity = strconv.FormatUint(sys.GetFileId(), 10)
	}
	return entry
}
