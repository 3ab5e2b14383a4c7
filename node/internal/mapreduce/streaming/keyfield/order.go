package keyfield

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// AppendSortKey appends bytes that sort as the key does under the fields' specs, so
// that a key is parsed once rather than in every comparison.
//
// Each spec adds a code of which no other is a prefix. So the next spec counts only
// where this one ties, and inverting a code's bits reverses its order.
func AppendSortKey(to []byte, fields *jobconf.KeyFields, key []byte) []byte {
	for i := range fields.Specs {
		spec, start := &fields.Specs[i], len(to)
		switch selected, found := selection(key, fields.Separator, spec); {
		case !found:
			to = append(to, 0, 0) // before any text or number
		case spec.Numeric:
			to = appendNumber(to, selected)
		default:
			to = appendText(to, selected)
		}
		if spec.Reverse {
			invert(to[start:])
		}
	}
	return to
}

// appendText writes each NUL as 0 2, and ends with 0 1.
func appendText(to, text []byte) []byte {
	for {
		before, after, hasNUL := bytes.Cut(text, []byte{0})
		if !hasNUL {
			return append(append(to, text...), 0, 1)
		}
		to, text = append(append(to, before...), 0, 2), after
	}
}

// The first byte of a number's code.
const (
	negative = 1 + iota
	zero
	positive
)

// appendNumber writes the sign, the count of whole digits, all significant digits and a 0.
func appendNumber(to, text []byte) []byte {
	text, minus := bytes.CutPrefix(text, []byte("-"))
	whole := leadingDigits(text)
	var fraction []byte
	if rest, ok := bytes.CutPrefix(text[len(whole):], []byte(".")); ok {
		fraction = bytes.TrimRight(leadingDigits(rest), "0")
	}
	whole = bytes.TrimLeft(whole, "0")
	if len(whole)+len(fraction) == 0 {
		return append(to, zero)
	}

	start := len(to)
	to = append(to, positive, byte(min(len(whole), math.MaxUint8)))
	if len(whole) >= math.MaxUint8 {
		to = binary.BigEndian.AppendUint32(to, uint32(len(whole)))
	}
	to = append(append(append(to, whole...), fraction...), 0)
	if minus {
		to[start] = negative
		invert(to[start+1:])
	}
	return to
}

func leadingDigits(text []byte) []byte {
	for i, c := range text {
		if c < '0' || c > '9' {
			return text[:i]
		}
	}
	return text
}

func invert(code []byte) {
	for i := range code {
		code[i] = ^code[i]
	}
}
