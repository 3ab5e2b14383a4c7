// Package keyfield partitions and orders keys as Hadoop's HashPartitioner,
// KeyFieldBasedPartitioner and KeyFieldBasedComparator do.
package keyfield

import (
	"bytes"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// selection returns the bytes of a key that a spec selects. It is not found if it
// would start past the end of the key.
func selection(key, separator []byte, spec *jobconf.KeySpec) (selected []byte, found bool) {
	start, end, found := field(key, separator, spec.StartField)
	skip := max(spec.StartChar, 1) - 1
	if !found || skip >= len(key)-start {
		return nil, false
	}
	from := start + skip
	if spec.EndField != 0 && spec.EndField != spec.StartField {
		start, end, found = field(key, separator, spec.EndField)
	}
	switch {
	case spec.EndField == 0 || !found:
		end = len(key)
	case spec.EndChar != 0:
		end = start + min(spec.EndChar, len(key))
	}
	return key[from:max(from, min(end, len(key)))], true
}

// field returns where Hadoop takes a key's n'th field to be, which may be past the key's end.
//
// Hadoop measures each field from the second byte of the separator before it, and yet
// allows for whole separators in between. Under a separator of several bytes the
// fields therefore drift to the right, and the same parts need the same drift.
func field(key, separator []byte, n int) (start, end int, found bool) {
	for ; ; n-- {
		length := bytes.Index(key, separator)
		switch {
		case length < 0 || len(key) == 0:
			return start, start + len(key), n <= 1
		case n <= 1:
			return start, start + length, true
		}
		start += length + len(separator)
		key = key[length+1:]
	}
}
