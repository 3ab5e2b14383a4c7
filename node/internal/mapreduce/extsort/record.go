package extsort

import "encoding/binary"

// In memory and on disk, a record is two fields, and a field is its length as a
// uvarint and then its bytes.

func appendField(to, field []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(field))), field...)
}

// maxLengthBytes is the longest uvarint of a length or of a partition.
const maxLengthBytes = binary.MaxVarintLen32

// cutField takes a field off the front of data, if a whole one is there.
func cutField(data []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	end := n + int(length)
	return data[n:end], data[end:], true
}

// cutRecord takes a record off the front of data, if a whole one is there.
func cutRecord(data []byte) (key, value, rest []byte, ok bool) {
	// Most lengths take one byte.
	if len(data) > 0 && data[0] < 0x80 {
		if middle := 1 + int(data[0]); middle < len(data) && data[middle] < 0x80 {
			if end := middle + 1 + int(data[middle]); end <= len(data) {
				return data[1:middle], data[middle+1 : end], data[end:], true
			}
		}
	}
	key, rest, _ = cutField(data)
	value, rest, ok = cutField(rest)
	return key, value, rest, ok
}

// A prefix is the first seven bytes of a key, padded with zeros, and then the key's
// length, or 8 if it is longer. Where prefixes differ, they sort as their keys do.
// Where they are equal and whole, so are the keys.
type prefix uint64

const prefixBytes = 7

func (p prefix) whole() bool { return byte(p) <= prefixBytes }

func prefixOf(key []byte) prefix {
	if cap(key) < 8 {
		var padded [8]byte
		copy(padded[:], key)
		return prefix(binary.BigEndian.Uint64(padded[:]) | uint64(len(key)))
	}
	// One load and a mask are quicker than a loop over a short key.
	beyond := ^uint64(0) >> (8 * uint(min(len(key), prefixBytes)))
	return prefix(binary.BigEndian.Uint64(key[:8])&^beyond | uint64(min(len(key), 8)))
}
