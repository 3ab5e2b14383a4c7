package jobspec

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/drover/drover/fsm/model"
)

// maxEmptyLines stops the reading of an endless stream of empty lines.
const maxEmptyLines = model.MaxTasks

// SetLines gives the job one task for each line of r that is not blank.
//
// Lines end in LF or CRLF, or else all in CR. A byte order mark is dropped, and UTF-16
// that has one becomes UTF-8. All other bytes are kept, spaces included, since a line
// is often a file's name. Reading stops at the first line that breaks a limit.
func (j *Job) SetLines(r io.Reader) error {
	// A line that fills the buffer is too long, and add refuses it.
	lines := bufio.NewReaderSize(decoded(r), model.MaxItemBytes+len("\r\n"))
	end := byte('\n')
	// Ignore an error from Peek: reading the lines meets it again, and can say at which line.
	if start, _ := lines.Peek(lines.Size()); bytes.IndexByte(start, '\n') < 0 {
		end = '\r'
	}
	var items itemChunks
	for number, more := 1, true; more; number++ {
		line, err := lines.ReadSlice(end)
		if more = !errors.Is(err, io.EOF); more && err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("line %d: %w", number, err)
		}
		item := bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		if isBlank(item) && len(item) <= model.MaxItemBytes {
			if number-items.count > maxEmptyLines {
				return fmt.Errorf("line %d is past the limit of %s empty lines: remove them", number, count(maxEmptyLines))
			}
			continue
		}
		if err := items.add(item); err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
	}
	if items.count == 0 {
		return errors.New("there are no items: give at least one line that is not empty")
	}
	j.Spec.Columns, j.Spec.Items = nil, j.replaceChunks(items.chunks)
	return nil
}

// SetNULSeparated gives the job one task for each name of r, in which a NUL byte ends each, as from
// find -print0. All other bytes are kept.
func (j *Job) SetNULSeparated(r io.Reader) error {
	names := bufio.NewReaderSize(r, model.MaxItemBytes+1)
	var items itemChunks
	for more := true; more; {
		name, err := names.ReadSlice(0)
		switch more = !errors.Is(err, io.EOF); {
		case more && err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("item %d: %w", items.count+1, err)
		case len(name) == 0 && items.count > 0:
			continue
		case len(name) == 0 || name[0] == 0:
			return fmt.Errorf("item %d is empty: give names that each end in one NUL byte, as find -print0 does", items.count+1)
		case !more && items.count == 0 && bytes.Contains(name, []byte("\n")):
			return errors.New("it has lines, and no NUL byte: use find -print0, or leave out -0")
		}
		if err := items.add(bytes.TrimSuffix(name, []byte{0})); err != nil {
			return fmt.Errorf("item %d %w", items.count+1, err)
		}
	}
	j.Spec.Columns, j.Spec.Items = nil, j.replaceChunks(items.chunks)
	return nil
}

// decoded drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// itemChunks packs items into chunks, within the limits of one job.
type itemChunks struct {
	chunks       []*model.Chunk
	count, bytes int
	room         int // in the last chunk
}

// add appends a copy of an item. The caller puts a subject, such as "line 3", before its error.
func (c *itemChunks) add(item []byte) error {
	if bytes.IndexByte(item, 0) >= 0 {
		return errors.New("has a NUL byte, which no argument can hold: give UTF-8 text with one item on each line (for find -print0, give --each-line -0)")
	}
	return c.addRow(item)
}

// addRow is add, for an item that may have NUL bytes between its cells.
func (c *itemChunks) addRow(item []byte) error {
	switch {
	case len(item) > model.MaxItemBytes:
		return fmt.Errorf("is longer than the limit of %s for one item: put large data in files, and list their names", size(model.MaxItemBytes))
	case c.count == model.MaxTasks:
		return fmt.Errorf("takes the job past the limit of %s tasks: split it into several jobs", count(model.MaxTasks))
	case c.bytes+len(item) > model.MaxItemsBytes:
		return fmt.Errorf("takes the job past the limit of %s of items: split it into several jobs", size(model.MaxItemsBytes))
	}
	need := len(item) + itemOverhead
	if need > c.room {
		c.chunks, c.room = append(c.chunks, &model.Chunk{}), chunkCapacity
	}
	last := c.chunks[len(c.chunks)-1]
	last.Data = append(last.Data, item...)
	last.ItemEnds = append(last.ItemEnds, uint32(len(last.Data)))
	c.room -= need
	c.count++
	c.bytes += len(item)
	return nil
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }
