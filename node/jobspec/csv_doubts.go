package jobspec

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

// This file finds the rows of a table that may be no data: comments, units, totals and headings.

var (
	totalLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*((?i:(grand |sub)?totals?)|.+ Total)\s*:?\s*$`) })
	// sumLabel is as likely to be a task's parameter, so the row's numbers must bear it out.
	sumLabel = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(?i:sum|all)?\s*:?\s*$`) })
	// amount matches what a row of totals has beside its label: a number in any notation, or a mark for none.
	amount    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\PL*([eE][-+]?\d+|NA|N/A|NaN|NULL)?\s*$`) })
	unitLabel = sync.OnceValue(func() *regexp.Regexp {
		const unit = `([kMGdcmuµμnp]?(g|[lL]|m|s|M|mol|Hz|V|W|J|Pa|i?B|bp)[23²³]?|sec|min|hr?|d|(second|minute|hour|day|year)s|K|°?C|°F|pp[mb]|rpm|%)`
		return regexp.MustCompile(`^\s*(\(\D*\)|\[\D*\]|(?i:units?)|-|` + unit + `(/` + unit + `)*)?\s*$`)
	})
)

// hasHash reports whether a row begins with a # that is not in quotes.
func (r record) hasHash() bool {
	return r.err == nil && !r.quoted && bytes.HasPrefix(bytes.TrimLeft(r.cells[0], " "), []byte("#"))
}

// isComment reports whether a row begins with a # that cannot be a cell's: one before a space, or in a line that
// is narrower than the table.
func (t *table) isComment(row record) bool {
	return row.hasHash() && (bytes.HasPrefix(bytes.TrimLeft(bytes.TrimLeft(row.cells[0], " "), "#"), []byte(" ")) || len(row.cells) < t.needed)
}

// A doubt is a row that may be no data.
type doubt struct {
	line   int
	quoted bool
	like   string
}

// A doubter watches a table's rows for those that may be no data. It keeps one of each kind.
type doubter struct {
	rows, hashes, headings                   int
	hash, heading, units, totals, decoration *doubt
	// unitRow is the first row, if that holds only units.
	unitRow *record
	// sums adds up each column. sumRow is set if the last row seems to hold those, and labelled counts the
	// rows that have a sumLabel.
	sums     []float64
	sumRow   *doubt
	labelled int
}

func (r record) looksLike(what string) *doubt { return &doubt{r.line, r.quoted, what} }

func (r record) all(match func(cell []byte) bool) bool {
	return !slices.ContainsFunc(r.cells, func(cell []byte) bool { return !match(cell) })
}

func (d *doubter) see(row record) {
	d.rows++
	switch first := row.cells[0]; {
	case row.hasHash():
		d.hashes, d.hash = d.hashes+1, cmp.Or(d.hash, row.looksLike("a row that is commented out"))
	case bytes.HasPrefix(first, []byte("[")) && row.filled() == 1 && sectionHeading().Match(first):
		d.headings, d.heading = d.headings+1, cmp.Or(d.heading, row.looksLike("the heading of another section"))
	case string(first) == "```":
		d.decoration = row.looksLike("the end of a code block in Markdown")
	case d.rows == 1 && len(first) > 2 && row.all(func(cell []byte) bool { return len(bytes.Trim(cell, "- ")) == 0 }):
		d.decoration = row.looksLike("a line under the header")
	case d.rows > 1 && d.totals == nil && isTotals(row):
		d.totals = row.looksLike("a row of totals")
	}
	d.seeUnits(row)
	d.seeSums(row)
}

// seeUnits doubts a first row of units once it meets a number below one of them.
func (d *doubter) seeUnits(row record) {
	if units := d.unitRow; units != nil {
		for i, cell := range units.cells[:min(len(units.cells), len(row.cells))] {
			if !isBlank(cell) && numeric().Match(row.cells[i]) {
				d.units, d.unitRow = units.looksLike("a row of units"), nil
			}
		}
	} else if d.rows == 1 && row.all(unitLabel().Match) {
		units := row
		units.cells = slices.Clone(row.cells)
		d.unitRow = &units
	}
}

func (d *doubter) seeSums(row record) {
	const longestLabel = len(" Sum: ")
	labelled := len(row.cells[0]) <= longestLabel && sumLabel().Match(row.cells[0])
	if d.sumRow = nil; labelled {
		d.labelled++
	}
	for i, cell := range row.cells[1:] {
		if i == len(d.sums) {
			d.sums = append(d.sums, 0)
		}
		if len(cell) == 0 || cell[0] > '9' { // a word, which may be NaN
			continue
		}
		number, _ := strconv.ParseFloat(string(cell), 64)
		if labelled && d.labelled == 1 && d.rows > 2 && math.Abs(number-d.sums[i]) < 1e-9*math.Abs(number) {
			d.sumRow = row.looksLike("a row of totals")
		}
		d.sums[i] += number
	}
}

// doubts returns a row of each kind. A # or [brackets] are no doubt where every row has them, as colours do.
func (d *doubter) doubts() []*doubt {
	all := []*doubt{d.units, cmp.Or(d.totals, d.sumRow), d.decoration}
	if d.hashes < d.rows {
		all = append(all, d.hash)
	}
	if d.headings < d.rows {
		all = append(all, d.heading)
	}
	return slices.DeleteFunc(all, func(d *doubt) bool { return d == nil })
}

// isTotals reports whether a row's first word is a label such as "Total", and all else is amounts.
func isTotals(row record) bool {
	i := slices.IndexFunc(row.cells, func(cell []byte) bool { return !isBlank(cell) })
	if i < 0 || !bytes.ContainsAny(row.cells[i], "tT") || !totalLabel().Match(row.cells[i]) {
		return false
	}
	rest := record{cells: row.cells[i+1:]}
	return rest.all(amount().Match) && slices.ContainsFunc(rest.cells, func(cell []byte) bool { return bytes.ContainsAny(cell, "0123456789") })
}
