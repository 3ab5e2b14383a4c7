package streaming

import (
	"bytes"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// BenchmarkJob runs four maps and four reduces of cat, one after another. Its cpu-ms/op
// leaves out the commands.
func BenchmarkJob(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]byte, 4<<20)
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	letters := func(to []byte, n int) []byte {
		return append(to, text[random.IntN(len(text)-n):][:n]...)
	}
	words := make([][]byte, 100_000)
	for i := range words {
		words[i] = letters(nil, 2+random.IntN(9))
	}
	zipf := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	keyed := func(to []byte) []byte { return letters(append(letters(to, 10), '\t'), 88) }
	for _, shape := range []struct {
		name  string
		line  func([]byte) []byte
		order *jobconf.KeyFields
	}{
		{"lines", func(to []byte) []byte { return letters(to, 99) }, nil},
		{"keyed", keyed, nil},
		{"fields", keyed, &jobconf.KeyFields{Separator: []byte("\t"), Specs: []jobconf.KeySpec{{StartField: 1, StartChar: 1, EndField: 1, Reverse: true}}}},
		{"words", func(to []byte) []byte { return append(append(to, words[zipf.Uint64()]...), "\t1"...) }, nil},
	} {
		b.Run(shape.name, func(b *testing.B) {
			const size = 100 << 20
			data := make([]byte, 0, size+100)
			for len(data) < size {
				data = append(shape.line(data), '\n')
			}
			j := newJob(b)
			j.Reduces, j.Reducer, j.Order = 4, program("cat"), shape.order
			splits, records := j.input("in", string(data), len(data)/4+1), bytes.Count(data, []byte("\n"))
			b.SetBytes(int64(len(data)))
			start := cpuTime(b)
			for b.Loop() {
				must(b, j.runSplits(splits))
			}
			spent := float64(cpuTime(b)-start) / float64(b.N)
			b.ReportMetric(spent/1e6, "cpu-ms/op")
			b.ReportMetric(spent/float64(records), "cpu-ns/record")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
