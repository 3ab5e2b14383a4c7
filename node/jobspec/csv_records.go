package jobspec

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
)

const (
	usualSeparators = ",;\t"
	// noSeparator is NUL, which no accepted file has. With it each line is one cell, for a file
	// of one column.
	noSeparator = 0
	// maxRecordCells is the width of Excel's sheets, to which a row may be padded.
	maxRecordCells = 16 << 10
)

// A record is a row of a CSV file that is not empty.
type record struct {
	line, lastLine int
	bytesAfter     int // in the file
	cells          [][]byte
	// quoted is set if its first cell was in quotes.
	quoted bool
	// err is why the cells could not be told apart. It names the line.
	err error
}

// filled counts the cells that are not blank.
func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}

// A scanner cuts CSV into records. Unlike encoding/csv, it takes a quote inside a cell,
// as in 5" disk, without also letting an unclosed one swallow the rows after it.
type scanner struct {
	text      []byte // what is left; a line ends in LF or CR
	separator byte
	line      int
	// unquoted is set for a format that quotes no cell, so that a quote at a cell's start is in doubt.
	unquoted bool
	// lenient marks the columns in which a quote that is out of place is taken for text.
	lenient []bool
}

// records yields the records that are not empty. It goes on past a malformed one, which may be
// only a title. Each record is valid until the next is yielded.
func (s scanner) records() iter.Seq[record] {
	return func(yield func(record) bool) {
		var r record
		for len(s.text) > 0 {
			if !s.atLineEnd() {
				r.line, r.quoted = s.line, s.text[0] == '"'
				r.cells, r.err = s.cells(r.cells[:0])
				r.lastLine, r.bytesAfter = s.line, len(s.text)
				if (r.err != nil || r.filled() > 0) && !yield(r) {
					return
				}
			}
			for !s.atLineEnd() {
				s.text = s.text[1:]
			}
			s.text, s.line = s.text[min(1, len(s.text)):], s.line+1
		}
	}
}

// head returns the first records.
func (s scanner) head(most int) (head []record) {
	for r := range s.records() {
		r.cells = slices.Clone(r.cells)
		if head = append(head, r); len(head) == most {
			break
		}
	}
	return head
}

func (s *scanner) atLineEnd() bool {
	return len(s.text) == 0 || s.text[0] == '\n' || s.text[0] == '\r'
}

func (s *scanner) atCellEnd() bool { return s.atLineEnd() || s.text[0] == s.separator }

func (s *scanner) cells(cells [][]byte) ([][]byte, error) {
	if s.separator == noSeparator {
		if rest := (scanner{text: bytes.TrimLeft(s.text, usualSeparators+" ")}); rest.atLineEnd() {
			if marks := bytes.TrimSpace(s.text[:len(s.text)-len(rest.text)]); len(marks) == 1 {
				return nil, fmt.Errorf("line %d is %q, which may be a cell or an empty row: put it in quotes, or remove it", s.line, marks)
			}
			return cells, nil
		}
	}
	for len(cells) < maxRecordCells {
		start := *s
		cell, err := s.cell()
		if err != nil {
			*s = start
			// An odd quote may open a cell that holds a separator or a line break, which would shift the others.
			if cell = s.plainCell(); len(cells) >= len(s.lenient) || !s.lenient[len(cells)] || !s.unquoted && bytes.Count(cell, quote)%2 == 1 {
				return nil, err
			}
		}
		if cells = append(cells, cell); s.atLineEnd() {
			return cells, nil
		}
		s.text = s.text[1:]
	}
	return nil, fmt.Errorf("line %d is past the limit of %s cells: put each row on a line of its own", s.line, count(maxRecordCells))
}

var quote, doubledQuote = []byte(`"`), []byte(`""`)

func (s *scanner) cell() ([]byte, error) {
	switch opens := bytes.HasPrefix(s.text, quote); {
	case opens && s.unquoted:
		return nil, fmt.Errorf("line %d has a quote that may be text, or may open a quoted cell: %s", s.line, writeCSV)
	case opens:
		return s.quotedCell()
	}
	cell := s.plainCell()
	if bytes.HasPrefix(bytes.TrimLeft(cell, " \t"), quote) {
		return nil, fmt.Errorf("line %d has a space before a quote, which may or may not open a quoted cell: remove the space", s.line)
	}
	return cell, nil
}

func (s *scanner) plainCell() []byte {
	n := 0
	for n < len(s.text) && s.text[n] != s.separator && s.text[n] != '\n' && s.text[n] != '\r' {
		n++
	}
	cell := s.text[:n]
	s.text = s.text[n:]
	return cell
}

func (s *scanner) quotedCell() ([]byte, error) {
	end := 1
	for {
		i := bytes.IndexByte(s.text[end:], '"')
		if i < 0 {
			return nil, fmt.Errorf(`line %d opens a quote that is never closed: close it, and write "" for a quote inside`, s.line)
		}
		if end += i; !bytes.HasPrefix(s.text[end:], doubledQuote) {
			break
		}
		end += len(doubledQuote)
	}
	cell, opened := s.text[1:end], s.line
	s.text, s.line = s.text[end+1:], s.line+bytes.Count(cell, []byte("\n"))
	switch {
	case s.atCellEnd() && bytes.Contains(cell, quote):
		return bytes.ReplaceAll(cell, doubledQuote, quote), nil
	case s.atCellEnd():
		return cell, nil
	case s.line > opened:
		return nil, fmt.Errorf(`line %d opens a quote that ends in the middle of a cell on line %d: close it, and write "" for a quote inside`, opened, s.line)
	default:
		return nil, fmt.Errorf(`line %d has text after a closing quote: put the whole cell in quotes, and write "" for a quote inside`, opened)
	}
}
