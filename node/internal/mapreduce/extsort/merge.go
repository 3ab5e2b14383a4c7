package extsort

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Merge gives a sink the records of all runs in the order of their keys. Of equal
// keys, the earlier run's come first. It leaves no files behind.
func Merge(config Config, runs []Run, sink Sink) error {
	var inputs []input
	for i, run := range runs {
		if run.Length != 0 {
			inputs = append(inputs, input{run, i})
		}
	}
	files := scratch{dir: config.Dir}
	defer files.removeAll()
	inputs, err := mergeDownTo(inputs, config.width(), func(group []input) (merged input, err error) {
		merged.given = intermediate
		merged.Path, err = files.write(func(file *os.File) error {
			w := newRunWriter(config, file, 0)
			if err := w.write(func(sink Sink) error { return mergeInputs(config, group, sink) }); err != nil {
				return err
			}
			merged.Length = w.offset
			return w.flush()
		})
		for _, in := range group {
			files.remove(in.Path)
		}
		return merged, err
	})
	if err != nil {
		return err
	}
	return mergeInputs(config, inputs, sink)
}

// An input is a run that Merge was given, or one that it made of others.
type input struct {
	Run
	given int // its index, or intermediate
}

const intermediate = -1

// wrapError says whose fault a read error is: this machine's (DiskError) or the run's
// (CorruptError).
func (in input) wrapError(err error) error {
	if _, named := errors.AsType[*os.PathError](err); !named {
		err = fmt.Errorf("%s: %w", in.Path, err)
	}
	if in.given == intermediate || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return &DiskError{err}
	}
	return &CorruptError{in.given, err}
}

func mergeInputs(config Config, inputs []input, sink Sink) error {
	t := newTree(len(inputs), config.Progress)
	for i, in := range inputs {
		file, err := os.Open(in.Path)
		if err != nil {
			return in.wrapError(err)
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return in.wrapError(err)
		}
		if in.Offset < 0 || in.Length < 0 || in.Length > info.Size()-in.Offset {
			return in.wrapError(errShort)
		}
		t.cursors[i].run.reset(file, in.Offset, in.Length)
		t.cursors[i].wrapError = in.wrapError
	}
	return t.merge(sink)
}

// maxWidth keeps a merge within the usual limit of 1024 open files.
const maxWidth = 500

func (c Config) width() int {
	return max(2, int(min(int64(c.Width), c.Memory/blockBytes, maxWidth)))
}

// mergeDownTo merges runs until at most width are left. It joins only neighbours, which
// keeps the merge stable, and in its last pass no more of them than it must.
func mergeDownTo[R any](runs []R, width int, merge func([]R) (R, error)) ([]R, error) {
	for len(runs) > width {
		var next []R
		for len(runs) > 1 && len(next)+len(runs) > width {
			n := min(width, len(runs), len(next)+len(runs)-width+1)
			merged, err := merge(runs[:n])
			if err != nil {
				return nil, err
			}
			next, runs = append(next, merged), runs[n:]
		}
		next = append(next, runs...)
		runs = next
	}
	return runs, nil
}
