package aggregate

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/drover/drover/node/internal/mapreduce/streaming/java"
)

// A collection is an aggregator whose partial result takes several values, so that a combiner
// cannot pass on just one.
type collection interface {
	// partials yields values that stand for all that were added.
	partials(yield func([]byte) bool)
}

// A tally counts distinct strings, and keeps them in the order in which they came.
type tally struct {
	index  map[string]int
	values []string
	counts []int64
	bytes  int
}

// tallyOverhead is about what a tally needs for a value besides its bytes.
const tallyOverhead = 64

func (t *tally) count(value []byte, n int64) {
	value = java.Text(value)
	if i, ok := t.index[string(value)]; ok {
		t.counts[i] += n
		return
	}
	if t.index == nil {
		t.index = map[string]int{}
	}
	kept := string(value)
	t.index[kept] = len(t.values)
	t.values, t.counts = append(t.values, kept), append(t.counts, n)
	t.bytes += len(kept) + tallyOverhead
}

func (t *tally) held() int { return t.bytes }

type distinct struct{ tally }

func (d *distinct) add(value []byte) error {
	d.count(value, 1)
	return nil
}

func (d *distinct) appendResult(to []byte) []byte {
	return strconv.AppendInt(to, int64(len(d.values)), 10)
}

func (d *distinct) partials(yield func([]byte) bool) {
	for _, value := range d.values {
		if !yield([]byte(value)) {
			return
		}
	}
}

// A histogram's values may end in a tab and how often they occur.
type histogram struct{ tally }

func (h *histogram) add(value []byte) error {
	tab := bytes.LastIndexByte(value, '\t')
	if tab < 0 {
		h.count(value, 1)
		return nil
	}
	n, err := strconv.ParseInt(string(value[tab+1:]), 10, 64)
	if err != nil {
		return errors.New("what follows its last tab is not a 64-bit integer")
	}
	h.count(value[:tab], n)
	return nil
}

// appendResult gives the number of distinct values, and then the minimum, median,
// maximum, mean and standard deviation of their counts.
func (h *histogram) appendResult(to []byte) []byte {
	counts := slices.Sorted(slices.Values(h.counts))
	var sum int64
	for _, count := range counts {
		sum += count
	}
	n := len(counts)
	mean, squares := float64(sum)/float64(n), 0.0
	for _, count := range counts {
		off := float64(count) - mean
		squares += float64(off * off) // the conversion rounds as Java does, where Go may fuse
	}
	to = fmt.Appendf(to, "%d\t%d\t%d\t%d\t", n, counts[0], counts[n/2], counts[n-1])
	to = append(java.AppendDouble(to, mean), '\t')
	return java.AppendDouble(to, math.Sqrt(squares/float64(n)))
}

func (h *histogram) partials(yield func([]byte) bool) {
	for i, value := range h.values {
		if !yield(fmt.Appendf(nil, "%s\t%d", value, h.counts[i])) {
			return
		}
	}
}
