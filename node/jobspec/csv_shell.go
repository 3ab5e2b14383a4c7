package jobspec

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/node/internal/command"
)

// This file turns what database shells print into CSV. Their aligned tables have a rule under the header:
//
//	 id | name      +----+------+      id  name
//	----+------     | id | name |      --  ----
//	  7 | ann       +----+------+      7   ann
//	(1 row)         |  7 | ann  |
//	                +----+------+

// writeCSV is the way out for a table whose format cannot hold what it has.
const writeCSV = "write the table as CSV, as with psql --csv or sqlite3 -csv -header"

var (
	// alignedHead matches the header and the rule under it, after the top of a box if there is one.
	alignedHead = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\n*(?:\+[-+]+ *\n)?(.+)\n(\+?-[-+ ]*?) *\n.`) })
	// rowCountLine matches how psql, mysql, sqlcmd and SQL*Plus end. The last two leave an empty line before it.
	rowCountLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\(?(\d{1,9}) rows?(?:\)| in set \(.*\)|( affected\)| selected\.))$`)
	})
)

// fromShell drops a shell's count of rows from a text, and rewrites an aligned table as CSV. Each line keeps its
// number. Any other text is left as it is. names are the command's placeholders.
func fromShell(text []byte, names []string) ([]byte, error) {
	trimmed := bytes.TrimSpace(text)
	count := rowCountLine().FindSubmatch(trimmed[bytes.LastIndexByte(trimmed, '\n')+1:])
	if count != nil {
		text = text[:bytes.LastIndex(text, count[0])]
		if len(count[2]) > 0 {
			text = bytes.TrimSuffix(text, []byte("\n"))
		}
	}
	rows := bytes.Count(bytes.TrimLeft(text, "\n"), []byte("\n")) - 1
	if head := alignedHead().FindSubmatch(text); head != nil {
		r := rule(head[2])
		// A single column that the command does not name is a title that has been underlined.
		if header := r.cut(string(head[1])); len(header) > 1 || len(header) == 1 && (len(names) == 0 || columnKeys(names)[command.ColumnKey(header[0])]) {
			var err error
			if text, rows, err = r.toCSV(string(text), count != nil); err != nil {
				return nil, err
			}
		}
	}
	if count != nil && string(count[1]) != strconv.Itoa(rows) {
		return nil, fmt.Errorf("the last line says %s, but %d lines follow the header: if you have edited the table, remove that line, and otherwise %s", count[0], rows, writeCSV)
	}
	return text, nil
}

// sqliteWrapWidth is the width at which sqlite3 -column breaks a cell.
const sqliteWrapWidth = 60

// A rule is the line of dashes under a header. Its gaps, which are + or spaces, show where cells end.
type rule string

func (r rule) isBox() bool { return r[0] == '+' }

// toCSV rewrites a table, and counts its rows. Shells break a long cell over several lines, which only a count of
// rows can rule out. So without one, a line that may be the rest of a row is refused.
func (r rule) toCSV(table string, counted bool) (csv []byte, rows int, _ error) {
	rows = -1 // until the header
	wraps := slices.Contains(strings.Fields(string(r)), strings.Repeat("-", sqliteWrapWidth))
	var number, end, sparse, lastRow int
	for line := range strings.Lines(table) {
		number++
		line = strings.TrimRight(line, "\r\n")
		if bare := strings.TrimRight(line, " "); line == "" || bare == string(r) || bare == "" && r.isBox() {
			if rows > 0 && end == 0 {
				end = number
			}
			csv = append(csv, '\n')
			continue
		}
		cells := r.cut(line)
		filled := len(slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" }))
		switch rows, lastRow = rows+1, number; {
		case cells == nil:
			return nil, 0, fmt.Errorf("line %d does not fit the columns of the header: correct or remove it, or %s", number, writeCSV)
		case end > 0:
			return nil, 0, fmt.Errorf("line %d comes after the table's end on line %d, as it does if cells take several lines: %s", number, end, writeCSV)
		case !counted && rows > 1 && (filled > 0 && cells[0] == "" || wraps):
			return nil, 0, restOfRowError(number)
		case rows > 1 && filled == 1 && len(cells) > 1:
			sparse++
		}
		for i, cell := range cells {
			if strings.ContainsAny(cell, usualSeparators+`|"`) {
				cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
		}
		csv = append(append(csv, strings.Join(cells, ",")...), '\n')
	}
	if !counted && sparse > 0 && sparse == rows-1 {
		return nil, 0, restOfRowError(lastRow)
	}
	return csv, rows, nil
}

func restOfRowError(line int) error {
	return fmt.Errorf("line %d may be a row, or the rest of the row above: %s", line, writeCSV)
}

// cut returns a line's cells without their padding, or nil if the line does not fit the rule. Shells differ
// in how much room they give a wide character, so positions count only where the bars do not settle it.
func (r rule) cut(line string) []string {
	cells := strings.Split(line, "|")
	if gaps := strings.Count(string(r), "+"); gaps == 0 || len(cells) != gaps+1 {
		cells = r.cutAtGaps(line)
	}
	for i, cell := range cells {
		cells[i] = strings.Trim(cell, " ")
	}
	if !r.isBox() {
		return cells
	} else if len(cells) < 3 || cells[0] != "" || cells[len(cells)-1] != "" {
		return nil
	}
	return cells[1 : len(cells)-1]
}

func (r rule) cutAtGaps(line string) (cells []string) {
	const firstOddWidth = "\u0300" // every character before it takes one place
	chars := strings.Split(line, "")
	// Where spaces divide the cells, only its full length shows that a line with other characters is not shifted.
	if !strings.Contains(string(r), " ") || slices.Max(chars) < firstOddWidth {
		chars = strings.Split(fmt.Sprintf("%-*s", len(r), strings.TrimRight(line, " ")), "")
	}
	if len(chars) != len(r) {
		return nil
	}
	start := 0
	for i, mark := range r {
		switch {
		case mark == '+' && chars[i] != "|", mark == ' ' && chars[i] != " ":
			return nil
		case mark == '+', mark == ' ' && r[i-1] == '-':
			cells, start = append(cells, strings.Join(chars[start:i], "")), i+1
		}
	}
	return append(cells, strings.Join(chars[start:], ""))
}
