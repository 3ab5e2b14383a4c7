// Package table prints rows as squeue, sinfo and sacct do, in the columns that a user's format names.
package table

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// A Field is something that can be shown of a row.
type Field[Row any] struct {
	// Letter names it in a format such as "%i %t", if it is not 0. Name does so in a list.
	Letter      byte
	Name, Title string
	// Width is its default in sacct, where a negative one aligns left.
	Width int
	Value func(Row) string
}

// A Column is a field with its layout.
type Column[Row any] struct {
	Field[Row]
	// size is 0 for as much as each value needs.
	size  int
	right bool
	// before and after are text around it.
	before, after string
}

const maxSize = 1 << 12

// layout reads [.][SIZE] from the start of text, and returns the rest.
func (c *Column[Row]) layout(text string) string {
	text, c.right = strings.CutPrefix(text, ".")
	rest := strings.TrimLeft(text, "0123456789")
	if digits := text[:len(text)-len(rest)]; digits != "" {
		size, _ := strconv.Atoi(digits) // too large a number gives the largest
		c.size = min(size, maxSize)
	}
	return rest
}

// ParseLetters reads a format such as "%.18i %j".
func ParseLetters[Row any](fields []Field[Row], format string) (columns []Column[Row], _ error) {
	parts := strings.Split(format, "%")
	for before, i := parts[0], 1; i < len(parts); before, i = "", i+1 {
		c := Column[Row]{before: before}
		rest := c.layout(parts[i])
		at := slices.IndexFunc(fields, func(f Field[Row]) bool { return rest != "" && f.Letter == rest[0] })
		if at < 0 || strings.HasPrefix(rest, "all") {
			var known []string
			for _, f := range fields {
				if f.Letter != 0 {
					known = append(known, "%"+string(f.Letter))
				}
			}
			return nil, fmt.Errorf("the format field %%%.3s is not supported: give any of %s", rest, strings.Join(known, " "))
		}
		c.Field, c.after = fields[at], rest[1:]
		columns = append(columns, c)
	}
	if len(columns) == 0 {
		return []Column[Row]{{before: format, Field: Field[Row]{Value: func(Row) string { return "" }}}}, nil
	}
	return columns, nil
}

// find looks a field up by its name in any letter case, or by the start of that.
func find[Row any](fields []Field[Row], name string) (Field[Row], error) {
	at := slices.IndexFunc(fields, func(f Field[Row]) bool { return strings.EqualFold(f.Name, name) })
	if at < 0 {
		at = slices.IndexFunc(fields, func(f Field[Row]) bool { return strings.HasPrefix(strings.ToLower(f.Name), strings.ToLower(name)) })
	}
	if at < 0 || name == "" {
		return Field[Row]{}, fmt.Errorf("Invalid field requested: %.60q is not supported; give any of %s", name, strings.Join(Names(fields), ", "))
	}
	return fields[at], nil
}

// Names returns the names of those fields that have one.
func Names[Row any](fields []Field[Row]) (names []string) {
	for _, f := range fields {
		if f.Name != "" {
			names = append(names, f.Name)
		}
	}
	return names
}

// ParseNames reads the value of --Format, such as "JobID:.10,Name".
func ParseNames[Row any](fields []Field[Row], format string) (columns []Column[Row], err error) {
	for _, item := range strings.FieldsFunc(format, func(c rune) bool { return c == ',' }) {
		name, layout, hasLayout := strings.Cut(item, ":")
		c := Column[Row]{size: 20}
		if hasLayout {
			c.size = 0
			c.after = c.layout(layout)
		}
		if c.Field, err = find(fields, name); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// ParseAccounting reads sacct's format, such as "JobID,JobName%-30".
func ParseAccounting[Row any](fields []Field[Row], format string) (columns []Column[Row], _ error) {
	for _, item := range syntax.SplitList(strings.ReplaceAll(format, " ", ",")) {
		name, digits, _ := strings.Cut(item, "%")
		field, err := find(fields, name)
		if err != nil {
			return nil, err
		}
		width, err := strconv.ParseInt(digits, 10, 16)
		if err != nil || width == 0 {
			width = int64(field.Width)
		}
		field.Title = field.Name
		columns = append(columns, Column[Row]{Field: field, size: min(int(max(width, -width)), maxSize), right: width > 0})
	}
	return columns, nil
}

// Print writes a table whose cells are cut to their columns without a mark. w keeps any error.
func Print[Row any](w *bufio.Writer, columns []Column[Row], rows []Row, withHeader bool) {
	printLines(w, columns, rows, withHeader, func(_ int, c *Column[Row], text string) {
		write(w, c.before)
		c.pad(w, text, "")
		write(w, c.after)
	})
}

// PrintAccounting writes sacct's table, whose header is underlined and whose long cells end in a +.
func PrintAccounting[Row any](w *bufio.Writer, columns []Column[Row], rows []Row, withHeader bool) {
	cell := func(_ int, c *Column[Row], text string) {
		c.pad(w, text, "+")
		write(w, " ")
	}
	if withHeader {
		printLines(w, columns, nil, true, func(_ int, c *Column[Row], title string) {
			c.pad(w, title, "")
			write(w, " ")
		})
		printLines(w, columns, nil, true, func(i int, c *Column[Row], _ string) { cell(i, c, strings.Repeat("-", c.size)) })
	}
	printLines(w, columns, rows, false, cell)
}

// PrintDelimited writes whole cells with a delimiter between them, and if trailing also after the last.
func PrintDelimited[Row any](w *bufio.Writer, columns []Column[Row], rows []Row, withHeader bool, delimiter string, trailing bool) {
	printLines(w, columns, rows, withHeader, func(i int, _ *Column[Row], text string) {
		if write(w, text); trailing || i < len(columns)-1 {
			write(w, delimiter)
		}
	})
}

func printLines[Row any](w *bufio.Writer, columns []Column[Row], rows []Row, withHeader bool, cell func(int, *Column[Row], string)) {
	if withHeader {
		for i := range columns {
			cell(i, &columns[i], columns[i].Title)
		}
		write(w, "\n")
	}
	for _, row := range rows {
		for i := range columns {
			cell(i, &columns[i], screen.Escape(columns[i].Value(row)))
		}
		write(w, "\n")
	}
}

// pad writes text in the column's size. If it is cut, it ends in mark.
func (c *Column[Row]) pad(w *bufio.Writer, text, mark string) {
	switch spare := c.size - utf8.RuneCountInString(text); {
	case c.size == 0:
		write(w, text)
	case spare < 0:
		write(w, string([]rune(text)[:c.size-len(mark)])+mark)
	case c.right:
		write(w, strings.Repeat(" ", spare))
		write(w, text)
	default:
		write(w, text)
		write(w, strings.Repeat(" ", spare))
	}
}

func write(w *bufio.Writer, text string) { _, _ = w.WriteString(text) } // Flush returns the error
