// Package present puts jobs, tasks, trackers, sizes and durations into words, so that they
// read the same in the command line, the web UI and the hadoop front. Scripts may read the
// command line's output, so a change here can break them.
//
// A function gives "" for a value that is not set. Unless it says otherwise, its result
// may hold users' text as they typed it, which the caller must escape.
package present

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"mvdan.cc/sh/v3/syntax"
)

// Plural gives a number with its noun, for example "1 task" or "2,000 tasks".
func Plural[N int | int64 | uint32 | uint64](n N, noun string) string {
	return english.Plural(int(n), noun, "")
}

// Lower gives the name of a state or another enum value in lower case.
func Lower(name fmt.Stringer) string { return strings.ToLower(name.String()) }

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Shorten cuts the middle out of a long text, since both ends of a path or a
// message tend to matter.
func Shorten(text string, most int) string {
	var starts []int
	for start := range text {
		starts = append(starts, start)
	}
	if len(starts) <= most {
		return text
	}
	keep := (most - len("...")) / 2
	return text[:starts[keep]] + "..." + text[starts[len(starts)-keep]:]
}

// When returns text if the condition applies, and else "".
func When(applies bool, text string) string {
	if applies {
		return text
	}
	return ""
}

// YesNo gives "yes" or "no".
func YesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

// ShellWord quotes text so that it can be pasted into a shell.
func ShellWord(text string) string {
	if quoted, err := syntax.Quote(text, syntax.LangBash); err == nil {
		return quoted
	}
	return text // a text with a NUL cannot be quoted
}

// Each converts each of the items. It never returns nil, which JSON would print as null.
func Each[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
}

// A Fact is a label and its value. One with an empty value is not shown.
type Fact [2]string

// Label names the fact, in lower case.
func (f Fact) Label() string { return f[0] }

// Value is the text of the fact.
func (f Fact) Value() string { return f[1] }
