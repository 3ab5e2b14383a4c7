package aggregate

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/drover/drover/node/internal/mapreduce/streaming/java"
)

// An aggregator sums up the values of one key. Its result is also a value that stands
// for them all, unless it is a collection.
type aggregator interface {
	add(value []byte) error
	appendResult(to []byte) []byte
	// held is about how many bytes it has gathered.
	held() int
}

var types = []struct {
	name string
	make func() aggregator
}{
	{"LongValueSum", func() aggregator { return &long{fold: func(a, b int64) int64 { return a + b }} }},
	{"LongValueMax", func() aggregator { return &long{n: math.MinInt64, fold: func(a, b int64) int64 { return max(a, b) }} }},
	{"LongValueMin", func() aggregator { return &long{n: math.MaxInt64, fold: func(a, b int64) int64 { return min(a, b) }} }},
	{"DoubleValueSum", func() aggregator { return &double{} }},
	{"StringValueMax", func() aggregator { return &extreme{sign: 1} }},
	{"StringValueMin", func() aggregator { return &extreme{sign: -1} }},
	{"UniqValueCount", func() aggregator { return &distinct{} }},
	{"ValueHistogram", func() aggregator { return &histogram{} }},
}

// newAggregator returns nil for an unknown type.
func newAggregator(name []byte) aggregator {
	for _, t := range types {
		if len(name) == len(t.name) && bytes.EqualFold(name, []byte(t.name)) {
			return t.make()
		}
	}
	return nil
}

func typeNames() string {
	var names []string
	for _, t := range types {
		names = append(names, t.name)
	}
	return strings.Join(names, ", ")
}

// A scalar does not grow.
type scalar struct{}

func (scalar) held() int { return 0 }

type long struct {
	scalar
	n    int64
	fold func(a, b int64) int64
}

func (l *long) add(value []byte) error {
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return errors.New("it is not a 64-bit integer")
	}
	l.n = l.fold(l.n, n)
	return nil
}

func (l *long) appendResult(to []byte) []byte { return strconv.AppendInt(to, l.n, 10) }

type double struct {
	scalar
	sum float64
}

func (d *double) add(value []byte) error {
	f, ok := java.ParseDouble(value)
	if !ok {
		return errors.New("it is not a number")
	}
	d.sum += f
	return nil
}

func (d *double) appendResult(to []byte) []byte { return java.AppendDouble(to, d.sum) }

// An extreme is the last string or, with a negative sign, the first.
type extreme struct {
	scalar
	sign int
	seen bool
	best []byte
}

func (e *extreme) add(value []byte) error {
	if value = java.Text(value); !e.seen || java.Compare(value, e.best) == e.sign {
		e.seen, e.best = true, append(e.best[:0], value...)
	}
	return nil
}

func (e *extreme) appendResult(to []byte) []byte { return append(to, e.best...) }
