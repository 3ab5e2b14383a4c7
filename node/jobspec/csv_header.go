package jobspec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/node/internal/command"
)

const (
	// headRecords is how far down a file the header is looked for.
	headRecords = 50
	// maxListTitles is how many lines above the header may be titles in a file of one column,
	// where a title looks just like a row.
	maxListTitles = 3
)

var (
	// separatorLine is how a file tells Excel its separator.
	separatorLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^"?(?i:sep)=([[:punct:] \t])"?[,;\t ]*[\n\r]`) })
	// rHeader matches how R's write.table begins: quoted names with spaces between, or one name and a named row.
	rHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^"[^"\n]*"(( "[^"\n]*")+\n|\n"[^"\n]*" )`) })
	// barHeader matches names with bars between, but not the padded ones or the frame of a drawn table.
	barHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^|,;\t\n]+(\|[^|,;\t\n ][^|,;\t\n]*)+(\n|$)`) })
	numeric   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*$`) })
)

// A layout is one candidate for how to read a file: a separator, and which record is the
// header. Records above the header are titles, and make no task.
type layout struct {
	scanner
	head []record
	at   int // the header's place in head
	// named counts the command's placeholders that the header has.
	named int
	// section is the name of the [Section] that holds the table, if the file has those.
	section string
}

func (l layout) header() record   { return l.head[l.at] }
func (l layout) titles() []record { return l.head[:l.at] }

// rows yields the records below the header. Quotes that are out of place are text in the unused columns.
func (l layout) rows(unused []bool) iter.Seq[record] {
	s, header := l.scanner, l.header()
	s.text, s.line, s.lenient = s.text[len(s.text)-header.bytesAfter:], header.lastLine, unused
	return s.records()
}

// hasRowNames reports whether the first row begins with a name that the header has no cell for, as from R's write.table.
func (l layout) hasRowNames(first record) bool {
	width := len(l.header().cells)
	return l.header().quoted && first.quoted && len(first.cells) == width+1 && (l.separator == ' ' || l.separator == '\t' && !isBlank(first.cells[width]))
}

// fits counts the rows that are as wide as the header.
func (l layout) fits() (n int) {
	for _, row := range l.head[l.at+1:] {
		if len(row.cells) == len(l.header().cells) {
			n++
		}
	}
	return n
}

// emptyRowAfter reports whether an empty row follows head[i].
func (l layout) emptyRowAfter(i int) bool {
	return i+1 < len(l.head) && l.head[i+1].line > l.head[i].lastLine+1
}

// findHeader works out a file's separator and header. names are the command's placeholders, and
// the best layout is the one whose header has the most of them. If no header has any, it is the
// one that looks most like a table. The text begins on a given line of the file.
func findHeader(text []byte, line int, names []string) (layout, error) {
	separators := []byte(usualSeparators)
	start, told := bytes.TrimLeft(text, "\n"), separatorLine().FindSubmatch(text)
	switch {
	case told != nil:
		separators, line, text = told[1], line+1, text[len(told[0]):]
	case rHeader().Match(start):
		separators, text = []byte(" "), bytes.ReplaceAll(text, []byte(`\"`), doubledQuote)
	case barHeader().Match(start):
		separators = append(separators, '|')
	}
	wanted := columnKeys(names)
	var all []layout
	for _, separator := range separators {
		s := scanner{text: text, separator: separator, line: line, unquoted: separator == '|' && told == nil && !bytes.HasPrefix(start, quote)}
		head := s.head(headRecords)
		if len(head) == 0 { // the file holds nothing but this separator
			return layout{}, errors.New("there are no rows: give a line that names the columns, and a line for each task")
		}
		for at, r := range head {
			all = append(all, layout{scanner: s, head: head, at: at, named: countNamed(r, wanted)})
		}
	}
	best := slices.MaxFunc(all, func(a, b layout) int {
		return cmp.Or(a.named-b.named, b.header().line-a.header().line, len(a.header().cells)-len(b.header().cells), a.fits()-b.fits())
	})
	var err error
	if best.named == 0 {
		best, err = guessHeader(all, names)
	} else {
		best, err = confirmHeader(best, all)
	}
	if len(best.header().cells) == 1 && len(separators) > 1 {
		best.separator, best.unquoted = noSeparator, false
	}
	return best, err
}

