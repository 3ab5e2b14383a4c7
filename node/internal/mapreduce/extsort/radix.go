package extsort

import "math/bits"

// An entry stands for a record while it is sorted.
type entry struct {
	prefix     prefix // of the key, past the bytes that all keys of its range share
	at, length uint32 // of the key
}

const (
	entryBytes = 16
	// Up to fewEntries are sorted by insertion.
	fewEntries = 40
	// A pass over manyEntries is long enough to report progress.
	manyEntries = 1 << 14
)

// A radix sorts entries by their keys, stably, from the most significant bits down.
type radix struct {
	data     []byte
	scratch  []entry
	progress func() error
}

// sort orders entries whose keys share depth bytes, and whose prefixes begin there.
// It loops on the largest bucket, so that no keys can make the recursion deep.
func (r *radix) sort(entries []entry, depth int) (err error) {
	for len(entries) > 1 && err == nil {
		if len(entries) >= manyEntries {
			if err := r.progress(); err != nil {
				return err
			}
		}
		first, differing := entries[0].prefix, prefix(0)
		for _, e := range entries {
			differing |= e.prefix ^ first
		}
		switch {
		case differing == 0 && first.whole():
			return nil
		case differing == 0:
			depth = r.deepen(entries, depth+prefixBytes)
		case len(entries) <= fewEntries:
			return r.insert(entries, depth)
		default:
			entries, err = r.distribute(entries, depth, max(bits.Len64(uint64(differing))-8, 0))
		}
	}
	return err
}

// distribute orders entries by the eight bits at shift. It sorts every bucket but the
// largest, which it returns.
func (r *radix) distribute(entries []entry, depth, shift int) (largest []entry, err error) {
	shift &= 63 // spares each shift a check
	var next [256]uint32
	for _, e := range entries {
		next[byte(e.prefix>>shift)]++
	}
	var sum uint32
	for digit, count := range &next {
		next[digit], sum = sum, sum+count
	}
	scratch := r.scratch[:len(entries)]
	for _, e := range entries {
		digit := byte(e.prefix >> shift)
		scratch[next[digit]] = e
		next[digit]++
	}
	copy(entries, scratch)

	var start uint32
	for _, end := range &next {
		if end-start > 1 {
			bucket := entries[start:end]
			if len(bucket) > len(largest) {
				bucket, largest = largest, bucket
			}
			if err := r.sort(bucket, depth); err != nil {
				return nil, err
			}
		}
		start = end
	}
	return largest, nil
}

// insert sorts a few entries.
func (r *radix) insert(entries []entry, depth int) error {
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].prefix > e.prefix; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
	for len(entries) > 1 {
		tied := 1
		for tied < len(entries) && entries[tied].prefix == entries[0].prefix {
			tied++
		}
		if tied > 1 {
			if err := r.sort(entries[:tied], depth); err != nil {
				return err
			}
		}
		entries = entries[tied:]
	}
	return nil
}

// deepen is for entries whose keys share depth bytes. It finds the first position at which the
// keys differ, reloads each prefix from there, and returns that position.
func (r *radix) deepen(entries []entry, depth int) int {
	shared := r.key(entries[0])[depth:]
	for i := 1; i < len(entries) && len(shared) > 0; i++ {
		shared = sharedStart(shared, r.key(entries[i])[depth:])
	}
	depth += len(shared)
	for i, e := range entries {
		entries[i].prefix = prefixOf(r.key(e)[depth:])
	}
	return depth
}

func (r *radix) key(e entry) []byte { return r.data[e.at : e.at+e.length] }

// sharedStart returns the bytes with which both a and b begin.
func sharedStart(a, b []byte) []byte {
	a = a[:min(len(a), len(b))]
	if string(a) == string(b[:len(a)]) {
		return a
	}
	n := 0
	for a[n] == b[n] {
		n++
	}
	return a[:n]
}
