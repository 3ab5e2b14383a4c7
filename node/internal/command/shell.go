package command

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"mvdan.cc/sh/v3/syntax"
)

// quoting is how the shell reads the text at some place in a script.
type quoting int

const (
	elsewhere quoting = iota // not in a word: the name of a function, say
	bare
	singleQuoted
	doubleQuoted
	hereDocument
	arithmetic
	comment
)

// A place is where a placeholder stands in a script.
type place struct {
	quoting quoting
	// escaped is set after a backslash that would act on a reference.
	escaped bool
	// refusal is set if no variable reference would work here. It says why, and what to write
	// instead.
	refusal string
}

// maxScriptBytes bounds a script that has placeholders. The parser recurses, and
// deep nesting costs a jobtracker up to 2 KiB of stack for each byte.
const maxScriptBytes = 16 << 10

const useVariables = `write "$DROVER_ITEM" and "$DROVER_TASK" for {} and {#}, and pass cells to a script in a file`

// rewriteScript turns each placeholder of a script into a variable reference,
// quoted to suit its place.
func rewriteScript(script template, itemIsNumber bool) (string, error) {
	if len(script.holes) == 0 {
		return script.text[0], nil // Its syntax is then for the shell alone to judge.
	}
	if len(script.fill(func(i int) string { return script.holes[i].typed })) > maxScriptBytes {
		return "", fmt.Errorf("the script is past the limit of %s for one with placeholders: %s", humanize.IBytes(maxScriptBytes), useVariables)
	}
	places, err := locate(script)
	if err != nil {
		return "", err
	}
	references := make([]string, len(places))
	line := 1
	for i, hole := range script.holes {
		line += strings.Count(script.text[i], "\n")
		if references[i], err = reference(hole, places[i], itemIsNumber); err != nil {
			return "", fmt.Errorf("%s on line %d of the script is %w", hole.typed, line, err)
		}
	}
	return script.fill(func(i int) string { return references[i] }), nil
}

func reference(hole placeholder, at place, itemIsNumber bool) (string, error) {
	variable, isNumber := "${"+hole.variable()+"}", itemIsNumber || hole.source == theNumber
	switch {
	case at.refusal != "":
		return "", errors.New(at.refusal)
	case at.quoting == elsewhere:
		return "", errors.New("where the shell expands no variable: use it in a command's words")
	case at.quoting == comment:
		return strings.ReplaceAll(hole.typed, "\n", " "), nil
	case at.quoting == singleQuoted:
		return `'"` + variable + `"'`, nil
	case at.quoting == arithmetic && !isNumber:
		// Where sh is bash, arithmetic runs the command in a value like a[$(cmd)].
		return "", errors.New("in arithmetic, where a line or a cell could run as code: use expr, or --array")
	case at.escaped && at.quoting != doubleQuoted && at.quoting != hereDocument:
		return "", fmt.Errorf("after a backslash: remove it, or write {%s} for the braces themselves", hole.typed)
	case at.escaped:
		return `\` + variable, nil // The backslash was literal before a brace, and stays so.
	case at.quoting == bare:
		return `"` + variable + `"`, nil
	}
	return variable, nil
}

// To learn where placeholders stand, the script is parsed with a numbered mark
// in the place of each. Marks begin and end in private-use characters, which
// the shell takes for neither syntax nor part of a name.
const markStart, markEnd = "\uE000", "\uE001"

var marks = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\\*)` + markStart + `(\d+)` + markEnd) })

// A locator finds the marks in a script's syntax tree.
type locator struct {
	source string
	places []place
}

func locate(script template) ([]place, error) {
	// The parser takes only UTF-8, and the user's text must not pass for a mark.
	marked := template{holes: script.holes}
	for _, text := range script.text {
		marked.text = append(marked.text, strings.ReplaceAll(strings.ToValidUTF8(text, markEnd), markStart, markEnd))
	}
	l := locator{
		source: marked.fill(func(i int) string { return markStart + strconv.Itoa(i) + markEnd }),
		places: make([]place, len(script.holes)),
	}
	parser := syntax.NewParser(syntax.Variant(syntax.LangPOSIX), syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(l.source), "")
	if err != nil {
		return nil, fmt.Errorf("the script is not valid sh (%s): correct it, or %s", describe(err, script), useVariables)
	}
	l.walk(file, place{})
	for i := range l.places {
		// The shell joins continued lines first, and would then read $$ or $".
		if strings.HasSuffix(strings.ReplaceAll(script.text[i], "\\\n", ""), "$") {
			l.places[i].refusal = "after a $ on the line before: join the lines"
		}
	}
	return l.places, nil
}

