package jobspec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/command"
)

// SetCSV gives the job one task for each row of r, and the columns that its header names.
//
// It reads CSV as spreadsheets save it: with commas, semicolons or tabs, in the encodings
// of [Job.SetLines], and with any line ending. It also reads the tables of database shells and
// of R. The placeholders of the job's command show which line is the header, and which the
// separator. Empty rows, and columns with no name, are left out. A cell keeps its bytes, but for
// a line break in it, which is LF whatever the file's line ending. What could be read in two ways
// is refused, unless the doubt is only about a column that the command does not use.
//
// The remark, if not empty, is for the user. It points out what they may not expect, such as a
// title line that was skipped.
func (j *Job) SetCSV(r io.Reader) (remark string, err error) {
	text, err := readCSV(r)
	if err != nil {
		return "", err
	}
	templates := slices.Concat(j.Spec.Command, j.Spec.EnvTemplates)
	names := command.NamesIn(templates)
	if text, err = fromShell(text, names); err != nil {
		return "", err
	}
	l, err := findTable(text, names)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(templates, func(template []byte) bool { return bytes.Contains(template, []byte("{}")) }) {
		names = nil // it uses the whole row
	}
	t, err := newTable(l, columnKeys(names))
	if err != nil {
		return "", err
	}
	for row := range l.rows(t.unused) {
		if err := t.add(row); err != nil {
			return "", err
		}
	}
	if t.items.count == 0 {
		return "", fmt.Errorf("there are no rows below the header on line %d: give a line for each task", t.header.line)
	}
	remarks, err := t.remarks()
	if err != nil {
		return "", err
	}
	j.Spec.Columns, j.Spec.Items = t.names, j.replaceChunks(t.items.chunks)
	return strings.Join(append(l.remarks(), remarks...), "; "), nil
}

// workbookMarks are the first bytes of a zip (.xlsx, .ods and .numbers) and of an .xls file.
var workbookMarks = []string{"PK\x03\x04", "\xd0\xcf\x11\xe0"}

// readCSV returns a file's text, with LF for its line ending.
func readCSV(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(decoded(r), model.MaxItemsBytes+1))
	switch nul := bytes.IndexByte(text, 0); {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(workbookMarks, func(mark string) bool { return bytes.HasPrefix(text, []byte(mark)) }):
		return nil, errors.New("this is a workbook, such as .xlsx, or an archive: save the sheet as CSV")
	case nul >= 0:
		return nil, fmt.Errorf("line %d has a NUL byte, which no argument can hold: save the file as CSV in UTF-8", 1+bytes.Count(text[:nul], []byte("\n")))
	case len(text) > model.MaxItemsBytes:
		return nil, fmt.Errorf("the table is past the limit of %s: split it into several jobs", size(model.MaxItemsBytes))
	case bytes.Contains(text, []byte("\n")):
		return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
	default:
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
	}
}

// A table gathers the rows below a header.
type table struct {
	header record
	names  [][]byte
	// kept and unused say, for each cell of the header, whether its column is among names, and whether
	// the command can do without it.
	kept, unused []bool
	// needed is how many cells a row must have, to reach the last column that has a name.
	needed int
	// firstWidth is how many cells the first row has.
	firstWidth int
	items      itemChunks
	cells      [][]byte // the last row's
	// comments are the lines that were skipped, and shortened those that lost an unused cell.
	comments, shortened []int
	doubter
}

// newTable names the columns. wanted has the keys of the names that the command uses. If the header has none
// of them, the command may use any column.
func newTable(l layout, wanted map[string]bool) (*table, error) {
	t := &table{header: l.header()}
	var first record
	if l.at+1 < len(l.head) {
		first = l.head[l.at+1]
	}
	if l.hasRowNames(first) {
		t.header.cells = slices.Concat([][]byte{nil}, t.header.cells)
	}
	uses := make(map[string]int)
	for _, name := range t.header.cells {
		uses[command.ColumnKey(string(name))]++
	}
	isIndex := true // a data frame's index is its first columns, which have cells and no name
	for i, name := range t.header.cells {
		key := command.ColumnKey(string(name))
		isIndex = isIndex && key == "" && i < len(first.cells) && !isBlank(first.cells[i])
		if isIndex || key != "" && uses[key] > 1 && !wanted[key] {
			key = fmt.Sprint("column ", i+1)
			name = []byte(key)
		}
		t.kept, t.unused = append(t.kept, key != ""), append(t.unused, l.named > 0 && len(wanted) > 0 && !wanted[key])
		if key != "" {
			t.names, t.needed = append(t.names, bytes.Clone(bytes.TrimSpace(name))), i+1
		}
	}
	if err := command.CheckColumns(t.names); err != nil {
		return nil, fmt.Errorf("line %d: %w", t.header.line, err)
	}
	return t, nil
}

