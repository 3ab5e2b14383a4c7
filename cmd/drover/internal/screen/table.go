package screen

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// alignedRows is how many rows a table holds back to size its columns.
const alignedRows = 1000

// A Table lines up rows of cells.
type Table struct {
	columns *tabwriter.Writer
	rows    int
}

// NewTable starts a table, with a row of headings if there are any.
func NewTable(w io.Writer, headings ...any) *Table {
	t := &Table{columns: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row. An empty cell is shown as a dash, so that awk still counts its column. A
// write error is not returned: the table's writer must remember it, as a Screen does.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = Escape(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
	if t.rows++; t.rows%alignedRows == 0 {
		t.End()
	}
}

// End writes the rows that are held back.
func (t *Table) End() { _ = t.columns.Flush() }
