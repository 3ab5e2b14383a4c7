package syntax

import (
	"fmt"
	"strconv"
	"strings"
)

// NoIndex is what %a gives in a job that is no array.
const NoIndex = "4294967294"

// A Piece is a part of a file name pattern: either text, or a field such as %j or %4a.
type Piece struct {
	Text string
	// Field is the field's letter, or 0.
	Field byte
	// Width is the number of digits to which the field is padded with zeros.
	Width int
}

// ParsePattern splits the value of --output, --error or --input. One that has a backslash has no fields.
func ParsePattern(pattern string) (pieces []Piece) {
	const maxWidth = 10
	if strings.Contains(pattern, `\`) {
		return []Piece{{Text: strings.ReplaceAll(pattern, `\`, "")}}
	}
	for {
		text, rest, found := strings.Cut(pattern, "%")
		if text != "" {
			pieces = append(pieces, Piece{Text: text})
		}
		if !found {
			return pieces
		}
		pattern = strings.TrimLeft(rest, "0123456789")
		width, _ := strconv.Atoi(rest[:len(rest)-len(pattern)]) // none is 0
		switch {
		case strings.HasPrefix(rest, "%"):
			pieces, pattern = append(pieces, Piece{Text: "%"}), rest[1:]
		case pattern != "" && strings.ContainsAny(pattern[:1], "AaJjnst"):
			pieces, pattern = append(pieces, Piece{Field: pattern[0], Width: min(width, maxWidth)}), pattern[1:]
		case pattern != "" && strings.ContainsAny(pattern[:1], "Nux"):
			pieces, pattern = append(pieces, Piece{Field: pattern[0]}), pattern[1:]
		default:
			pieces, pattern = append(pieces, Piece{Text: "%"}), rest
		}
	}
}

// ExpandPattern returns the file name that a pattern gives. A field that values lacks stays as it is.
func ExpandPattern(pattern string, values map[byte]string) string {
	var name strings.Builder
	for _, piece := range ParsePattern(pattern) {
		switch value, known := values[piece.Field]; {
		case piece.Field == 0:
			name.WriteString(piece.Text)
		case !known:
			fmt.Fprintf(&name, "%%%c", piece.Field)
		case value == "batch":
			name.WriteString(value)
		default:
			number, _, _ := strings.Cut(value, ".") // %J is JOB.STEP
			name.WriteString(strings.Repeat("0", max(piece.Width-len(number), 0)) + value)
		}
	}
	return name.String()
}
