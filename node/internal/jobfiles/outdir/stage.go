package outdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"syscall"

	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/storage"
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

// Stage stores the results of a command that has succeeded: its stdout, and the files that it has left,
// which may be nil. A link that [Tree.Walk] keeps stays a link on a file system. Any other becomes a copy of
// what it leads to. After an outage of the store, Stage goes on with the file that met it.
//
// After an error, which is a [StageError], nothing of the attempt's is left if that can be helped.
func (d *Dir) Stage(ctx context.Context, waiter *outage.Waiter, attempt string, task uint64, stdout *io.SectionReader, files *Tree) error {
	if _, err := d.attemptDir(attempt); err != nil {
		return &StageError{d.String(), err}
	}
	part, folder := attempt+flatSeparator+PartOf(task), attempt+flatSeparator+folderOf(task)
	c := d.newCopier(ctx, waiter)
	err := c.write(d.staged, part, stdout)
	if err == nil && files != nil {
		err = c.addTree(files, folder)
	}

	cleanUp := func(succeeded bool) error {
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
		defer cancel()
		return d.cleanUp(ending, succeeded, path.Join(d.staging, part), path.Join(d.staging, folder))
	}
	if err = c.wait(err); err == nil {
		err = waiter.Do(ctx, func() error { return cleanUp(true) })
	} else {
		_ = cleanUp(false) // what stays is removed when the job ends
	}
	if err != nil {
		return &StageError{d.String(), err}
	}
	return nil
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
