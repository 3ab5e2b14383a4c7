package jobcmd

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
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

// A layout says which columns a job's rows have.
type layout struct {
	// columns are the job's own.
	columns []string
	// skips is set if the job can skip tasks.
	skips bool
}

// withLast adds the headings for the CPU time and for the reason for a skip. Here it is Drover's that are renamed if
// the job has a column of the same name, since scripts that are older than these columns read the job's by its name.
func (l layout) withLast(headings []string, cpu, skipped string) []string {
	last := []string{cpu}
	if l.skips {
		last = append(last, skipped)
	}
	for _, name := range last {
		for slices.ContainsFunc(headings, func(h string) bool { return strings.EqualFold(strings.TrimSpace(h), name) }) {
			name = "drover_" + name
		}
		headings = append(headings, name)
	}
	return headings
}

// headings puts the job's columns, or else its item, between the task and the rest.
func headings(columns []string, task, item string, rest ...string) []string {
	if len(columns) == 0 {
		return slices.Concat([]string{task, item}, rest)
	}
	return slices.Concat([]string{task}, distinct(columns, append(rest, task)...), rest)
}

// cells gives the cells of a row, in the order of the headings. It takes the row's figures, already formatted.
func (l layout) cells(r *resultRow, took, memory, cpu string) []string {
	input := texts(r.task.Cells)
	if len(input) == 0 {
		input = []string{present.TaskItem(r.task)}
	}
	cells := slices.Concat([]string{r.task.Name}, input, []string{r.task.State.String(), present.ExitCode(r.result), took, memory, present.When(r.cut, "...") + string(r.line), cpu})
	if l.skips {
		cells = append(cells, strings.TrimPrefix(present.Skipped(r.task), "skipped: "))
	}
	return cells
}

type csvWriter struct {
	layout
	to       *csv.Writer
	headings []string // nil once they are printed
	escapes  bool
}

func newCSVWriter(s *screen.Screen, l layout) *csvWriter {
	first := headings(l.columns, "task", "item", "state", "exit", "seconds", "peak_memory_bytes", "last_line")
	return &csvWriter{l, csv.NewWriter(s), l.withLast(first, "cpu_seconds", "skipped"), s.StdoutIsTerminal()}
}

func (s *csvWriter) add(r *resultRow) error {
	if s.headings != nil {
		if err := s.write(s.headings); err != nil {
			return err
		}
		s.headings = nil
	}
	peak := r.result.GetPeakMemoryBytes()
	seconds := func(us int64) string {
		return present.When(r.result != nil, strconv.FormatFloat(float64(us)/1e6, 'f', 3, 64))
	}
	return s.write(s.cells(r, seconds(r.result.GetDurationUs()), present.When(peak > 0, strconv.FormatUint(peak, 10)), seconds(r.result.GetCpuUs())))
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
	layout
	*screen.Table
	headings []string // nil once they are printed
}

func newTableWriter(s *screen.Screen, l layout) *tableWriter {
	first := headings(l.columns, "TASK", "ITEM", "STATE", "EXIT", "TIME", "MEMORY", "LAST-LINE")
	return &tableWriter{l, screen.NewTable(s), l.withLast(first, "CPU", "SKIPPED")}
}

func (s *tableWriter) add(r *resultRow) error {
	short := func(cell string) any { return present.Shorten(cell, 80) }
	if s.headings != nil {
		s.Row(present.Each(s.headings, short)...)
		s.headings = nil
	}
	duration := func(us int64) string {
		return present.When(r.result != nil, present.Duration(time.Duration(us)*time.Microsecond))
	}
	s.Row(present.Each(s.cells(r, duration(r.result.GetDurationUs()), present.Memory(r.result.GetPeakMemoryBytes()), duration(r.result.GetCpuUs())), short)...)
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

func (j *jobResults) newRowWriter(c *base.Connection, spec *model.JobSpec) rowWriter {
	l := layout{texts(spec.GetColumns()), slices.ContainsFunc(spec.GetAfter(), (*model.Dependency).GetEach)}
	switch {
	case j.JSON, j.format.Value == "json":
		return newJSONWriter(c.Screen, l.columns)
	case j.format.Value == "table", j.format.Value == "" && c.Screen.StdoutIsTerminal():
		return newTableWriter(c.Screen, l)
	default:
		return newCSVWriter(c.Screen, l)
	}
}
