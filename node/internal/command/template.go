package command

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A placeholder stands for a value that differs from task to task.
type placeholder struct {
	typed string
	// source is a column's position, or else theItem or theNumber.
	source int
}

const (
	theItem   = -1
	theNumber = -2
)

// variable names the environment variable that holds the value.
func (p placeholder) variable() string {
	switch p.source {
	case theItem:
		return "DROVER_ITEM"
	case theNumber:
		return "DROVER_TASK"
	default:
		return "DROVER_CELL_" + strconv.Itoa(p.source+1)
	}
}

var (
	// braces matches what may be a placeholder or an escape. It includes a leading $, since ${x}
	// is the shell's.
	braces = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$?(?:\{\{[^{}]*\}\}|\{[^{}]*\})`) })
	// Most other text in braces is left alone, so that JSON and awk need no escaping.
	oneWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_-]+$`) })
)

// A template is one argument: text[0], holes[0], text[1], ... text[len(holes)].
type template struct {
	text  []string
	holes []placeholder
}

// parseTemplate leaves {} alone unless the job is a sweep.
func parseTemplate(arg string, sweep bool, names columns) (template, error) {
	var t template
	var text strings.Builder
	done := 0
	for _, at := range braces().FindAllStringIndex(arg, -1) {
		match := arg[at[0]:at[1]]
		text.WriteString(arg[done:at[0]])
		done = at[1]
		name := strings.Trim(match, "{}")
		source, known := names.source(name)
		switch escaped := match[1] == '{'; {
		case match[0] == '$', match == "{}" && !sweep:
			text.WriteString(match)
		case escaped && (known || names.couldMean(name)):
			text.WriteString(match[1 : len(match)-1])
		case known:
			t.text, t.holes = append(t.text, text.String()), append(t.holes, placeholder{match, source})
			text.Reset()
		case len(names.typed) > 0 && names.couldMean(name):
			return t, NoColumnError(name, "the columns are "+ListNames(names.typed))
		default:
			text.WriteString(match)
		}
	}
	t.text = append(t.text, text.String()+arg[done:])
	return t, nil
}

// fill returns the argument with value(i) in the place of holes[i].
func (t template) fill(value func(i int) string) string {
	if len(t.holes) == 0 {
		return t.text[0]
	}
	var b strings.Builder
	for i := range t.holes {
		b.WriteString(t.text[i])
		b.WriteString(value(i))
	}
	b.WriteString(t.text[len(t.holes)])
	return b.String()
}

// NamesIn returns what a command has in braces that could be the names of columns.
func NamesIn(command [][]byte) (names []string) {
	for _, arg := range command {
		for _, match := range braces().FindAllString(string(arg), -1) {
			if name := strings.Trim(match, "{}"); match[0] != '$' && match[1] != '{' && name != "#" && ColumnKey(name) != "" {
				names = append(names, name)
			}
		}
	}
	return names
}
