package streaming

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/drover/drover/cluster/pkg/codec"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// A splitReader reads the records of a split: those that start after the split does,
// up to one that starts exactly at its end. A file's first split has the first record too.
type splitReader struct {
	*scanner
	task       *task
	split      model.Split
	end        int64 // the last position at which a record of the split can start
	file       *rangeReader
	compressed bool
}

// openSplit starts to read a split. The caller closes it.
func (t *task) openSplit(split model.Split) (*splitReader, error) {
	folder, err := storage.Open(split.URL)
	if err != nil {
		return nil, err
	}
	r := &splitReader{task: t, split: split, end: split.Start + split.Length, file: &rangeReader{task: t, folder: folder, size: unknownSize}}
	if t.Input != nil {
		r.file.size = t.Input.Size
	}
	if err = r.checkVersion(); err == nil {
		err = r.open()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// checkVersion fails if the file has changed since the submit, other than by growing.
func (r *splitReader) checkVersion() error {
	t := r.task
	if t.Input == nil {
		return nil
	}
	return t.Waiter.Do(t.ctx, func() error { return t.Input.Check(t.ctx, r.file.folder) })
}

func (r *splitReader) open() error {
	delimiter := r.task.Plan.Input.Delimiter
	if format := codec.ByName(r.split.URL); format != nil {
		r.compressed, r.end = true, math.MaxInt64
		r.scanner = newScanner(format.NewReader(readerFunc(r.readCompressed)), delimiter)
		return r.file.open(0, math.MaxInt64)
	}
	from, err := r.safeStart(delimiter)
	if err != nil {
		return err
	}
	r.scanner = newScanner(r.file, delimiter)
	r.offset, r.skipping = from, r.split.Start > 0
	if r.task.Plan.Input.LinesPerMap == 1 && r.split.Start == 0 && r.split.Length > 0 {
		// A split starts a byte before its line. If the first line is one byte long, this is the second's.
		start, err := r.file.readRange(0, 2)
		if err != nil {
			return err
		}
		r.skipping = bytes.IndexAny(start, "\r\n") == 0 && string(start) != "\r\n"
	}
	return r.file.open(from, r.end-from+overrunBytes)
}

func (r *splitReader) readCompressed(p []byte) (int, error) {
	n, err := r.file.Read(p)
	r.task.Meter.add(bytesRead, int64(n))
	r.task.Meter.setDone(r.file.offset, r.split.Length)
	return n, err
}

// safeStart returns the position from which to scan for the split's first record. A scanner
// that starts there must find the same record boundaries as one that read the whole file.
//
// So it is a position at or shortly before the split's start that is not inside an occurrence
// of the delimiter. For example, with the delimiter ";;" the text "a;;;b" holds the records "a"
// and ";b", but a scanner that began at the second ";" would find "b".
func (r *splitReader) safeStart(delimiter []byte) (int64, error) {
	reach := int64(max(len(delimiter)-1, 0))
	at := max(r.split.Start-reach, 0)
	for reach > 0 && at > 0 {
		from := max(at-reach-overrunBytes, 0)
		window, err := r.file.readRange(from, at+reach-from)
		if err != nil {
			return 0, err
		}
		for size := int64(len(window)); at > 0 && (from == 0 || at-reach >= from); at-- {
			around := window[min(max(at-reach-from, 0), size):min(at+reach-from, size)]
			if !bytes.Contains(around, delimiter) {
				return at, nil
			}
		}
	}
	return at, nil
}

// blocks gives the split's records to a function, with the position of the first. If the file has
// changed meanwhile, that is the error, since it explains any other.
func (r *splitReader) blocks(take func(block []byte, offset int64) error) error {
	err := r.scan(take)
	if r.task.ctx.Err() != nil {
		return cmp.Or(err, r.task.progress())
	}
	return cmp.Or(r.checkVersion(), err)
}

func (r *splitReader) scan(take func(block []byte, offset int64) error) error {
	for r.offset <= r.end {
		block, err := r.next()
		switch {
		case r.file.err != nil:
			return r.file.err // it names the file, and no codec is to blame
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("cannot read %s: %w", r.split.URL, err)
		}
		if r.split.Start == 0 && r.offset-int64(len(block)) <= 0 {
			if err := r.checkText(block); err != nil {
				return fmt.Errorf("cannot read %s: %w", r.split.URL, err)
			}
		}
		for r.skipping && len(block) > 0 {
			_, block = r.cut(block)
			r.skipping = r.offset-int64(len(block)) <= r.split.Start
		}
		offset := r.offset - int64(len(block))
		if r.offset > r.end {
			beyond := block
			for len(beyond) > 0 && r.offset-int64(len(beyond)) <= r.end {
				_, beyond = r.cut(beyond)
			}
			block = block[:len(block)-len(beyond)]
		}
		if !r.compressed {
			r.task.Meter.add(bytesRead, int64(len(block)))
			r.task.Meter.setDone(offset-r.split.Start, r.split.Length)
		}
		if err := r.task.progress(); err != nil {
			return err
		}
		if err := take(block, offset); err != nil {
			return err
		}
	}
	return nil
}

// checkText refuses a file whose first bytes show that it is not what its name says.
func (r *splitReader) checkText(start []byte) error {
	switch format := codec.ByContent(start); {
	case format == nil:
		return nil
	case r.compressed:
		return fmt.Errorf("what is compressed in it is in the %s format, and not text: unpack it first", format.Name)
	default:
		return cmp.Or(format.CheckReadable(), fmt.Errorf("it is compressed with %s: give it a name that ends in %s", format.Name, format.Suffix))
	}
}

func (r *splitReader) close() { r.file.close() }
