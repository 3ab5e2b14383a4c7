package aggregate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// lines is a source of key=value, one record to a batch.
func lines(all ...string) extsort.Source {
	return func(sink extsort.Sink) error {
		for _, line := range all {
			key, value, _ := strings.Cut(line, "=")
			if err := sink([]extsort.Record{{Key: []byte(key), Value: []byte(value)}}); err != nil {
				return err
			}
		}
		return nil
	}
}

func reduced(source extsort.Source) (string, error) {
	var out []string
	err := Reduce(source, func(records []extsort.Record) error {
		for _, r := range records {
			out = append(out, fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
		return nil
	})
	return strings.Join(out, " "), err
}

func TestEachTypeWithAndWithoutTheCombiner(t *testing.T) {
	var many []string // more than a combiner holds
	for i := range 20_000 {
		many = append(many, fmt.Sprint("UniqValueCount:u=", i%9000))
	}
	for want, in := range map[string][]string{
		"":                       nil,
		"a:b=-1 a:b=5":           {"LongValueSum:a:b=+3", "LongValueSum:a:b=-4", "longvaluesum:a:b=5"},
		"n=-9223372036854775808": {"LongValueSum:n=9223372036854775807", "LongValueSum:n=1"},
		"n=-2 n=3":               {"LongValueMax:n=-7", "LongValueMax:n=-2", "LongValueMin:n=3", "LongValueMin:n=10"},
		"d=1.25E7":               {"DoubleValueSum:d=1e7", "DoubleValueSum:d=2500000"},
		"s=oak s=":               {"StringValueMax:s=oak", "StringValueMax:s=Yew", "StringValueMin:s=", "StringValueMin:s=a"},
		"\uFFFD=2":               {"UniqValueCount:\xff=\xfe", "UniqValueCount:\xff=a", "UniqValueCount:\xff=\xfd"},
		"u=9000":                 many,
		"h=4\t1\t3\t4\t2.5\t1.118033988749895": {
			"ValueHistogram:h=a\t2", "ValueHistogram:h=b", "ValueHistogram:h=c\tc\t4", "ValueHistogram:h=d", "ValueHistogram:h=a", "ValueHistogram:h=d",
		},
	} {
		combined := func(sink extsort.Sink) error { return Combine(lines(in...), sink) }
		for _, source := range []extsort.Source{lines(in...), combined} {
			if got, err := reduced(source); got != want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	}
}

func TestBadRecordsAreNamed(t *testing.T) {
	for in, want := range map[string]string{
		"plain=1":               `the key "plain": write Type:name`,
		"LongValueSum=1":        `the key "LongValueSum": write Type:name`,
		"Median:m=1":            "one of LongValueSum, LongValueMax",
		"LongValueSum:n=1.5":    `the value "1.5" of the key "LongValueSum:n"`,
		"LongValueMax:n=":       "not a 64-bit integer",
		"DoubleValueSum:d=x":    "not a number",
		"ValueHistogram:h=a\tb": "its last tab",
	} {
		if _, err := reduced(lines(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", in, err, want)
		}
	}
}
