package screen

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// marked writes lines with | between them, and their styles as <colour:text> or <*colour:text> if bold.
func marked(lines []Line) string {
	var all []string
	for _, line := range lines {
		var text strings.Builder
		for _, span := range line {
			if span.Style == (Style{}) {
				text.WriteString(span.Text)
			} else {
				fmt.Fprintf(&text, "<%s%s:%s>", map[bool]string{true: "*"}[span.Bold], span.Colour, span.Text)
			}
		}
		all = append(all, text.String())
	}
	return strings.Join(all, "|")
}

func TestReplay(t *testing.T) {
	for output, want := range map[string]string{
		"":                 "",
		"a\n\nb\r\nc":      "a||b|c",
		"\r 9% ▏\r50% █\r": "50% █",
		"long line\rshort": "shortline",
		"a\b-\b\b\\":       `\`,

		"long line\r\x1b[Kshort":              "short",
		"long line\x1b[2K\x1b[1Gshort":        "short",
		"\router 1\n\rinner 1\x1b[A\router 2": "outer 2|inner 1",
		"a\nb\n\x1b[9Fc\nd\ne":                "c|d|e",
		"a\x1b[999999999Gb":                   "ab",

		"\x1b[31mred\nstill\x1b[0m plain":       "<red:red>|<red:still> plain",
		"\x1b[1;92mok\x1b[22m!\x1b[39m.\x1b[m":  "<*green:ok><green:!>.",
		"\x1b[38;5;31ma\x1b[48;2;1;1;1mb":       "ab",
		"\x1b[8;30;40mnot hidden\x1b[2J\x1b[Hx": "not hiddenx",

		"\x1b]0;title\aa\x1b]8;;http://x\x1b\\b\x1b(B\x1b[?25l": "ab",
		"\x1b]never ended\nnext":                                "|next",
		"cut short\x1b[3":                                       "cut short",
		"\x00\xff\u202e\t":                                      "\x00\xff\u202e\t",
	} {
		if got := marked(Replay(output)); got != want {
			t.Errorf("Replay(%q) = %q, want %q", output, got, want)
		}
	}
}

func TestReplayNeverGivesMoreThanItGot(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\x1b", "\x1b[", "]", "\n", "\r", "\b", "\a", "-", "2", "999", ";", "A", "F", "G", "K", "m", "é", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		output := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		var shown string
		for _, line := range Replay(output) {
			shown += line.String()
		}
		if len(shown) > len(output) || strings.ContainsAny(shown, "\x1b\r\n\b") {
			t.Errorf("Replay(%q) shows %q", output, shown)
		}
	})
}
