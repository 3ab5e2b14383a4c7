// Package java reads and writes text and numbers as Java does, wherever that shows in
// the bytes of a job's output.
package java

import (
	"bytes"
	"cmp"
	"unicode/utf8"
)

// Text returns b as it comes back from a Java string: each malformed sequence has
// become one U+FFFD. Valid UTF-8 is returned as it is.
func Text(b []byte) []byte {
	if utf8.Valid(b) {
		return b
	}
	var valid []byte
	for len(b) > 0 {
		r, n := utf8.DecodeRune(b)
		if r == utf8.RuneError && n == 1 {
			n = malformed(b)
		}
		valid, b = utf8.AppendRune(valid, r), b[n:]
	}
	return valid
}

// malformed returns the length of the malformed sequence with which b begins: all that
// could have begun a character, where Java counts a surrogate as one.
func malformed(b []byte) int {
	if b[0] == 0xED {
		n := 1
		for n < min(len(b), 3) && !utf8.RuneStart(b[n]) {
			n++
		}
		return n
	}
	n := 1
	for n < len(b) && !utf8.FullRune(b[:n+1]) {
		n++
	}
	return n
}

// Compare orders valid UTF-8 by its UTF-16 code units.
func Compare(a, b []byte) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// rank moves the first bytes of U+E000 to U+FFFF past those of the surrogate pairs.
func rank(b byte) int {
	if b == 0xEE || b == 0xEF {
		return int(b) + 0x100
	}
	return int(b)
}

// Trim drops the spaces and control characters from both ends of b.
func Trim(b []byte) []byte { return bytes.TrimFunc(b, func(r rune) bool { return r <= ' ' }) }
