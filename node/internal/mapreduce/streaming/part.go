package streaming

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// maxSpareBytes bounds the local disk that a part's spare copy takes.
const maxSpareBytes = 1 << 30

// errNoPart abandons the write of a part, and so leaves alone a file of that name that the command has made.
var errNoPart = errors.New("the part is empty, and not needed")

// writePart writes a source's records as the attempt's part. If it fails, there is no part.
func (t *task) writePart(source extsort.Source, keysOnly bool) error {
	t.Meter.show(bytesWritten)
	output := &t.Plan.Output
	name := output.Part(t.Number)
	l := layout{separator: output.Separator}
	if keysOnly {
		l = layout{noValue: true}
	}

	size, err := t.store(name, func(file io.Writer) error {
		compressed, err := compress(file, output.Codec)
		if err != nil {
			return err
		}
		empty := true
		err = writeLines(writerFunc(func(p []byte) (int, error) {
			empty = false
			return compressed.Write(p)
		}), l, source)
		if err != nil {
			return err
		}
		switch own, err := t.commandWrote(name); {
		case err != nil:
			return err
		case empty && (own || output.Lazy):
			return errNoPart
		case own:
			return fmt.Errorf("the command printed records and also wrote %s, where they go: give its own file another name", name)
		}
		return compressed.Close()
	})
	if errors.Is(err, errNoPart) {
		return nil
	} else if err != nil {
		return err
	}
	t.Meter.add(bytesWritten, size)
	return nil
}

// commandWrote reports whether the command has made a file in the attempt's output folder.
func (t *task) commandWrote(name string) (bool, error) {
	err := t.Waiter.Do(t.ctx, func() error {
		_, err := t.Output.Stat(t.ctx, name)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// store writes what produce makes as a file of the output, and returns its size.
//
// A write to HDFS or S3 cannot be resumed, so the bytes also go to a spare copy on the local disk. If the
// store has an outage, produce runs on into that copy, which is sent once the store is back. If there is no
// whole copy, the outage is returned.
func (t *task) store(name string, produce func(io.Writer) error) (int64, error) {
	var spare spareCopy
	if !strings.HasPrefix(t.Output.URL(""), "file:") {
		spare.create(t.Scratch)
		defer spare.drop()
	}
	var failure error // kept separately, since Write would report it as a failure to write the part
	size, err := t.Output.Write(t.ctx, name, func(file io.Writer) (storeErr error) {
		failure = produce(writerFunc(func(p []byte) (int, error) {
			if spare.add(p); storeErr == nil {
				_, storeErr = file.Write(p)
			}
			if storeErr != nil && (spare.file == nil || !outage.Is(storeErr)) {
				return 0, fmt.Errorf("cannot write %s: %w", t.Output.URL(name), storeErr)
			}
			return len(p), t.progress()
		}))
		return cmp.Or(storeErr, failure)
	})
	if failure != nil || spare.file == nil || !outage.Is(err) {
		return size, cmp.Or(failure, err)
	}

	return spare.size, t.Waiter.Do(t.ctx, func() error {
		_, err := t.Output.Write(t.ctx, name, func(file io.Writer) error {
			_, err := io.Copy(writerFunc(func(p []byte) (int, error) {
				t.progressed.Store(true)
				return file.Write(p)
			}), io.NewSectionReader(spare.file, 0, spare.size))
			return err
		})
		return err
	})
}

// A spareCopy holds all that has been written of a part. It is given up if it grows past maxSpareBytes or
// the disk fails, since the task needs it only after an outage.
type spareCopy struct {
	file *os.File // has no name; nil if there is no copy
	size int64
}

func (c *spareCopy) create(dir string) {
	if file, err := os.CreateTemp(dir, "part"); err == nil {
		c.file = file
		os.Remove(file.Name())
	}
}

func (c *spareCopy) add(p []byte) {
	if c.file == nil {
		return
	}
	if c.size += int64(len(p)); c.size > maxSpareBytes {
		c.drop()
	} else if _, err := c.file.Write(p); err != nil {
		c.drop()
	}
}

func (c *spareCopy) drop() {
	if c.file != nil {
		c.file.Close()
		c.file = nil
	}
}
