package table

import (
	"bufio"
	"strings"
	"testing"
)

var fields = []Field[string]{
	{Letter: 'j', Name: "JobName", Title: "NAME", Width: 5, Value: func(name string) string { return name }},
	{Letter: 'u', Name: "User", Title: "USER", Width: -5, Value: func(string) string { return "ann" }},
}

func TestFormats(t *testing.T) {
	type (
		parser  = func([]Field[string], string) ([]Column[string], error)
		printer = func(*bufio.Writer, []Column[string], []string, bool)
	)
	delimited := func(w *bufio.Writer, c []Column[string], rows []string, header bool) {
		PrintDelimited(w, c, rows, header, "|", false)
	}
	for _, c := range []struct {
		parse             parser
		print             printer
		format, row, want string
	}{
		{ParseLetters[string], Print[string], "[%3j|%.6u]", "héllo", "[NAM|  USER]\n[hél|   ann]\n"},
		{ParseLetters[string], Print[string], "%j", "a\nb\x1b", "NAME\na\\nb\\x1b\n"},
		{ParseNames[string], Print[string], "user:.5|,jobname:", "a", " USER|NAME\n  ann|a\n"},
		{ParseAccounting[string], PrintAccounting[string], "jobn,USER,JobName%-3", "abcdef", "JobNa User  Job \n----- ----- --- \nabcd+ ann   ab+ \n"},
		{ParseAccounting[string], delimited, "JobName%2,User", "abcdef", "JobName|User\nabcdef|ann\n"},
	} {
		columns, err := c.parse(fields, c.format)
		var got strings.Builder
		w := bufio.NewWriter(&got)
		c.print(w, columns, []string{c.row}, true)
		if w.Flush() != nil || err != nil || got.String() != c.want {
			t.Errorf("%q gives %q, %v; want %q", c.format, got.String(), err, c.want)
		}
	}
	for format, parse := range map[string]parser{"%q": ParseLetters[string], "%j %": ParseLetters[string], ":5": ParseNames[string], "User,Size": ParseAccounting[string]} {
		if _, err := parse(fields, format); err == nil {
			t.Errorf("%q is accepted", format)
		}
	}
}