// bulkyCellBytes is the size above which an unused cell is left out of a row that is too long for an item.
const bulkyCellBytes = 1 << 10

func (t *table) add(row record) error {
	if row.err != nil {
		return row.err
	} else if t.isComment(row) {
		t.comments = append(t.comments, row.line)
		return nil
	}
	t.see(row)
	if t.items.count == 0 {
		t.firstWidth = len(row.cells)
	}
	if err := t.checkWidth(row); err != nil {
		return err
	}
	if t.repeatsHeader(row) {
		return fmt.Errorf("line %d repeats the header on line %d: remove it", row.line, t.header.line)
	}
	t.cells = t.cells[:0]
	length, shortened := len(row.cells)-1, false
	for _, cell := range row.cells {
		length += len(cell)
	}
	for i, cell := range row.cells[:min(len(row.cells), len(t.kept))] {
		if t.unused[i] && (!t.kept[i] && !isBlank(cell) || length > model.MaxItemBytes && len(cell) > bulkyCellBytes) {
			cell, shortened = nil, true
		}
		if t.kept[i] {
			t.cells = append(t.cells, cell)
		} else if !isBlank(cell) {
			return fmt.Errorf("line %d has %.60q in column %d, which has no name on line %d: name the column, or empty it", row.line, cell, i+1, t.header.line)
		}
	}
	if shortened {
		if t.shortened = append(t.shortened, row.line); (record{cells: t.cells}).filled() == 0 {
			return nil // a note beside an empty row
		}
	}
	if err := t.items.addRow(model.Row(t.cells)); err != nil {
		return fmt.Errorf("line %d %w", row.line, err)
	}
	return nil
}

// remarks tells of what was left out, and refuses a row that may be no data. Quotes around its first cell say that
// it is data, but some programs put them around every cell, so the user is still told.
func (t *table) remarks() (remarks []string, _ error) {
	if n := len(t.comments); n > 0 {
		remarks = append(remarks, fmt.Sprintf("comments make no task: %s, from line %d", count(int64(n)), t.comments[0]))
	}
	if n := len(t.shortened); n > 0 {
		remarks = append(remarks, fmt.Sprintf("rows lose an unused cell that is too long or has no column name: %s, from line %d", count(int64(n)), t.shortened[0]))
	}
	for _, d := range t.doubts() {
		if !d.quoted {
			return nil, fmt.Errorf("line %d looks like %s: remove it or, to run it, save the table as CSV with that row's first cell in quotes", d.line, d.like)
		}
		remarks = append(remarks, fmt.Sprintf("line %d looks like %s, and makes a task like any other", d.line, d.like))
	}
	return remarks, nil
}

// checkWidth refuses a row with too few or too many cells. Empty cells past the header's last
// are allowed only if every row has as many. In a single row, they may mean that an unquoted
// separator has split a cell, and shifted the rest.
func (t *table) checkWidth(row record) error {
	width, most := len(row.cells), len(t.header.cells)
	const quoteIt = "name every column, and save the table as CSV with quotes around a cell that holds the separator, as a decimal comma may"
	switch {
	case width < t.needed:
		return fmt.Errorf("line %d has %d of the %d cells that the header on line %d has: add the others, even if empty, or remove the line", row.line, width, t.needed, t.header.line)
	case width > most && (t.firstWidth <= most || record{cells: row.cells[most:]}.filled() > 0):
		return fmt.Errorf("line %d has %d cells, and the header on line %d has %d: %s", row.line, width, t.header.line, most, quoteIt)
	case t.firstWidth > most && width != t.firstWidth:
		return fmt.Errorf("line %d has %d cells, the first row %d and the header %d: %s", row.line, width, t.firstWidth, most, quoteIt)
	}
	return nil
}

// repeatsHeader reports whether a row is a copy of the header, as where two files were
// concatenated. With only one column, a cell may well equal the column's name. So then only the
// first row counts, where it more likely means that a title was taken for the header.
func (t *table) repeatsHeader(row record) bool {
	if len(t.names) == 1 {
		return t.items.count == 0 && command.ColumnKey(string(row.cells[t.needed-1])) == command.ColumnKey(string(t.names[0]))
	}
	first := bytes.TrimPrefix(row.cells[0], []byte("\uFEFF"))
	return bytes.Equal(first, t.header.cells[0]) && slices.EqualFunc(row.cells[1:t.needed], t.header.cells[1:t.needed], bytes.Equal)
}
