package outdir

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/node/internal/jobfiles/outage"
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

// A copier copies the entries of a Tree into the staging folder, several files at a time.
type copier struct {
	dir     *Dir
	ctx     context.Context // ends at the first failure
	waiter  *outage.Waiter
	writers *errgroup.Group
	// local holds the folder on a file system that was last written to, for each depth.
	local map[int]localFolder
}

type localFolder struct {
	path string
	*storage.Folder
}

func (d *Dir) newCopier(ctx context.Context, waiter *outage.Waiter) *copier {
	c := &copier{dir: d, waiter: waiter, local: map[int]localFolder{}}
	c.writers, c.ctx = errgroup.WithContext(ctx)
	c.writers.SetLimit(parallelWrites)
	return c
}

// addTree copies a Tree to a folder within the staging folder, which it makes unless the Tree is empty.
func (c *copier) addTree(files *Tree, folder string) error {
	_, hasLinks := c.dir.localPath("")
	makeTop := sync.OnceValue(func() error { return c.makeFolder(folder) })
	return files.walk(hasLinks, func(e Entry) error {
		if err := makeTop(); err != nil {
			return err
		}
		return c.add(e, folder+"/"+e.Name)
	})
}

// add copies an entry to a name in the staging folder. A file may still be on its way when it returns.
func (c *copier) add(e Entry, to string) error {
	if err := c.ctx.Err(); err != nil {
		return err
	} else if e.Mode.IsDir() {
		return c.makeFolder(to)
	}
	folder, name := c.dir.staged, to
	local, isLocal := c.dir.localPath(path.Join(c.dir.staging, to))
	if e.Mode.Type() == fs.ModeSymlink {
		if err := os.Symlink(e.Target, local); err != nil {
			return err
		}
		return fileutil.SyncDir(path.Dir(local))
	} else if isLocal {
		// A write syncs every directory between its file and its Folder, which makeFolder has done already.
		// A local Folder holds nothing that would need closing.
		parent, depth := path.Dir(local), strings.Count(to, "/")
		if c.local[depth].path != parent {
			c.local[depth] = localFolder{parent, storage.Local(parent)}
		}
		folder, name = c.local[depth].Folder, path.Base(local)
	}

	file, err := e.Open()
	if err != nil {
		return err
	}
	c.writers.Go(func() error {
		defer file.Close()
		err := c.write(folder, name, io.NewSectionReader(file, 0, e.Size))
		if err == nil && isLocal && e.Mode&0o100 != 0 {
			changeMode(local, func(mode fs.FileMode) fs.FileMode { return mode | mode&0o444>>2 }) // all who may read it may run it
		}
		return err
	})
	return nil
}

// wait waits for the files that are on their way. It returns their first error, or else the walk's.
func (c *copier) wait(walkErr error) error { return cmp.Or(c.writers.Wait(), walkErr) }

func (c *copier) write(folder *storage.Folder, name string, content *io.SectionReader) error {
	return c.waiter.Do(c.ctx, func() error {
		ctx, cancel := context.WithTimeout(c.ctx, stallTimeout+time.Duration(content.Size()/minRate)*time.Second)
		defer cancel()
		_, err := folder.Write(ctx, name, func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(content, 0, content.Size()))
			return err
		})
		return err
	})
}

// makeFolder makes a folder that the publisher can move and the submitter remove, even as other
// users. In S3 there is nothing to make.
func (c *copier) makeFolder(name string) error {
	if !hasDirs(c.dir.out) {
		return nil
	}
	return c.waiter.Do(c.ctx, func() error {
		ctx, cancel := context.WithTimeout(c.ctx, stallTimeout)
		defer cancel()
		// It exists if an outage has swallowed the answer to an earlier try.
		if err := c.dir.staged.MakeDir(ctx, name, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return c.dir.staged.Share(ctx, name)
	})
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
