package jobcmd

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

// A rowWriter prints a job's results in one format. It prints nothing, not even headings,
// before its first row.
type rowWriter interface {
	add(*resultRow) error
	end() error
}

// distinct returns the names of a job's columns, renaming any that repeats another or is among
// taken. Like a spreadsheet, it ignores letter case.
func distinct(columns []string, taken ...string) []string {
	const prefix = "input_"
	key := func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }
	used, wanted := map[string]bool{}, map[string]bool{}
	for _, name := range taken {
		used[key(name)] = true
	}
	for _, name := range columns {
		wanted[key(name)] = true
	}
	return present.Each(columns, func(name string) string {
		unique := name
		for n := 1; used[key(unique)] || unique != name && wanted[key(unique)]; n++ {
			unique = prefix + name + present.When(n > 1, fmt.Sprint("_", n))
		}
		used[key(unique)] = true
		return unique
	})
}

// headings puts the job's columns, or else its item, between the task and the rest.
func headings(columns []string, task, item string, rest ...string) []string {
	if len(columns) == 0 {
		return slices.Concat([]string{task, item}, rest)
	}
	return slices.Concat([]string{task}, distinct(columns, append(rest, task)...), rest)
}

// cells gives the cells of the row, in the order of headings. figures are its time and its
// memory, already formatted.
func (r *resultRow) cells(figures ...string) []string {
	input := texts(r.task.Cells)
	if len(input) == 0 {
		input = []string{present.TaskItem(r.task)}
	}
	return slices.Concat([]string{r.task.Name}, input, []string{r.task.State.String(), present.ExitCode(r.result)}, figures, []string{present.When(r.cut, "...") + string(r.line)})
}

type csvWriter struct {
	to       *csv.Writer
	headings []string // nil once they are printed
	escapes  bool
}

func newCSVWriter(s *screen.Screen, columns []string) *csvWriter {
	return &csvWriter{csv.NewWriter(s), headings(columns, "task", "item", "state", "exit", "seconds", "peak_memory_bytes", "last_line"), s.StdoutIsTerminal()}
}

func (s *csvWriter) add(r *resultRow) error {
	if s.headings != nil {
		if err := s.write(s.headings); err != nil {
			return err
		}
		s.headings = nil
	}
	peak := r.result.GetPeakMemoryBytes()
	return s.write(r.cells(present.When(r.result != nil, strconv.FormatFloat(present.RunTime(r.result).Seconds(), 'f', 3, 64)), present.When(peak > 0, strconv.FormatUint(peak, 10))))
}

func (s *csvWriter) write(cells []string) error {
	if cells = present.Each(cells, escapeFormula); s.escapes {
		cells = present.Each(cells, screen.Escape)
	}
	return s.to.Write(cells)
}

func (s *csvWriter) end() error {
	s.to.Flush()
	return s.to.Error()
}

var (
	// Some spreadsheets trim a cell before they look at it.
	formulaStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\t\r]|\s*[=+@-])`) })
	plainNumber  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^ *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`) })
)

// escapeFormula keeps a spreadsheet from taking a cell for a formula.
func escapeFormula(cell string) string {
	if formulaStart().MatchString(cell) && !plainNumber().MatchString(cell) {
		return "'" + cell
	}
	return cell
}

type tableWriter struct {
	*screen.Table
	headings []string // nil once they are printed
}

func newTableWriter(s *screen.Screen, columns []string) *tableWriter {
	return &tableWriter{screen.NewTable(s), headings(columns, "TASK", "ITEM", "STATE", "EXIT", "TIME", "MEMORY", "LAST-LINE")}
}

func (s *tableWriter) add(r *resultRow) error {
	short := func(cell string) any { return present.Shorten(cell, 80) }
	if s.headings != nil {
		s.Row(present.Each(s.headings, short)...)
		s.headings = nil
	}
	s.Row(present.Each(r.cells(present.When(r.result != nil, present.Duration(present.RunTime(r.result))), present.Memory(r.result.GetPeakMemoryBytes())), short)...)
	return nil
}

func (s *tableWriter) end() error {
	s.End()
	return nil
}

type jsonWriter struct {
	screen.JSONArray
	columns []string
}

func newJSONWriter(s *screen.Screen, columns []string) *jsonWriter {
	return &jsonWriter{screen.JSONArray{To: s}, distinct(columns)}
}

func (s *jsonWriter) add(r *resultRow) error { return s.Add(newRowJSON(r, s.columns)) }
func (s *jsonWriter) end() error             { return s.End() }

func (j *jobResults) newRowWriter(c *base.Connection, columns []string) rowWriter {
	switch {
	case j.JSON, j.format.Value == "json":
		return newJSONWriter(c.Screen, columns)
	case j.format.Value == "table", j.format.Value == "" && c.Screen.StdoutIsTerminal():
		return newTableWriter(c.Screen, columns)
	default:
		return newCSVWriter(c.Screen, columns)
	}
}
