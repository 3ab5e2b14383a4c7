// Package syntax reads and writes Slurm's notations: command lines, #SBATCH lines, ids, times, sizes, host lists
// and file name patterns. It does no I/O.
package syntax

import (
	"fmt"
	"slices"
	"strings"
)

// An Arity says whether an option has a value.
type Arity int

const (
	// NoValue is that of a switch.
	NoValue Arity = iota
	// NeedsValue takes the next word, unless the value is attached as in -n4 or --ntasks=4.
	NeedsValue
	// MayHaveValue takes only an attached value.
	MayHaveValue
)

// An Option is one option of a command.
type Option struct {
	Name string
	// Letter is its short form, or 0.
	Letter byte
	Arity  Arity
	// aliases are other long names for it.
	aliases []string
}

// Options declares options in a short form: each is NAME, NAME= if it needs a value or NAME=? if it may have one.
// Aliases follow the name after a |, and a letter comes first, as in "J/job-name=". Blanks separate options.
func Options(declarations string) (options []Option) {
	for text := range strings.FieldsSeq(declarations) {
		var o Option
		if len(text) > 2 && text[1] == '/' {
			o.Letter, text = text[0], text[2:]
		}
		if rest, ok := strings.CutSuffix(text, "=?"); ok {
			o.Arity, text = MayHaveValue, rest
		} else if rest, ok := strings.CutSuffix(text, "="); ok {
			o.Arity, text = NeedsValue, rest
		}
		names := strings.Split(text, "|")
		o.Name, o.aliases = names[0], names[1:]
		options = append(options, o)
	}
	return options
}

// A Setting is one use of an option, under its Name.
type Setting struct{ Name, Value string }

// Settings are in the order in which they were given. A later one overrides an earlier one.
type Settings []Setting

// Lookup returns the last value of an option, and whether it was given.
func (s Settings) Lookup(name string) (string, bool) {
	for _, setting := range slices.Backward(s) {
		if setting.Name == name {
			return setting.Value, true
		}
	}
	return "", false
}

// Has reports whether an option was given.
func (s Settings) Has(name string) bool { _, ok := s.Lookup(name); return ok }

// Get returns the last value of an option, or "".
func (s Settings) Get(name string) string { value, _ := s.Lookup(name); return value }

// List returns the comma-separated items of all uses of an option.
func (s Settings) List(name string) (items []string) {
	for _, setting := range s {
		if setting.Name == name {
			items = append(items, SplitList(setting.Value)...)
		}
	}
	return items
}

// SplitList splits text at the commas that are outside square brackets, and drops empty items.
func SplitList(text string) []string {
	depth := 0
	return strings.FieldsFunc(text, func(r rune) bool {
		switch r {
		case '[':
			depth++
		case ']':
			depth--
		}
		return r == ',' && depth <= 0
	})
}

// A UsageError is a command line that names no known option, or gives one too few or too many values.
type UsageError string

func (e UsageError) Error() string { return string(e) }

func usageErrorf(format string, args ...any) error { return UsageError(fmt.Sprintf(format, args...)) }

// Parse reads a command line whose options may also follow its operands. As with getopt_long, a long name may be
// cut short while it stays unique.
func Parse(options []Option, args []string) (settings Settings, operands []string, _ error) {
	for len(args) > 0 {
		leading, rest, err := ParseLeading(options, args)
		if err != nil {
			return nil, nil, err
		}
		settings = append(settings, leading...)
		if used := len(args) - len(rest); len(rest) == 0 || used > 0 && args[used-1] == "--" {
			return settings, append(operands, rest...), nil
		}
		operands, args = append(operands, rest[0]), rest[1:]
	}
	return settings, operands, nil
}

// ParseLeading is Parse for a command whose options end at the first operand.
func ParseLeading(options []Option, args []string) (settings Settings, operands []string, _ error) {
	// add records an option, and takes its value from args unless one was attached.
	add := func(o Option, typed, value string, attached bool) error {
		switch {
		case attached && o.Arity == NoValue:
			return usageErrorf("option '%s' takes no value", typed)
		case !attached && o.Arity == NeedsValue && len(args) == 0:
			return usageErrorf("option '%s' requires an argument", typed)
		case !attached && o.Arity == NeedsValue:
			value, args = args[0], args[1:]
		}
		settings = append(settings, Setting{o.Name, value})
		return nil
	}
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0]
		if args = args[1:]; word == "--" {
			break
		}
		if long, ok := strings.CutPrefix(word, "--"); ok {
			name, value, attached := strings.Cut(long, "=")
			o, err := findLong(options, name)
			if err == nil {
				err = add(o, "--"+name, value, attached)
			}
			if err != nil {
				return nil, nil, err
			}
			continue
		}
		for letters := word[1:]; letters != ""; {
			i := slices.IndexFunc(options, func(o Option) bool { return o.Letter == letters[0] })
			if i < 0 {
				return nil, nil, usageErrorf("invalid option -- '%.1s'", letters)
			}
			typed, value := "-"+letters[:1], ""
			if letters = letters[1:]; options[i].Arity != NoValue {
				value, letters = letters, ""
			}
			if err := add(options[i], typed, value, value != ""); err != nil {
				return nil, nil, err
			}
		}
	}
	return settings, args, nil
}

func findLong(options []Option, name string) (found Option, _ error) {
	var candidates []string
	for _, o := range options {
		if o.Name == name || slices.Contains(o.aliases, name) {
			return o, nil
		}
		begins := func(whole string) bool { return name != "" && strings.HasPrefix(whole, name) }
		if begins(o.Name) || slices.ContainsFunc(o.aliases, begins) {
			found, candidates = o, append(candidates, "--"+o.Name)
		}
	}
	switch len(candidates) {
	case 0:
		return found, usageErrorf("unrecognized option '--%.100s'", name)
	case 1:
		return found, nil
	default:
		return found, usageErrorf("option '--%s' is ambiguous: it may be %s", name, strings.Join(candidates, " or "))
	}
}
