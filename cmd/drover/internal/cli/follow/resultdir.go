package follow

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/node/jobspec"
)

// errUnsaved means that one task's archive cannot be unpacked. Those of the other tasks may
// still be.
var errUnsaved = errors.New("cannot save the files")

// errSaved means that a task has its folder already.
var errSaved = errors.New("its files have been saved already")

// A ResultDir is a local folder in which tasks' results are saved, in the layout of a job's
// output folder. Nothing in it is overwritten, and an error leaves no partial file or folder
// behind.
type ResultDir struct{ *os.Root }

// NewResultDir opens a folder that is new or empty. The caller must close it.
func NewResultDir(name string) (*ResultDir, error) {
	if err := os.MkdirAll(name, fs.ModePerm); err != nil {
		return nil, fmt.Errorf("cannot make the folder %s: %w", name, fileutil.WithoutPath(err))
	}
	if entries, err := os.ReadDir(name); err != nil {
		return nil, err
	} else if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; remove it, or name another folder", name)
	}
	root, err := os.OpenRoot(name)
	return &ResultDir{root}, err
}

// MarkComplete writes the file _SUCCESS.
func (d *ResultDir) MarkComplete() error {
	return d.create("_SUCCESS", func(io.Writer) error { return nil })
}

func (d *ResultDir) saveStdout(task uint64, write func(io.Writer) error) error {
	return d.create(stdoutName(task), write)
}

func stdoutName(task uint64) string { return fmt.Sprintf("part-%05d", task) }

func (d *ResultDir) create(name string, write func(io.Writer) error) error {
	file, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Close()); err != nil {
		_ = d.Remove(name) // err matters more than a failure to clean up
	}
	return err
}

// saveFiles unpacks the tar archive that write gives.
func (d *ResultDir) saveFiles(task uint64, write func(io.Writer) error) error {
	name := fmt.Sprintf("%05d", task)
	if err := d.Mkdir(name, fs.ModePerm); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: %w", err, errSaved)
	} else if err != nil {
		return err
	}

	archive, sink := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(sink)
		sink.CloseWithError(err)
		written <- err
	}()
	err := jobspec.Unpack(archive, d.Name()+"/"+name)
	archive.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		err = writeErr
	} else if err != nil {
		err = fmt.Errorf("%w of task %d: %w", errUnsaved, task, err)
	}
	if err != nil {
		_ = d.RemoveAll(name) // err matters more than a failure to clean up
	}
	return err
}
