package base

import (
	"cmp"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

// PrintJSONArray prints items as they arrive. After an error it leaves the array unclosed, so
// that a partial list cannot be mistaken for a whole one.
func PrintJSONArray[T, JSON any](s *screen.Screen, items iter.Seq2[T, error], toJSON func(T) JSON) error {
	array := screen.JSONArray{To: s}
	for item, err := range items {
		if err != nil {
			return err
		}
		if err := array.Add(toJSON(item)); err != nil {
			return err
		}
	}
	return array.End()
}

// PrintTable prints a row for each item, or says ifNone.
func PrintTable[T any](s *screen.Screen, items iter.Seq2[T, error], ifNone string, headings []any, row func(T) []any) error {
	var table *screen.Table
	for item, err := range items {
		if err := cmp.Or(err, s.Err()); err != nil {
			return err
		}
		if table == nil {
			table = screen.NewTable(s, headings...)
		}
		table.Row(row(item)...)
	}
	if table == nil {
		s.Say("%s", ifNone)
	} else {
		table.End()
	}
	return nil
}

// PrintFacts prints the labelled values that are not empty.
func PrintFacts(s *screen.Screen, facts []present.Fact) {
	table := screen.NewTable(s)
	for _, fact := range facts {
		if fact.Value() != "" {
			table.Row(fact.Label()+":", fact.Value())
		}
	}
	table.End()
}

// A JSONFlag is the --json of a command that reads.
type JSONFlag struct{ JSON bool }

// WithJSON adds --json to cmd.
func (j *JSONFlag) WithJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&j.JSON, "json", false, "print JSON")
	return cmd
}

// A Report builds a text of lines, each with labelled facts below it. It escapes what it is
// given, so that may hold users' text.
type Report struct{ strings.Builder }

// Line adds a line.
func (r *Report) Line(format string, args ...any) {
	fmt.Fprintln(r, screen.Escape(fmt.Sprintf(format, args...)))
}

// Fact adds the values that are not empty, a line each.
func (r *Report) Fact(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			r.Line("  %-14s%s", label, present.Shorten(screen.Escape(value), 300))
			label = ""
		}
	}
}

// JSONTime returns a time as --json prints it: in UTC, or null if it is not set.
func JSONTime(unixMs int64) *time.Time {
	if unixMs == 0 {
		return nil
	}
	return new(time.UnixMilli(unixMs).UTC())
}

// UnlessUTF8 returns data if a JSON string cannot hold it exactly, and else nil. It fills the
// fields whose names end in _base64.
func UnlessUTF8(data []byte) []byte {
	if utf8.Valid(data) {
		return nil
	}
	return data
}
