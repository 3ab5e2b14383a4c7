package jobspec

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file tells a table from what else its file holds: other sections, comments, units and totals.

// maxSections is how many of a file's sections are searched for the table.
const maxSections = 100

var (
	// sectionHeading matches a line such as [Data], which a spreadsheet pads with separators.
	sectionHeading = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^"?\[(\pL[\pL\d_ -]*)\]"?[,;\t ]*$`) })
	// totalLabel leaves out "sum" and "mean", which are as likely to be a task's parameters.
	totalLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(?i:(grand |sub)?totals?)\s*:?\s*$`) })
	unitLabel  = sync.OnceValue(func() *regexp.Regexp {
		const unit = `([kMGcmuµμn]?(g|[lL]|m|s|M|mol|Hz|V|W|J|Pa|i?B|bp)|min|h|d|days|years|K|°?C|%)`
		return regexp.MustCompile(`^\s*(\(\D*\)|\[\D*\]|(?i:units?)|-|` + unit + `(/` + unit + `)?)?\s*$`)
	})
)

// findTable is findHeader for a file that may begin with a [Section] line, as a sequencer's sample sheet does.
// Its table is then the first section whose header has the most names, or else whose own name ends in Data.
func findTable(text []byte, names []string) (layout, error) {
	first := bytes.TrimLeft(text, usualSeparators+" \n")
	if first, _, _ = bytes.Cut(first, []byte("\n")); !sectionHeading().Match(first) {
		return findHeader(text, 1, names)
	}
	type candidate struct {
		layout
		err  error
		rank int
	}
	var all []candidate
	headings := sectionHeading().FindAllSubmatchIndex(text, maxSections+1)
	for i, at := range headings[:min(len(headings), maxSections)] {
		end := len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		var c candidate
		c.layout, c.err = findHeader(text[at[1]:end], 1+bytes.Count(text[:at[1]], []byte("\n")), names)
		if c.section, c.rank = string(text[at[2]:at[3]]), 2*c.named; strings.HasSuffix(strings.ToLower(c.section), "data") {
			c.rank++
		}
		all = append(all, c)
	}
	if !slices.ContainsFunc(all, func(c candidate) bool { return c.rank > 0 }) && len(all) != 1 {
		return layout{}, errors.New("the file has [sections], and none is named Data or has a column that the command names: name one, as {name}")
	}
	best := slices.MaxFunc(all, func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) })
	return best.layout, best.err
}

// isComment reports whether a row begins with a # that cannot be a cell's: one before a space, or in a line that
// is narrower than the table.
func (t *table) isComment(row record) bool {
	return row.err == nil && !row.quoted && bytes.HasPrefix(row.cells[0], []byte("#")) &&
		(bytes.HasPrefix(bytes.TrimLeft(row.cells[0], "#"), []byte(" ")) || len(row.cells) < t.needed)
}

// A doubt is a row that may be no data.
type doubt struct {
	line   int
	quoted bool
	like   string
}

// A doubter watches a table's rows for those that may be no data.
type doubter struct {
	rows, hashes                 int
	hash, units, subtotal, fence *doubt
	// firstRow is set while the row that was last seen is the first, and holds only units.
	firstRow *record
}

func (d *doubter) see(row record) {
	d.rows++
	found := func(in record, like string) *doubt { return &doubt{in.line, in.quoted, like} }
	if bytes.HasPrefix(row.cells[0], []byte("#")) && !row.quoted {
		if d.hashes++; d.hash == nil {
			d.hash = found(row, "a row that is commented out")
		}
	}
	if string(row.cells[0]) == "```" {
		d.fence = found(row, "the end of a code block in Markdown")
	}
	if d.subtotal == nil && d.rows > 1 && isTotals(row) {
		d.subtotal = found(row, "a row of totals")
	}
	if first := d.firstRow; first != nil {
		for i, cell := range first.cells[:min(len(first.cells), len(row.cells))] {
			if !isBlank(cell) && numeric().Match(row.cells[i]) {
				d.units = found(*first, "a row of units")
			}
		}
	}
	if d.firstRow = nil; d.rows == 1 && !slices.ContainsFunc(row.cells, func(cell []byte) bool { return !unitLabel().Match(cell) }) {
		row.cells = slices.Clone(row.cells)
		d.firstRow = &row
	}
}

// doubts returns a row of each kind. A # is no doubt where every row has one, as colours do.
func (d *doubter) doubts() []*doubt {
	all := []*doubt{d.units, d.subtotal, d.fence}
	if d.hashes < d.rows {
		all = append(all, d.hash)
	}
	return slices.DeleteFunc(all, func(d *doubt) bool { return d == nil })
}

// isTotals reports whether a row's first word is a label such as "Total", and all else is numbers.
func isTotals(row record) bool {
	i := slices.IndexFunc(row.cells, func(cell []byte) bool { return !isBlank(cell) })
	if i < 0 || !bytes.ContainsAny(row.cells[i], "tT") || !totalLabel().Match(row.cells[i]) {
		return false
	}
	rest := record{cells: row.cells[i+1:]}
	return rest.filled() > 0 && !slices.ContainsFunc(rest.cells, func(cell []byte) bool { return !isBlank(cell) && !numeric().Match(cell) })
}
