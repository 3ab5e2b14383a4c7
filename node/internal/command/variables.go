package command

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// Variables returns the spec's EnvTemplates as KEY=VALUE pairs, filled in for one task as by [Command.Args].
func (c *Command) Variables(number uint64, item []byte) []string {
	if len(c.variables) == 0 {
		return nil
	}
	return c.fill(c.variables, number, item)
}

// compileVariables parses a spec's EnvTemplates, which may have so many placeholders in all.
func compileVariables(spec *model.JobSpec, names columns, allowed int) (variables []template, _ error) {
	for _, pair := range spec.EnvTemplates {
		t, err := parseVariable(pair, spec.IsSweep(), names)
		if err != nil {
			return nil, err
		}
		// A task gets these last, so they would override the variables that Drover sets.
		switch name, _, _ := strings.Cut(string(pair), "="); {
		case name == "CUDA_VISIBLE_DEVICES":
			return nil, fmt.Errorf("--env %s cannot have placeholders, since trackers hand out the GPUs: give --gpus", name)
		case strings.HasPrefix(name, "DROVER_"):
			return nil, fmt.Errorf("--env %.60q cannot have placeholders, since the names that begin with DROVER_ are Drover's: choose another", name)
		case slices.ContainsFunc(spec.Secrets, func(secret []byte) bool { return bytes.HasPrefix(secret, []byte(name+"=")) }):
			return nil, fmt.Errorf("%.60q is both a --secret and an --env with placeholders: give only one", name)
		}
		if allowed -= len(t.holes); allowed < 0 {
			return nil, fmt.Errorf("the command and its variables have more than the limit of %d placeholders: read $DROVER_ITEM in a script instead", maxPlaceholders)
		}
		variables = append(variables, t)
	}
	return variables, nil
}

// parseVariable parses KEY=VALUE. Only the value has placeholders.
func parseVariable(pair []byte, sweep bool, names columns) (template, error) {
	name, value, _ := strings.Cut(string(pair), "=")
	t, err := parseTemplate(value, sweep, names)
	if err != nil {
		return t, fmt.Errorf("--env %.60q: %w", name, err)
	}
	t.text[0] = name + "=" + t.text[0]
	return t, nil
}

// SplitVariables sorts a spec's EnvTemplates into those that have placeholders, and plain KEY=VALUE pairs. In a
// sweep, a plain pair has its doubled braces undone. In any other job it stays as it is.
func SplitVariables(spec *model.JobSpec) (templates, plain [][]byte, _ error) {
	names, err := newColumns(spec.Columns)
	if err != nil {
		return nil, nil, err
	}
	for _, pair := range spec.EnvTemplates {
		switch t, err := parseVariable(pair, spec.IsSweep(), names); {
		case err != nil:
			return nil, nil, err
		case len(t.holes) > 0:
			templates = append(templates, pair)
		case spec.IsSweep():
			plain = append(plain, []byte(t.text[0]))
		default:
			plain = append(plain, pair)
		}
	}
	return templates, plain, nil
}
