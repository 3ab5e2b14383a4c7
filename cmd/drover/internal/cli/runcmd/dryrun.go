package runcmd

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/jobspec"
)

// printCommands prints a line for each task of the job, which sh would run as a tracker does.
func (f *jobFlags) printCommands(ctx context.Context, s *base.Session, args []string) error {
	job, err := f.build(ctx, s, args)
	if err != nil {
		return err
	}
	command, err := jobspec.Compile(job.Spec)
	if err != nil {
		return err
	}
	for _, fact := range present.Conditions(job.Spec) {
		s.Screen.Say("%s: %s", fact[0], fact[1])
	}
	// A --shell script reads its task's values from variables, so each line sets those first.
	text := strings.Join(command.Args(0, nil), " ")
	readsTask, readsItem := strings.Contains(text, "DROVER_TASK"), strings.Contains(text, "DROVER_ITEM")

	return s.Interruptibly(ctx, func() error {
		for number, item := range job.Tasks() {
			var env []string
			if readsTask {
				env = append(env, "DROVER_TASK="+strconv.FormatUint(number, 10))
			}
			if readsItem {
				env = append(env, "DROVER_ITEM="+string(job.Spec.Text(item)))
			}
			env = slices.Concat(env, command.Env(item), command.Variables(number, item))
			words := slices.Concat(shAssignments(env), present.Each(command.Args(number, item), shWord))
			if _, err := fmt.Fprintln(s.Screen, strings.Join(words, " ")); err != nil {
				return err
			} else if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return nil
	})
}

// shAssignments returns the words that set KEY=VALUE pairs for the command that follows them.
func shAssignments(pairs []string) []string {
	needsEnv := func(pair string) bool { name, _, _ := strings.Cut(pair, "="); return !syntax.ValidName(name) }
	if slices.ContainsFunc(pairs, needsEnv) {
		return append([]string{"env", "--"}, present.Each(pairs, shWord)...)
	}
	return present.Each(pairs, shAssignment)
}

func shAssignment(pair string) string {
	name, value, _ := strings.Cut(pair, "=")
	return name + "=" + shWord(value)
}

// shWord quotes text for any POSIX shell, as one line of printable characters. Other
// characters are written with printf, since dash lacks $'...'.
func shWord(text string) string {
	if quoted, err := syntax.Quote(text, syntax.LangPOSIX); err == nil {
		return quoted
	}
	var format strings.Builder
	body := strings.TrimRight(text, "\n")
	for i := range body {
		switch r, width := utf8.DecodeRuneInString(body[i:]); {
		case r == '\n':
			format.WriteString(`\n`)
		case r == '\t':
			format.WriteString(`\t`)
		case r == utf8.RuneError, !unicode.IsPrint(r), strings.ContainsRune(`%\'`, r), i == 0 && r == '-':
			for _, b := range []byte(body[i : i+width]) {
				fmt.Fprintf(&format, `\%03o`, b)
			}
		default:
			format.WriteRune(r)
		}
	}
	// $(...) drops line breaks from its end, so we add them back. ${IFS#??} is a line break,
	// because IFS starts out as a space, a tab and a line break.
	return `"$(printf '` + format.String() + `')` + strings.Repeat("${IFS#??}", len(text)-len(body)) + `"`
}
