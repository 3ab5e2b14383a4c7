// Package command fills in the placeholders of a job's command, such as {} and {name}, to give
// each task its arguments. Clients and jobtrackers use it to check a job, and trackers to run one.
package command

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
)

// maxPlaceholders bounds how far one item can inflate a command.
const maxPlaceholders = 1000

// MaxArgBytes is the longest argument or environment variable that Linux takes, less the closing NUL.
const MaxArgBytes = 128<<10 - 1

// A Command makes the arguments of a job's tasks. It is safe for concurrent use.
type Command struct {
	spec *model.JobSpec
	args []template
	// exported are the columns that a script reads from its environment.
	exported []placeholder
	// variables are the spec's EnvTemplates.
	variables []template
}

// Compile prepares a spec's command.
//
// In each argument, {} is the task's item and {#} is its number. In a job with
// columns, {name} is that cell, whatever the letter case and the outer spaces,
// and any other {word} is refused. Doubled braces escape: {{}}, {{#}} and
// {{word}} give {}, {#} and {word}. Nothing is replaced right after a $, other
// braces stay as they are, and so does {} in a job that is no sweep.
//
// In a shell script, a placeholder becomes a quoted reference to DROVER_ITEM,
// DROVER_TASK or a variable of [Command.Env], which the caller must put in the
// task's environment. The value never enters the script's text, so it is run as
// code only if the script hands it to eval or another interpreter. A placeholder
// is refused where no reference would yield exactly its value.
func Compile(spec *model.JobSpec) (*Command, error) {
	command := spec.GetCommand()
	switch {
	case len(command) == 0 || len(command[0]) == 0:
		return nil, errors.New("the job has no command: give one after --")
	case spec.Shell && len(command) > 1:
		return nil, fmt.Errorf("--shell takes the script as one argument, not %d: put quotes around it", len(command))
	}
	names, err := newColumns(spec.Columns)
	if err != nil {
		return nil, err
	}
	args := make([]template, len(command))
	holes := 0
	for i, arg := range command {
		if err := CheckArg(arg); err != nil {
			return nil, fmt.Errorf("word %d of the command %w", i+1, err)
		}
		if args[i], err = parseTemplate(string(arg), spec.IsSweep(), names); err != nil {
			return nil, err
		}
		if holes += len(args[i].holes); holes > maxPlaceholders {
			return nil, fmt.Errorf("the command has more than the limit of %d placeholders: read $DROVER_ITEM in a script instead", maxPlaceholders)
		}
	}
	variables, err := compileVariables(spec, names, maxPlaceholders-holes)
	if err != nil {
		return nil, err
	} else if !spec.Shell {
		return &Command{spec: spec, args: args, variables: variables}, nil
	}
	script, err := rewriteScript(args[0], len(spec.Ranges) > 0)
	if err != nil {
		return nil, err
	}
	c := &Command{spec: spec, variables: variables, args: []template{{text: []string{"/bin/sh"}}, {text: []string{"-c"}}, {text: []string{script}}}}
	for _, hole := range args[0].holes {
		if hole.source >= 0 && !slices.ContainsFunc(c.exported, func(p placeholder) bool { return p.source == hole.source }) {
			c.exported = append(c.exported, hole)
		}
	}
	return c, nil
}

// Args returns the program and arguments of one task, in a new slice. The item is
// as its chunk holds it or, in an array job, the number in decimal.
func (c *Command) Args(number uint64, item []byte) []string { return c.fill(c.args, number, item) }

func (c *Command) fill(templates []template, number uint64, item []byte) []string {
	cells := c.spec.Cells(item)
	args := make([]string, len(templates))
	for i, arg := range templates {
		args[i] = arg.fill(func(hole int) string {
			switch source := arg.holes[hole].source; source {
			case theNumber:
				return strconv.FormatUint(number, 10)
			case theItem:
				return string(c.spec.Text(item))
			default:
				return string(cells[source])
			}
		})
	}
	return args
}

// Env returns the KEY=VALUE variables through which a shell script reads the cells of
// an item. DROVER_ITEM, which must hold the spec's Text of it, is not among them.
func (c *Command) Env(item []byte) []string {
	if len(c.exported) == 0 {
		return nil
	}
	cells := c.spec.Cells(item)
	env := make([]string, len(c.exported))
	for i, column := range c.exported {
		env[i] = column.variable() + "=" + string(cells[column.source])
	}
	return env
}

// CheckArg checks a string that is handed to a process. The caller puts a subject, such as
// "word 2 of the command", before its error.
func CheckArg(arg []byte) error {
	switch {
	case bytes.IndexByte(arg, 0) >= 0:
		return errors.New("has a NUL byte, which no process can be given: remove it")
	case len(arg) > MaxArgBytes:
		return fmt.Errorf("reaches the limit of %s: ship large text with --file", humanize.IBytes(MaxArgBytes+1))
	}
	return nil
}
