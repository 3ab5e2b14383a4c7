package jobspec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/node/internal/command"
)

const (
	// headRecords is how far down a file the header is looked for.
	headRecords = 50
	// maxListTitles bounds the titles of a lone column, which look just like its rows.
	maxListTitles = 3
)

var (
	// separatorLine is how a file tells Excel its separator.
	separatorLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^"?(?i:sep)=([[:punct:] \t])"?[,;\t ]*[\n\r]`) })
	numeric       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*$`) })
)

// A reading is one way to understand a file: a separator, and a record as the header.
type reading struct {
	scanner
	head []record
	at   int // the header's place in head
	// named counts the command's placeholders that the header has.
	named int
}

func (r reading) header() record   { return r.head[r.at] }
func (r reading) titles() []record { return r.head[:r.at] }

// fits counts the rows that are as wide as the header.
func (r reading) fits() (n int) {
	for _, row := range r.head[r.at+1:] {
		if len(row.cells) == len(r.header().cells) {
			n++
		}
	}
	return n
}

// setOff reports whether an empty row follows a record of the head.
func (r reading) setOff(i int) bool {
	breaks := bytes.Count(bytes.Join(r.head[i].cells, nil), []byte("\n"))
	return i+1 < len(r.head) && r.head[i+1].line > r.head[i].line+breaks+1
}

// findHeader chooses the reading of a text in which the most of some names are columns
// or, if none of them is, the one that looks most like a table.
func findHeader(text []byte, names []string) (reading, error) {
	separators, line := []byte(usualSeparators), 1
	if told := separatorLine().FindSubmatch(text); told != nil {
		separators, line, text = told[1], 2, text[len(told[0]):]
	}
	wanted := make(map[string]bool)
	for _, name := range names {
		wanted[command.ColumnKey(name)] = true
	}
	var all []reading
	for _, separator := range separators {
		s := scanner{text: text, separator: separator, line: line}
		head := s.head(headRecords)
		if len(head) == 0 { // what the other separators find is rows of this one alone
			return reading{}, errors.New("there are no rows: give a line that names the columns, and a line for each task")
		}
		for at, r := range head {
			all = append(all, reading{s, head, at, countNamed(r, wanted)})
		}
	}
	best := slices.MaxFunc(all, func(a, b reading) int {
		return cmp.Or(a.named-b.named, b.header().line-a.header().line, len(a.header().cells)-len(b.header().cells), a.fits()-b.fits())
	})
	var err error
	if best.named == 0 {
		best, err = guessHeader(all, names)
	} else {
		best, err = confirmHeader(best, all)
	}
	if len(best.header().cells) == 1 && len(separators) > 1 {
		best.separator = noSeparator
	}
	return best, err
}

func countNamed(r record, wanted map[string]bool) int {
	found := make(map[string]bool)
	for _, cell := range r.cells {
		if len(cell) > command.MaxArgBytes {
			continue // no command can name it
		}
		if key := command.ColumnKey(string(cell)); wanted[key] {
			found[key] = true
		}
	}
	return len(found)
}

// confirmHeader makes sure that the first line to have the command's names is no title,
// and that no row is above it.
func confirmHeader(r reading, all []reading) (reading, error) {
	wider := slices.IndexFunc(all, func(other reading) bool { return other.named == r.named && other.header().filled() > 1 })
	if r.header().filled() == 1 && wider >= 0 && all[wider].header().line > r.header().line {
		if len(r.header().cells) == 1 && !r.setOff(r.at) {
			return r, fmt.Errorf("line %d may be the header of one column, or a title above the header on line %d: remove a title, or name a second column in the command",
				r.header().line, all[wider].header().line)
		}
		r = all[wider]
	}
	columns := r.header().filled()
	for i, title := range r.titles() {
		isTitle := title.filled() < columns || i == 0 && r.setOff(i)
		if columns == 1 {
			isTitle = i < maxListTitles && !slices.ContainsFunc(title.cells, numeric().Match)
		}
		if !isTitle {
			return r, fmt.Errorf("line %d may be a row, but is above the header on line %d: remove it, or move it below", title.line, r.header().line)
		}
	}
	return r, nil
}

// guessHeader goes by the file's shape alone, and so takes only what is plain.
func guessHeader(all []reading, names []string) (reading, error) {
	// For each separator, the first record of several cells. Failing that, the very first.
	var guesses []reading
	for _, r := range all {
		if r.header().filled() > 1 && (len(guesses) == 0 || guesses[len(guesses)-1].separator != r.separator) {
			guesses = append(guesses, r)
		}
	}
	if len(guesses) == 0 {
		guesses = slices.DeleteFunc(all, func(r reading) bool { return r.at > 0 })
	}
	byShape := func(a, b reading) int { return cmp.Or(b.fits()-a.fits(), a.header().line-b.header().line) }
	slices.SortStableFunc(guesses, func(a, b reading) int {
		return cmp.Or(byShape(a, b), len(b.header().cells)-len(a.header().cells))
	})
	r := guesses[0]
	header, first := r.header(), r.head[0]

	const nameOne = "name a column in the command, as {name}"
	switch word := slices.IndexFunc(names, command.IsOneWord); {
	case first.err != nil:
		return r, first.err
	case word >= 0:
		var seen []string
		for _, at := range slices.Compact([]int{0, r.at}) {
			seen = append(seen, fmt.Sprintf("line %d has %s", r.head[at].line, command.ListNames(r.head[at].cells)))
		}
		return r, command.NoColumnError(names[word], strings.Join(seen, "; "))
	case r.at > 0 && !r.setOff(r.at-1):
		return r, fmt.Errorf("line %d may be the header, or a title above the header on line %d: %s", first.line, header.line, nameOne)
	case slices.ContainsFunc(header.cells, numeric().Match):
		return r, fmt.Errorf("line %d has numbers, so it may be a row and not the header: add a line that names the columns, or %s", header.line, nameOne)
	case len(guesses) > 1 && header.filled() > 1 && byShape(r, guesses[1]) == 0:
		return r, fmt.Errorf("line %d may have %q or %q between its cells: %s, or begin the file with a line such as sep=;", header.line, r.separator, guesses[1].separator, nameOne)
	}
	return r, nil
}

// remarks tell of what the command's placeholders do not vouch for.
func (r reading) remarks() (remarks []string) {
	header := r.header()
	if r.at > 0 {
		remarks = append(remarks, fmt.Sprintf("the header is line %d, and what is above it makes no task", header.line))
	} else if r.named == 0 {
		remarks = append(remarks, fmt.Sprintf("line %d is taken for the header, and makes no task: %s", header.line, command.ListNames(header.cells)))
	}
	if spaced(header) && r.at+1 < len(r.head) && spaced(r.head[r.at+1]) {
		remarks = append(remarks, "the space after each separator is part of its cell, and the tasks get it")
	}
	return remarks
}

func spaced(r record) bool {
	return len(r.cells) > 1 && !slices.ContainsFunc(r.cells[1:], func(cell []byte) bool { return !bytes.HasPrefix(cell, []byte(" ")) })
}
