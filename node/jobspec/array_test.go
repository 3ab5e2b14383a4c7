package jobspec_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

func numbers(spec *model.JobSpec) []uint64 {
	var all []uint64
	for i := range uint32(spec.TaskCount()) {
		all = append(all, spec.TaskNumber(i))
	}
	return all
}

// interleaved returns an array of the numbers below total, dealt out to parts.
func interleaved(parts, total int) string {
	var ranges []string
	for i := range parts {
		ranges = append(ranges, fmt.Sprintf("%d-%d:%d", i, total-1, parts))
	}
	return strings.Join(ranges, ",")
}

func TestSetArray(t *testing.T) {
	for text, want := range map[string][]uint64{
		"0":                      {0},
		"007":                    {7},
		"1-3,10-35:10":           {1, 2, 3, 10, 20, 30},
		"\t9 , 1 - 5 : 2 ,4\r\n": {9, 1, 3, 5, 4},
		"1-5:2,2-6:2":            {1, 3, 5, 2, 4, 6},
		"1-10:4,10":              {1, 5, 9, 10},
		"0-18446744073709551615:18446744073709551615,5": {0, math.MaxUint64, 5},
	} {
		job := jobspec.New("true")
		must(t, job.SetArray(text))
		checkAccepted(t, job)
		if got := numbers(job.Spec); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}

func TestSetArrayTakesItsLimits(t *testing.T) {
	for _, text := range []string{"1-10000000", "1-5000000,5000001-10000000", interleaved(model.MaxRanges, 3*model.MaxRanges)} {
		job := jobspec.New("true")
		must(t, job.SetArray(text))
		checkAccepted(t, job)
	}
}

func TestSetArrayRefuses(t *testing.T) {
	for text, want := range map[string][]string{
		" ":                           {"empty", "10-20"},
		"1,,2":                        {"extra comma"},
		"1,":                          {"extra comma"},
		"1,x":                         {`"x"`, "10-20"},
		"1 2":                         {`"1 2"`},
		"-1":                          {`"-1"`},
		"1-":                          {`"1-"`},
		"1..5":                        {`"1..5"`},
		"1:5":                         {`"1:5"`},
		"1-10%2":                      {`"1-10%2"`},
		"1,9-3:2":                     {"9-3:2 runs backwards", "write 3-9:2"},
		"1-9:0":                       {"1-9:0", "step of 1 or more"},
		"1-10,5":                      {"has 5 twice", "1-10"},
		"0-999999:1000,1-999999:999":  {"has 1000 twice", "0-999999:1000", "1-999999:999"},
		"0-10000000":                  {"0-10000000", "10,000,000 tasks"},
		"1-6000000,7000001-13000000":  {"7000001-13000000", "10,000,000 tasks"},
		"1,2-1000000000000000000":     {"10,000,000 tasks"},
		"0-18446744073709551615":      {"10,000,000 tasks"},
		"1-18446744073709551616":      {"1-18446744073709551616", "limit"},
		interleaved(10_001, 2*10_001): {"10,000 parts"},
	} {
		t.Run(fmt.Sprintf("%.30s", text), func(t *testing.T) {
			wantError(t, jobspec.New("true").SetArray(text), want...)
		})
	}
}

func TestSetArrayRefusesExactlyThoseWithDuplicates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]uint64{0, math.MaxUint64 - 120}).Draw(t, "base")
		var parts []string
		seen, duplicate := make(map[uint64]bool), false
		for range rapid.IntRange(2, 6).Draw(t, "parts") {
			first := rapid.Uint64Range(0, 60).Draw(t, "first")
			last := first + rapid.Uint64Range(0, 60).Draw(t, "span")
			step := rapid.Uint64Range(3, 25).Draw(t, "step")
			parts = append(parts, fmt.Sprintf("%d-%d:%d", base+first, base+last, step))
			for n := first; n <= last; n += step {
				duplicate, seen[n] = duplicate || seen[n], true
			}
		}
		if err := jobspec.New("true").SetArray(strings.Join(parts, ",")); (err != nil) != duplicate {
			t.Fatalf("%v: duplicate is %t, but the error is %v", parts, duplicate, err)
		}
	})
}

func FuzzSetArray(f *testing.F) {
	for _, seed := range []string{"7", "1-100,200-300:10", " 1 - 9 : 2 , 2-8:2", "3-1", "1-5:0", "0-18446744073709551615"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		job := jobspec.New("true")
		if job.SetArray(text) != nil {
			return
		}
		checkAccepted(t, job)
		for i := range uint32(min(job.Spec.TaskCount(), 1000)) {
			if back, ok := job.Spec.TaskIndex(job.Spec.TaskNumber(i)); !ok || back != i {
				t.Fatalf("tasks %d and %d have the same number", i, back)
			}
		}
	})
}

// BenchmarkSetArray measures the array that is hardest to check for duplicates.
func BenchmarkSetArray(b *testing.B) {
	text := interleaved(model.MaxRanges, model.MaxTasks)
	for b.Loop() {
		must(b, jobspec.New("true").SetArray(text))
	}
}
