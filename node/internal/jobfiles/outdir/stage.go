package outdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/node/storage"
)

const (
	// A call times out after stallTimeout, plus the time that its bytes would take at minRate
	// bytes a second.
	stallTimeout = 10 * time.Minute
	minRate      = 100 << 10
	// parallelWrites hides the latency of a store, in few buffers.
	parallelWrites = 4
)

// PartOf is the name under which the stdout of a command's task is published.
func PartOf(task uint64) string { return "part-" + folderOf(task) }

func folderOf(task uint64) string { return fmt.Sprintf("%05d", task) }

// Check fails if this machine does not see the job's marker, as when the output is not on a
// shared disk.
func (d *Dir) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	if staged, err := d.exists(ctx, d.marker); !staged {
		return cmp.Or(err, d.errNoMarker())
	}
	return nil
}

// Stage stores the results of a command that has succeeded: its stdout, and the files that
// it has left, if there are any. A link stays a link where the store has such, and elsewhere
// becomes the file that it leads to.
//
// After an error, which is a [StageError], nothing of the attempt's is left if that can be helped.
func (d *Dir) Stage(ctx context.Context, attempt string, task uint64, stdout *io.SectionReader, files *os.Root) error {
	if _, err := d.attemptDir(attempt); err != nil {
		return &StageError{d.String(), err}
	}
	part, folder := attempt+flatSeparator+PartOf(task), attempt+flatSeparator+folderOf(task)
	err := d.write(ctx, part, stdout, stdout.Size())
	if err == nil && files != nil {
		err = d.copyFolder(ctx, files, folder)
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
	defer cancel()
	if err = cmp.Or(err, d.cleanUp(ending, err == nil, path.Join(d.staging, part), path.Join(d.staging, folder))); err != nil {
		return &StageError{d.String(), err}
	}
	return nil
}

func (d *Dir) write(ctx context.Context, name string, content io.Reader, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout+time.Duration(size/minRate)*time.Second)
	defer cancel()
	_, err := d.staged.Write(ctx, name, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	return err
}

// copyFolder copies files to a folder within the staging folder, which it makes unless there are none.
func (d *Dir) copyFolder(ctx context.Context, files *os.Root, folder string) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(parallelWrites)
	made := false
	err := Walk(files, func(name string, info fs.FileInfo) error {
		if !made {
			if made = true; hasDirs(d.out) {
				if err := d.makeFolder(ctx, folder); err != nil {
					return err
				}
			}
		}
		to := path.Join(folder, name)
		if !info.IsDir() {
			writers.Go(func() error { return d.copyFile(ctx, files, name, info, to) })
		} else if hasDirs(d.out) {
			return d.makeFolder(ctx, to)
		}
		return ctx.Err()
	})
	return cmp.Or(writers.Wait(), err)
}

// makeFolder makes a folder that the publisher can move and the submitter remove, even as other
// users.
func (d *Dir) makeFolder(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	if err := d.staged.MakeDir(ctx, name, dirMode); err != nil {
		return err
	}
	return d.staged.Share(ctx, name)
}

func (d *Dir) copyFile(ctx context.Context, files *os.Root, name string, info fs.FileInfo, to string) (err error) {
	source := files.Name() + "/" + name // since a link may lead out of files
	local, isLocal := d.localPath(path.Join(d.staging, to))
	if info.Mode().Type() == fs.ModeSymlink && isLocal {
		return copyLink(source, local)
	} else if info.Mode().Type() == fs.ModeSymlink {
		if info, err = os.Stat(source); err != nil || !info.Mode().IsRegular() {
			return permanentf("%.200q in $DROVER_OUT is a link to no file, and this store has no links: leave a copy, or nothing", name)
		}
	}
	f, err := os.Open(source)
	if err != nil {
		return permanentf("cannot read %.200q in $DROVER_OUT: %v", name, errors.Unwrap(err))
	}
	defer f.Close()
	if err := d.write(ctx, to, f, info.Size()); err != nil {
		return err
	}
	if isLocal && info.Mode()&0o100 != 0 {
		changeMode(local, func(mode fs.FileMode) fs.FileMode { return mode | mode&0o444>>2 }) // all who may read it may run it
	}
	return nil
}

func copyLink(from, to string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	if err := os.Symlink(target, to); err != nil {
		return err
	}
	return fileutil.SyncDir(path.Dir(to))
}

// changeMode changes a file's mode, if its file system has modes.
func changeMode(name string, change func(fs.FileMode) fs.FileMode) {
	// Others may write to the folder, and so could put a link in the file's place.
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil {
		_ = f.Chmod(change(info.Mode()))
	}
}

// A StageError is a failure to store an attempt's output. Its message leaves out the attempt's
// own file names, so that tasks which fail alike have the same cause and are grouped.
type StageError struct {
	dir string
	// Err names the attempt's own files.
	Err error
}

func (e *StageError) Error() string {
	// The names of temporary files and of attempts' results, also within a URL.
	ownNames := regexp.MustCompile(regexp.QuoteMeta(storage.TempPrefix) + `\w+|[\w.-]+(` + flatSeparator + `|%2C)(part-)?\d{5,}`)
	reason := ownNames.ReplaceAllString(e.Err.Error(), "*")
	if errno, ok := errors.AsType[syscall.Errno](e.Err); ok && strings.HasPrefix(e.dir, "file:") {
		reason = errno.Error()
	}
	return fmt.Sprintf("cannot store its output in %q: %s", e.dir, reason)
}

func (e *StageError) Unwrap() error { return e.Err }
