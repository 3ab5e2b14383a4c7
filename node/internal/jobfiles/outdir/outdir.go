// Package outdir manages a job's output folder, OUT, from before the submit until after the
// end. Attempts write to a staging folder. When all tasks are done, the files of each task's
// successful attempt (its "winner") are moved to their final names, and _SUCCESS is moved last.
//
//	OUT/_temporary/<staging>/_SUCCESS          the staged marker
//	OUT/_temporary/<staging>/_inputs           the versions of a streaming job's input files
//	OUT/_temporary/<staging>/<attempt>/        what one attempt writes
//	OUT/_temporary/<staging>/<attempt>,<name>  the same as <attempt>/<name>
//
// The submitter calls [Claim] or [Reclaim]. A map or a reduce writes between [Dir.Begin]
// and [Dir.End]; a command runs between [Dir.Check] and [Dir.Stage]. A last task calls
// [Dir.Publish], and once the job is over anyone may [Dir.Discard].
//
// The marker, an empty _SUCCESS in the staging folder, keeps late writers and publishers from
// doing harm. Claim makes it, once, and it exists for as long as the job may write and publish.
// It is removed before anything else of the job's. OUT/_SUCCESS is only ever made by moving the
// marker, so a job that has been discarded cannot mark the folder as complete.
package outdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

const (
	temporary = "_temporary"
	success   = "_SUCCESS"
	// flatSeparator joins an attempt and a file's name, as in "<attempt>,part-00001". A command's
	// attempt has no folder of its own, since making, listing and removing one for each task of a
	// sweep would cost more than all the rest.
	flatSeparator = ","

	maxURLBytes = 4 << 10
	// dirMode keeps a folder from being writable by all, whatever the umask.
	dirMode = 0o775
)

// A Dir is one job's output folder. It is safe for concurrent use.
type Dir struct {
	out     folder
	staging string // its name in out
	marker  string
	// staged is the staging folder, opened by itself. Writes through it keep their temporary
	// files there, and not at the top of out.
	staged *storage.Folder
}

// A folder is the part of [storage.Folder] that a Dir uses. Tests wrap it.
type folder interface {
	URL(name string) string
	Stat(ctx context.Context, name string) (storage.Entry, error)
	List(ctx context.Context, dir string) ([]storage.Entry, error)
	Tree(ctx context.Context, dir string) ([]storage.Entry, error)
	MakeDir(ctx context.Context, name string, perm fs.FileMode) error
	Share(ctx context.Context, dirs ...string) error
	Rename(ctx context.Context, moves ...storage.Move) error
	RemoveDir(ctx context.Context, name string) error
	RemoveAll(ctx context.Context, name string) error
	Close() error
}

// isPlain reports whether name is valid for a staging folder or an attempt.
func isPlain(name string) bool { return len(name) <= 200 && model.CheckName("name", name) == nil }

// Validate reports the first reason why an output cannot be accepted. It does no I/O.
func Validate(output *model.Output) error {
	d, err := Open(output)
	if err != nil {
		return err
	}
	return d.Close()
}

// Open returns the folder that [Claim] gave a job. It does no I/O.
func Open(output *model.Output) (*Dir, error) {
	switch {
	case len(output.GetUrl()) > maxURLBytes:
		return nil, fmt.Errorf("the output's URL is longer than the limit of %d bytes: use a shorter one", maxURLBytes)
	case !isPlain(output.GetStaging()):
		return nil, fmt.Errorf("the output's staging folder %.60q is not a plain name: claim the output before the submit", output.GetStaging())
	case len(output.ProtoReflect().GetUnknown()) > 0:
		return nil, errors.New("the output has settings that this version of Drover does not know: leave them out, or upgrade the cluster")
	}
	out, err := storage.Open(output.Url)
	if err != nil {
		return nil, fmt.Errorf("the output: %w", err)
	}
	switch root, name := split(out.URL("")); {
	case output.Url != out.URL(""): // Outputs are told apart by their URLs.
		err = fmt.Errorf("the output %q is not in canonical form: write %s", output.Url, out.URL(""))
	case name == "":
		err = fmt.Errorf("the output %s is the root of its store: name a new directory", root)
	case strings.Contains(name, "\x00"):
		err = fmt.Errorf("the output %s has a NUL byte: remove it", output.Url)
	}
	staging := path.Join(temporary, output.Staging)
	d := &Dir{out: out, staging: staging, marker: path.Join(staging, success)}
	if err == nil {
		d.staged, err = storage.Open(out.URL(staging))
	}
	if err != nil {
		out.Close()
		return nil, err
	}
	return d, nil
}

// Close ends the calls in progress, and frees the Dir's connections.
func (d *Dir) Close() error { return errors.Join(d.out.Close(), d.staged.Close()) }

// split returns the root of the store, and the name in it, of a URL that storage gave.
func split(folderURL string) (root, name string) {
	u, _ := url.Parse(folderURL)
	name, u.Path, u.RawPath = u.Path[1:], "/", ""
	return u.String(), name
}

// hasDirs reports whether the store has real directories. S3 has none to make, or to move in
// one step.
func hasDirs(f folder) bool { return !strings.HasPrefix(f.URL(""), "s3:") }

// localPath returns the path of a name, if the output is on a file system.
func (d *Dir) localPath(name string) (string, bool) {
	root, name := split(d.out.URL(name))
	return "/" + name, strings.HasPrefix(root, "file:")
}

func (d *Dir) exists(ctx context.Context, name string) (bool, error) {
	_, err := d.out.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d *Dir) String() string { return storage.Display(d.out.URL("")) }

// A permanentError is one that a retry would not cure. It matches [fs.ErrInvalid].
type permanentError string

func (e permanentError) Error() string { return string(e) }
func (permanentError) Unwrap() error   { return fs.ErrInvalid }

func permanentf(format string, args ...any) error {
	return permanentError(fmt.Sprintf(format, args...))
}

// errNoMarker explains to the user why this machine does not find the job's marker.
func (d *Dir) errNoMarker() error {
	if strings.HasPrefix(d.out.URL(""), "file:") {
		return permanentf("this tracker cannot see the output directory %q: the path is not shared with it, or was removed; "+
			"put the output on a file system that every tracker mounts at that path, or in HDFS or S3", d)
	}
	return permanentf("this tracker cannot see the output directory %q: it is not the same store as the submitter's, or the directory was removed; "+
		"give the tracker the submitter's HADOOP_CONF_DIR or AWS_ENDPOINT_URL, and leave the directory until the job ends", d)
}
