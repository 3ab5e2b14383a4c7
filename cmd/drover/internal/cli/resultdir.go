package cli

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

// errUnsaved is a task's archive that cannot be unpacked. The other tasks' still may.
var errUnsaved = errors.New("cannot save the files")

// A resultDir is a folder that takes tasks' results, laid out as a job's output is.
// Nothing in it is overwritten, and nothing of a task is left in part after an error.
type resultDir struct{ *os.Root }

func newResultDir(name string) (*resultDir, error) {
	if err := os.MkdirAll(name, fs.ModePerm); err != nil {
		return nil, fmt.Errorf("cannot make the folder %s: %w", name, fileutil.WithoutPath(err))
	}
	if entries, err := os.ReadDir(name); err != nil {
		return nil, err
	} else if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; remove it, or name another folder", name)
	}
	root, err := os.OpenRoot(name)
	return &resultDir{root}, err
}

func (d *resultDir) markComplete() error {
	return d.create("_SUCCESS", func(io.Writer) error { return nil })
}

func (d *resultDir) saveStdout(task uint64, write func(io.Writer) error) error {
	return d.create(fmt.Sprintf("part-%05d", task), write)
}

func (d *resultDir) create(name string, write func(io.Writer) error) error {
	file, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err = cmp.Or(write(file), file.Close()); err != nil {
		_ = d.Remove(name) // err is the news
	}
	return err
}

// saveFiles unpacks the tar archive that write gives.
func (d *resultDir) saveFiles(task uint64, write func(io.Writer) error) error {
	name := fmt.Sprintf("%05d", task)
	if err := d.Mkdir(name, fs.ModePerm); err != nil {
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
		_ = d.RemoveAll(name) // err is the news
	}
	return err
}
