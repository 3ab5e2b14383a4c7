package keyfield

import (
	"math"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming/java"
)

// Partition returns which of a job's reduces gets a key.
func Partition(p *jobconf.Partitioner, key []byte, reduces int) int {
	var h int32
	switch {
	case reduces == 1:
		return 0
	case !p.KeyFieldBased:
		h = hashBytes(1, key)
	case len(p.Fields.Specs) == 0:
		h = hashUTF16(java.Text(key))
	default:
		key = java.Text(key)
		for i := range p.Fields.Specs {
			selected, _ := selection(key, p.Fields.Separator, &p.Fields.Specs[i])
			h = hashBytes(h, selected)
		}
	}
	return int(uint32(h&math.MaxInt32) % uint32(reduces))
}

// hashBytes continues h = 31*h + x over signed bytes. It takes four at a step, so
// that fewer multiplications wait for one another.
func hashBytes(h int32, b []byte) int32 {
	for ; len(b) >= 4; b = b[4:] {
		h = 31*31*31*31*h + (31*31*31*signed(b[0]) + 31*31*signed(b[1]) + 31*signed(b[2]) + signed(b[3]))
	}
	for _, x := range b {
		h = 31*h + signed(x)
	}
	return h
}

func signed(b byte) int32 { return int32(int8(b)) }

func hashUTF16(text []byte) (h int32) {
	for len(text) > 0 {
		r, n := utf8.DecodeRune(text)
		if utf16.RuneLen(r) == 2 {
			var high rune
			high, r = utf16.EncodeRune(r)
			h = 31*h + high
		}
		h, text = 31*h+r, text[n:]
	}
	return h
}
