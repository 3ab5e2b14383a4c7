package screen

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Style is how a terminal would draw some text. Only these parts of it are kept, so no text can be made
// invisible.
type Style struct {
	// Colour is "red", "green", "yellow", "blue", "magenta", "cyan" or "".
	Colour string
	Bold   bool
}

// A Span is a piece of a line in one style.
type Span struct {
	Text string
	Style
}

// A Line is what a terminal shows between two line feeds.
type Line []Span

// String returns the line's text, without its styles.
func (l Line) String() string {
	var text strings.Builder
	for _, span := range l {
		text.WriteString(span.Text)
	}
	return text.String()
}

// Replay returns the lines that a program's output would leave on a terminal of unlimited size. So of a
// progress bar only the last state is left.
//
// It follows carriage returns, backspaces, colours, and the escape sequences that move the cursor up or erase a line.
// It drops all other escape sequences, so output cannot clear the screen. Other control characters and invalid
// UTF-8 stay, for the caller to [Escape].
func Replay(output string) []Line {
	t := terminal{rows: [][]cell{nil}}
	for output != "" {
		_, size := utf8.DecodeRuneInString(output)
		switch output[0] {
		case '\n':
			if t.row, t.column = t.row+1, 0; t.row == len(t.rows) {
				t.rows = append(t.rows, nil)
			}
		case '\r':
			t.column = 0
		case '\b':
			t.column = max(t.column-1, 0)
		case '\x1b':
			size = t.escape(output)
		default:
			t.put(output[:size])
		}
		output = output[size:]
	}
	return t.lines()
}

type terminal struct {
	rows        [][]cell
	row, column int // of the cursor, which is never past the end of its row
	style       Style
}

// A cell holds one character.
type cell struct {
	char  string
	style Style
}

func (t *terminal) put(char string) {
	if row := t.rows[t.row]; t.column < len(row) {
		row[t.column] = cell{char, t.style}
	} else {
		t.rows[t.row] = append(row, cell{char, t.style})
	}
	t.column++
}

// escape acts on the escape sequence with which text begins, and returns its length. The forms are those of ECMA-48.
func (t *terminal) escape(text string) int {
	switch {
	case strings.HasPrefix(text, "\x1b]"): // such as a window's title, up to a bell or the next sequence
		end := 2 + spanOf(text[2:], ' ', 0xff)
		return end + spanOf(text[end:min(end+1, len(text))], '\a', '\a')
	case strings.HasPrefix(text, "\x1b["):
		end := 2 + spanOf(text[2:], ' ', '?')
		if spanOf(text[end:min(end+1, len(text))], '@', '~') == 0 { // it was cut short
			return end
		}
		t.control(text[end], text[2:end])
		return end + 1
	default:
		end := 1 + spanOf(text[1:], ' ', '/')
		return end + spanOf(text[end:min(end+1, len(text))], '0', '~')
	}
}

// spanOf returns how many bytes at the start of text lie in a range.
func spanOf(text string, low, high byte) (n int) {
	for n < len(text) && low <= text[n] && text[n] <= high {
		n++
	}
	return n
}

func (t *terminal) control(command byte, parameters string) {
	n, _ := strconv.Atoi(parameters) // without one, it is 0
	switch command {
	case 'm':
		t.style = t.style.with(strings.Split(parameters, ";"))
	case 'A':
		t.row = max(t.row-max(n, 1), 0)
	case 'F':
		t.row, t.column = max(t.row-max(n, 1), 0), 0
	case 'G':
		t.column = max(n, 1) - 1
	case 'K':
		switch n {
		case 0: // from the cursor on
			t.rows[t.row] = t.rows[t.row][:t.column]
		case 2: // the whole line
			t.rows[t.row] = nil
		}
	}
	t.column = min(t.column, len(t.rows[t.row]))
}

// colours are by the last digit of their codes. Black and white would vanish on one background or the other.
var colours = [10]string{1: "red", 2: "green", 3: "yellow", 4: "blue", 5: "magenta", 6: "cyan"}

// with applies the codes of a "select graphic rendition" sequence.
func (s Style) with(codes []string) Style {
	for _, code := range codes {
		switch n, err := strconv.Atoi(code); {
		case err != nil && code != "":
		case n == 0:
			s = Style{}
		case n == 1, n == 22:
			s.Bold = n == 1
		case n == 38, n == 48, n == 58: // the codes that follow pick one of 256 colours or more
			return Style{Bold: s.Bold}
		case n/10 == 3, n/10 == 9:
			s.Colour = colours[n%10]
		}
	}
	return s
}

func (t *terminal) lines() []Line {
	if last := len(t.rows) - 1; len(t.rows[last]) == 0 {
		t.rows = t.rows[:last]
	}
	lines := make([]Line, len(t.rows))
	for i, row := range t.rows {
		var text strings.Builder
		for column, c := range row {
			if text.WriteString(c.char); column+1 == len(row) || row[column+1].style != c.style {
				lines[i] = append(lines[i], Span{text.String(), c.style})
				text.Reset()
			}
		}
	}
	return lines
}
