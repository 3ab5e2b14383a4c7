package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// A placeholder stands for a value that differs from task to task.
type placeholder string

const (
	itemPlaceholder   placeholder = "{}"
	numberPlaceholder placeholder = "{#}"
)

// maxPlaceholders bounds how far one item can inflate a command.
const maxPlaceholders = 1000

// braces matches a placeholder or an escape, with the $ that would disarm it.
// An escape holds one word at most, so that JSON and awk need no escaping.
var braces = regexp.MustCompile(`\$?(?:\{#?\}|\{\{(?:#|[\pL\pN_-]*)\}\})`)

// A template is one argument: text[0], holes[0], text[1], ... text[len(holes)].
type template struct {
	text  []string
	holes []placeholder
}

func parseTemplate(arg string, sweep bool) template {
	var t template
	var text strings.Builder
	done := 0
	for _, at := range braces.FindAllStringIndex(arg, -1) {
		match := arg[at[0]:at[1]]
		text.WriteString(arg[done:at[0]])
		done = at[1]
		switch {
		case match[0] == '$', placeholder(match) == itemPlaceholder && !sweep:
			text.WriteString(match)
		case match[1] == '{':
			text.WriteString(match[1 : len(match)-1])
		default:
			t.text, t.holes = append(t.text, text.String()), append(t.holes, placeholder(match))
			text.Reset()
		}
	}
	t.text = append(t.text, text.String()+arg[done:])
	return t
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

// A Command makes the arguments of a job's tasks. It is safe for concurrent use.
type Command struct {
	args []template
}

// Compile prepares a spec's command.
//
// In each argument, {} is the task's item and {#} is its number. Doubled braces
// escape: {{}}, {{#}} and {{word}} give {}, {#} and {word}. Nothing is replaced
// right after a $, other braces stay as they are, and so does {} in a job that
// is no sweep.
//
// In a shell script, a placeholder becomes a quoted reference to DROVER_ITEM or
// DROVER_TASK, which the caller must put in the task's environment. The value
// never enters the script's text, so it is run as code only if the script hands
// it to eval or another interpreter. A placeholder is refused where no
// reference would yield exactly its value.
func Compile(spec *model.JobSpec) (*Command, error) {
	command := spec.GetCommand()
	switch {
	case len(command) == 0 || len(command[0]) == 0:
		return nil, errors.New("the job has no command: give one after --")
	case spec.Shell && len(command) > 1:
		return nil, fmt.Errorf("--shell takes the script as one argument, not %d: put quotes around it", len(command))
	}
	args := make([]template, len(command))
	holes := 0
	for i, arg := range command {
		if err := validateArg(arg); err != nil {
			return nil, fmt.Errorf("word %d of the command %w", i+1, err)
		}
		args[i] = parseTemplate(string(arg), spec.IsSweep())
		if holes += len(args[i].holes); holes > maxPlaceholders {
			return nil, fmt.Errorf("the command has more than the limit of %d placeholders: read $DROVER_ITEM in a script instead", maxPlaceholders)
		}
	}
	if !spec.Shell {
		return &Command{args}, nil
	}
	script, err := rewriteScript(args[0], len(spec.Ranges) > 0)
	if err != nil {
		return nil, err
	}
	return &Command{[]template{{text: []string{"/bin/sh"}}, {text: []string{"-c"}}, {text: []string{script}}}}, nil
}

// Args returns the program and arguments of one task, in a new slice. In an
// array job, item is the number in decimal.
func (c *Command) Args(number uint64, item []byte) []string {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		args[i] = arg.fill(func(hole int) string {
			if arg.holes[hole] == numberPlaceholder {
				return strconv.FormatUint(number, 10)
			}
			return string(item)
		})
	}
	return args
}