// describe rewords a parser's error for the user. It puts the placeholders back in place of the
// marks, and drops the column number, which the marks have shifted.
func describe(err error, script template) string {
	line, text, _ := strings.Cut(err.Error(), ":")
	_, text, _ = strings.Cut(text, ": ")
	for i, hole := range script.holes {
		text = strings.ReplaceAll(text, markStart+strconv.Itoa(i)+markEnd, hole.typed)
	}
	return fmt.Sprintf("line %s: %s", line, text)
}

// walk records the marks below root, which stands at the given place.
func (l *locator) walk(root syntax.Node, at place) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Comment:
			l.record(n.Text, place{quoting: comment})
		case *syntax.Subshell:
			if strings.HasPrefix(l.between(n.Lparen, n.Rparen), "((") {
				l.statements(n.Stmts, n.Last, place{refusal: "in ((...)), which only some shells read as arithmetic: write $((...)) or ( (...) )"})
				return false
			}
		case *syntax.Redirect:
			l.redirect(n, at)
			return false
		case *syntax.Word:
			l.parts(n.Parts, at.in(bare))
			return false
		}
		return true
	})
}

func (l *locator) redirect(r *syntax.Redirect, at place) {
	if r.Op != syntax.Hdoc && r.Op != syntax.DashHdoc {
		l.parts(r.Word.Parts, at.in(bare))
		return
	}
	if r.Hdoc == nil {
		return
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		at.refusal = "in a here-document that expands nothing: remove the quotes from its delimiter"
	}
	l.parts(r.Hdoc.Parts, at.in(hereDocument))
}

func (l *locator) parts(parts []syntax.WordPart, at place) {
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			l.record(p.Value, at)
		case *syntax.SglQuoted:
			l.singleQuotes(p, at)
		case *syntax.DblQuoted:
			if at.quoting == arithmetic {
				l.parts(p.Parts, at)
			} else {
				l.parts(p.Parts, at.in(doubleQuoted))
			}
		case *syntax.CmdSubst:
			l.substitution(p, at)
		case *syntax.ParamExp:
			l.parameter(p, at)
		case *syntax.ArithmExp:
			l.expression(p, at)
		}
	}
}

func (l *locator) singleQuotes(q *syntax.SglQuoted, at place) {
	// Shells disagree on $'...', and on single quotes in "${x:-'...'}".
	if at.quoting != bare || q.Dollar || strings.HasSuffix(l.between(syntax.Pos{}, q.Left), "$") {
		at.refusal = "in single quotes that shells read in different ways: move it out of them"
	}
	l.record(q.Value, at.in(singleQuoted))
}

func (l *locator) substitution(c *syntax.CmdSubst, at place) {
	if c.Backquotes && strings.Contains(l.between(c.Left, c.Right), `\`) {
		at.refusal = "in backquotes with backslashes, which shells read in different ways: use $(...)"
	}
	l.statements(c.Stmts, c.Last, at)
}

func (l *locator) statements(stmts []*syntax.Stmt, comments []syntax.Comment, at place) {
	for _, stmt := range stmts {
		l.walk(stmt, at)
	}
	for _, c := range comments {
		l.walk(&c, at)
	}
}

func (l *locator) parameter(p *syntax.ParamExp, at place) {
	if p.Exp == nil || p.Exp.Word == nil {
		return
	}
	const refusal = `in a ${...} that would not keep it whole: set a variable to it first`
	switch p.Exp.Op {
	case syntax.RemSmallPrefix, syntax.RemLargePrefix, syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		// Quotes around the expansion do not quote its pattern, and in a
		// here-document dash ignores those inside as well.
		if at.quoting == hereDocument {
			at.refusal = refusal
		}
		at = at.in(bare)
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if at.quoting == bare {
			at.refusal = refusal
		}
	}
	l.parts(p.Exp.Word.Parts, at)
}

func (l *locator) expression(a *syntax.ArithmExp, at place) {
	syntax.Walk(a, func(node syntax.Node) bool {
		word, ok := node.(*syntax.Word)
		if ok {
			l.parts(word.Parts, at.in(arithmetic))
		}
		return !ok
	})
}

func (l *locator) record(text string, at place) {
	for _, mark := range marks().FindAllStringSubmatch(text, -1) {
		if i, err := strconv.Atoi(mark[2]); err == nil && i < len(l.places) {
			at.escaped = len(mark[1])%2 == 1
			l.places[i] = at
		}
	}
}

func (l *locator) between(from, to syntax.Pos) string {
	end := min(to.Offset(), uint(len(l.source)))
	return l.source[min(from.Offset(), end):end]
}

// in returns the place inside a quote of kind q that opens at p. A refusal carries over.
func (p place) in(q quoting) place {
	p.quoting = q
	return p
}