func columnKeys(names []string) map[string]bool {
	keys := make(map[string]bool)
	for _, name := range names {
		keys[command.ColumnKey(name)] = true
	}
	return keys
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

// confirmHeader checks a header that was chosen for having the command's names. A title may
// hold such a name too, so a wider line further down is preferred. It refuses a file in which a
// line above the header could be a row.
func confirmHeader(l layout, all []layout) (layout, error) {
	wider := slices.IndexFunc(all, func(other layout) bool { return other.named == l.named && other.header().filled() > 1 })
	if l.header().filled() == 1 && wider >= 0 && all[wider].header().line > l.header().line {
		if len(l.header().cells) == 1 && !l.emptyRowAfter(l.at) {
			return l, fmt.Errorf("line %d may be the header of one column, or a title above the header on line %d: remove a title, or name a second column in the command",
				l.header().line, all[wider].header().line)
		}
		l = all[wider]
	}
	columns := l.header().filled()
	for i, title := range l.titles() {
		isTitle := title.filled() < columns || i == 0 && l.emptyRowAfter(i)
		if columns == 1 {
			isTitle = i < maxListTitles && !slices.ContainsFunc(title.cells, numeric().Match)
		}
		if !isTitle && !title.hasHash() {
			return l, fmt.Errorf("line %d may be a row, but is above the header on line %d: remove it, or move it below", title.line, l.header().line)
		}
	}
	return l, nil
}

// guessHeader chooses a header by the file's shape alone, for a command that names no column.
// It refuses a file whose shape leaves any doubt.
func guessHeader(all []layout, names []string) (layout, error) {
	// For each separator, the first record of several cells. Failing that, the very first.
	var guesses []layout
	for _, l := range all {
		if l.header().filled() > 1 && (len(guesses) == 0 || guesses[len(guesses)-1].separator != l.separator) {
			guesses = append(guesses, l)
		}
	}
	if len(guesses) == 0 {
		guesses = slices.DeleteFunc(all, func(l layout) bool { return l.at > 0 })
	}
	byShape := func(a, b layout) int { return cmp.Or(b.fits()-a.fits(), a.header().line-b.header().line) }
	slices.SortStableFunc(guesses, func(a, b layout) int {
		return cmp.Or(byShape(a, b), len(b.header().cells)-len(a.header().cells))
	})
	l := guesses[0]
	header, first := l.header(), l.head[0]

	const nameOne = "name a column in the command, as {name}"
	switch word := slices.IndexFunc(names, command.IsOneWord); {
	case first.err != nil:
		return l, first.err
	case word >= 0:
		var seen []string
		for _, at := range slices.Compact([]int{0, l.at}) {
			seen = append(seen, fmt.Sprintf("line %d has %s", l.head[at].line, command.ListNames(l.head[at].cells)))
		}
		if slices.ContainsFunc(first.cells, numeric().Match) {
			seen = append(seen, "if that is a row, add a header, as with sqlite3 -header")
		}
		return l, command.NoColumnError(names[word], strings.Join(seen, "; "))
	case l.at > 0 && !l.emptyRowAfter(l.at-1):
		return l, fmt.Errorf("line %d may be the header, or a title above the header on line %d: %s", first.line, header.line, nameOne)
	case slices.ContainsFunc(header.cells, numeric().Match):
		return l, fmt.Errorf("line %d has numbers, so it may be a row and not the header: add a line that names the columns, or %s", header.line, nameOne)
	case len(guesses) > 1 && header.filled() > 1 && byShape(l, guesses[1]) == 0:
		return l, fmt.Errorf("line %d may have %q or %q between its cells: %s, or begin the file with a line such as sep=;", header.line, l.separator, guesses[1].separator, nameOne)
	}
	return l, nil
}

// remarks tells the user what was assumed about the header, and of spaces that may be
// unintended.
func (l layout) remarks() (remarks []string) {
	header := l.header()
	switch {
	case l.section != "":
		remarks = append(remarks, fmt.Sprintf("the table is the section [%.60s], with its header on line %d, and the others make no task", l.section, header.line))
	case l.at > 0:
		remarks = append(remarks, fmt.Sprintf("the header is line %d, and what is above it makes no task", header.line))
	case l.named == 0:
		remarks = append(remarks, fmt.Sprintf("line %d is taken for the header, and makes no task: %s", header.line, command.ListNames(header.cells)))
	}
	if spaced(header) && l.at+1 < len(l.head) && spaced(l.head[l.at+1]) {
		remarks = append(remarks, "the space after each separator is part of its cell, and the tasks get it")
	}
	return remarks
}

func spaced(r record) bool {
	return len(r.cells) > 1 && !slices.ContainsFunc(r.cells[1:], func(cell []byte) bool { return !bytes.HasPrefix(cell, []byte(" ")) })
}
