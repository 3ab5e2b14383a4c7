package keyfield

import (
	"bytes"
	"cmp"
	"math"
	"strings"
	"testing"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

func k(startField, startChar, endField, endChar int) jobconf.KeySpec {
	return jobconf.KeySpec{StartField: startField, StartChar: startChar, EndField: endField, EndChar: endChar}
}

func TestSelection(t *testing.T) {
	const missing = "<missing>"
	for _, c := range []struct {
		key, separator string
		spec           jobconf.KeySpec
		want           string
	}{
		{"ab.cd.ef", ".", k(2, 1, 2, 0), "cd"},
		{"ab.cd.ef", ".", k(1, 1, 2, 0), "ab.cd"},
		{"ab.cd.ef", ".", k(2, 2, 0, 0), "d.ef"},
		{"ab.cd.ef", ".", k(2, 1, 9, 0), "cd.ef"},
		{"ab.cd.ef", ".", k(1, 2, 1, 5), "b.cd"},
		{"ab.cd.ef", ".", k(3, 1, 3, 9), "ef"},
		{"ab.cd.ef", ".", k(3, 1, 1, 0), ""},
		{"ab.cd.ef", ".", k(3, 3, 0, 0), missing},
		{"ab.cd.ef", ".", k(4, 1, 4, 0), missing},
		{"ab..ef", ".", k(2, 1, 2, 0), ""},
		{"ab.", ".", k(2, 1, 2, 0), missing},
		{"", ".", k(1, 1, 0, 0), missing},
		{"ab::cd::ef", "::", k(1, 1, 1, 0), "ab"},
		{"ab::cd::ef", "::", k(2, 1, 2, 0), "cd:"},
		{"ab::cd::ef", "::", k(3, 1, 3, 0), "f"},
	} {
		got, found := selection([]byte(c.key), []byte(c.separator), &c.spec)
		if !found {
			got = []byte(missing)
		}
		if string(got) != c.want {
			t.Errorf("%+v of %q is %q; want %q", c.spec, c.key, got, c.want)
		}
	}
}

func TestPartition(t *testing.T) {
	fields := func(specs ...jobconf.KeySpec) jobconf.Partitioner {
		return jobconf.Partitioner{KeyFieldBased: true, Fields: jobconf.KeyFields{Separator: []byte("."), Specs: specs}}
	}
	const hello = 99162322 // "hello".hashCode()
	for _, c := range []struct {
		partitioner jobconf.Partitioner
		key         string
		hash        int
	}{
		{jobconf.Partitioner{}, "", 1},
		{jobconf.Partitioner{}, "hello", 31*31*31*31*31 + hello},
		{jobconf.Partitioner{}, "é", 31*31 + 31*-61 - 87},
		{fields(), "hello", hello},
		{fields(), "é😀", 31*31*0xE9 + 31*0xD83D + 0xDE00},
		{fields(), "\xff", 0xFFFD},
		{fields(k(2, 1, 2, 0)), "x.hello.y", hello},
		{fields(k(2, 1, 2, 0), k(7, 1, 7, 0), k(1, 1, 1, 0)), "llo.he", hello},
		{fields(k(1, 1, 1, 0)), "\xff", 31*31*-17 + 31*-65 - 67},
	} {
		const reduces = 99991
		if got, want := Partition(&c.partitioner, []byte(c.key), reduces), c.hash&math.MaxInt32%reduces; got != want {
			t.Errorf("%q under %+v goes to %d; want %d", c.key, c.partitioner, got, want)
		}
	}
}

func TestSortKeys(t *testing.T) {
	numeric := k(1, 1, 1, 0)
	numeric.Numeric = true
	nines := strings.Repeat("9", 254)
	for name, c := range map[string]struct {
		specs  []jobconf.KeySpec
		rising [][]string // of keys that tie
	}{
		"numbers": {[]jobconf.KeySpec{numeric}, [][]string{
			{""}, {"-1" + nines}, {"-10.5"}, {"-10.25"}, {"-10"}, {"-2"}, {"-.75"}, {"0", "-0", "0.00", "-", "abc", "+5", " 7", "_1"},
			{"0.05"}, {".5", "0.50"}, {"1", "1e3", "1."}, {"3", "3,000"}, {"3.25"}, {"007", "7"}, {"10"}, {nines}, {"1" + nines}, {"10" + nines},
		}},
		"text": {[]jobconf.KeySpec{k(2, 1, 2, 0), k(1, 1, 1, 0)}, [][]string{
			{"y", "y_"}, {"z"}, {"z__"}, {"z_a", "z_a_more"}, {"b_a\x00"}, {"a_a\x00\x00"}, {"a_a\x01"}, {"a_ab"}, {"b_ab"}, {"a_\xff"},
		}},
	} {
		for _, sign := range []int{1, -1} {
			fields := jobconf.KeyFields{Separator: []byte("_")}
			for _, spec := range c.specs {
				spec.Reverse = sign < 0
				fields.Specs = append(fields.Specs, spec)
			}
			rank := map[string]int{}
			for i, keys := range c.rising {
				for _, key := range keys {
					rank[key] = i
				}
			}
			for a := range rank {
				for b := range rank {
					got := bytes.Compare(AppendSortKey(nil, &fields, []byte(a)), AppendSortKey(nil, &fields, []byte(b)))
					if want := sign * cmp.Compare(rank[a], rank[b]); got != want {
						t.Errorf("%s, sign %d: %.20q against %.20q is %d; want %d", name, sign, a, b, got, want)
					}
				}
			}
		}
	}
}
