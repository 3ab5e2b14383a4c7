package streaming

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

func TestRules(t *testing.T) {
	show := shell(`tr '\t' '>'`) // what a command was given
	mapOnly := func(j *job) { j.Reduces, j.Mapper = 0, show }
	secondFieldFalling := &jobconf.KeyFields{Separator: []byte("."), Specs: []jobconf.KeySpec{{StartField: 2, StartChar: 1, EndField: 2, Numeric: true, Reverse: true}}}
	long := strings.Repeat("x", 300<<10)
	for name, c := range map[string]struct {
		set  func(*job)
		in   string
		want []string
	}{
		"a line without a tab gains one": {func(*job) {}, "b\n\na\tv", []string{"\t\na\tv\nb\t\n"}},
		"equal keys keep their order":    {func(*job) {}, "k\t2\n\xff\nk\t1\nK\n", []string{"K\t\nk\t2\nk\t1\n\xff\t\n"}},
		"every ending becomes LF":        {mapOnly, "a\r\nb\rc\n\r", []string{"a\t\nb\t\nc\t\n\t\n"}},
		"only the first BOM goes":        {mapOnly, "\uFEFFa\n\uFEFFb\n", []string{"a\t\n\uFEFFb\t\n"}},
		"a BOM alone is no record":       {mapOnly, "\uFEFF", []string{""}},
		"an empty file runs the mapper":  {func(j *job) { j.Mapper = shell("echo ran") }, "", []string{"ran\t\n"}},
		"CR ends a printed line":         {func(j *job) { j.Mapper = shell(`printf 'b\ra\r\nc'`) }, "", []string{"a\t\nb\t\nc\t\n"}},
		"a delimiter":                    {func(j *job) { mapOnly(j); j.Input.Delimiter = []byte(";;") }, "a;;;b;;", []string{"a\t\n;b\t\n"}},
		"offsets count a BOM and CRs":    {func(j *job) { mapOnly(j); j.Input.IgnoreKey = false }, "\uFEFFa\r\nb\n", []string{"0>a\t\n6>b\t\n"}},
		"keys and values":                {func(j *job) { mapOnly(j); j.Input = jobconf.Input{Format: jobconf.KeyValueText, KeySeparator: ','} }, "a,b,c\nd\n", []string{"a>b,c\t\nd>\t\n"}},
		"values without their keys":      {func(j *job) { mapOnly(j); j.Input.Format = jobconf.KeyValueText }, "a\tb\n", []string{"b\t\n"}},
		"the identity mapper": {func(j *job) {
			j.Mapper, j.Input = jobconf.Step{}, jobconf.Input{Format: jobconf.KeyValueText, KeySeparator: ','}
		}, "b,1\na,2", []string{"a\t2\nb\t1\n"}},
		"several key fields": {func(j *job) { j.Mapper.OutputSeparator, j.Mapper.KeyFields = []byte("::"), 2 }, "a::b::c::d\na:::b\n", []string{"a:::b\t\na::b\tc::d\n"}},
		"the reducer's separators": {func(j *job) {
			j.Reducer = program("cat")
			j.Reducer.InputSeparator, j.Reducer.OutputSeparator, j.Output.Separator = []byte("=-"), []byte("-"), []byte(", ")
		}, "k\tv", []string{"k=, v\n"}},
		"a reducer of keys only":          {func(j *job) { j.Reducer = show; j.Reducer.KeyOnlyInput, j.Reducer.KeyOnlyOutput = true, true }, "k\tv", []string{"k\n"}},
		"a mapper of keys only":           {func(j *job) { j.Mapper.KeyOnlyOutput = true }, "k\tv", []string{"k\tv\n"}},
		"a reducer gets a missing value":  {func(j *job) { j.Mapper.KeyOnlyOutput, j.Reducer = true, show }, "k", []string{"k>(null)\t\n"}},
		"an idle reducer is not heard":    {func(j *job) { j.Reduces, j.Reducer = 2, shell("echo ran") }, "a", []string{"ran\t\n", ""}},
		"lazy output":                     {func(j *job) { j.Reduces, j.Output.Lazy = 3, true }, "a", []string{"a\t\n"}},
		"order by fields":                 {func(j *job) { j.Order = secondFieldFalling }, "b.9\tv\nc.10\na.09\nd\n", []string{"c.10\t\nb.9\tv\na.09\t\nd\t\n"}},
		"a combiner under a field order":  {func(j *job) { j.Order, j.Combiner = secondFieldFalling, shell("tr 1 3") }, "a.1\nb.2\n", []string{"a.3\t\nb.2\t\n"}},
		"a combiner's keys stay, sorted":  {func(j *job) { j.Reduces, j.Combiner = 2, shell("tr ac zy; echo end") }, "a\nc\n", []string{"end\t\ny\t\nz\t\n", ""}},
		"no combiner without reduces":     {func(j *job) { j.Reduces, j.Combiner = 0, program("false") }, "b\na\n", []string{"b\t\na\t\n"}},
		"aggregate":                       {func(j *job) { j.Reducer.Kind, j.Combiner.Kind = jobconf.Aggregate, jobconf.Aggregate }, "LongValueSum:n\t2\nLongValueSum:n\t3\n", []string{"n\t5\n"}},
		"a record larger than the buffer": {func(j *job) { j.SortBytes, j.Combiner = 4<<10, program("cat") }, "k\t1\nk\t" + long + "\na\nk\t2\n", []string{"a\t\nk\t1\nk\t" + long + "\nk\t2\n"}},
		"a mapper that stops reading":     {func(j *job) { j.Mapper = program("head", "-n", "1") }, strings.Repeat("line\n", 1<<20), []string{"line\t\n"}},
		"a reducer that stops reading":    {func(j *job) { j.Reducer = shell("echo enough") }, strings.Repeat(long+"\n", 8), []string{"enough\t\n"}},
		"a tolerated exit":                {func(j *job) { j.Mapper, j.TolerateExit = shell("cat; exit 3"), true }, "a", []string{"a\t\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			c.set(j)
			must(t, j.run(c.in))
			if got := j.parts(); !slices.Equal(got, c.want) {
				t.Errorf("got %.200q; want %.200q", got, c.want)
			}
		})
	}
}

func TestOutputIsTheSameUnderAnyTuning(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		j := newJob(t)
		j.Reduces = rapid.IntRange(1, 3).Draw(rt, "reduces")
		j.SortBytes = rapid.SampledFrom([]int64{2 << 10, 9 << 10, 1 << 20}).Draw(rt, "memory")
		j.MergeWidth = rapid.IntRange(2, 5).Draw(rt, "width")
		j.Reducer = rapid.SampledFrom([]jobconf.Step{{}, program("cat")}).Draw(rt, "reducer")
		sign := 1
		if rapid.Bool().Draw(rt, "reverse") {
			sign, j.Order = -1, &jobconf.KeyFields{Separator: []byte("\t"), Specs: []jobconf.KeySpec{{StartField: 1, StartChar: 1, Reverse: true}}}
		}

		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "seed"), 0))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		var in strings.Builder
		records := make([][][2]string, j.Reduces)
		for i := range random.IntN(800) {
			key, hash := pick("", "a", "a long shared start")+pick("", "\x00", "b", "é")+pick("", "c"), int32(1)
			for _, b := range []byte(key) {
				hash = 31*hash + int32(int8(b))
			}
			r := int(hash&0x7fffffff) % j.Reduces
			records[r] = append(records[r], [2]string{key, fmt.Sprint(i)})
			fmt.Fprintf(&in, "%s\t%d%s", key, i, pick("\n", "\n", "\r\n", "\r"))
		}
		want := make([]string, j.Reduces)
		for r := range want {
			slices.SortStableFunc(records[r], func(a, b [2]string) int { return sign * strings.Compare(a[0], b[0]) })
			for _, record := range records[r] {
				want[r] += record[0] + "\t" + record[1] + "\n"
			}
		}

		size := rapid.IntRange(in.Len()/8+1, in.Len()+1).Draw(rt, "split size")
		must(t, j.runSplits(j.input("in", in.String(), size)))
		if diff := cmp.Diff(want, j.parts()); diff != "" {
			rt.Fatalf("(-want +got):\n%s", diff)
		}
	})
}

func TestCompressedParts(t *testing.T) {
	for codec, open := range map[jobconf.Codec]func(io.Reader) (io.Reader, error){
		jobconf.Gzip:    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
		jobconf.Deflate: func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
		jobconf.Zstd:    func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) },
	} {
		j := newJob(t)
		j.Reduces, j.Output.Codec = 2, codec
		must(t, j.run("a\n"))
		for r, want := range []string{"a\t\n", ""} {
			data, err := os.ReadFile(filepath.Join(j.dir, "out", fmt.Sprint("part-0000", r, codec)))
			must(t, err)
			plain, err := open(strings.NewReader(string(data)))
			must(t, err)
			if got, err := io.ReadAll(plain); string(got) != want || err != nil {
				t.Errorf("part %d%s holds %q, %v; want %q", r, codec, got, err, want)
			}
		}
	}
}

func TestBuiltInCounters(t *testing.T) {
	j := newJob(t)
	j.Combiner, j.Reducer = program("uniq"), shell("cut -f1 | uniq")
	must(t, j.runSplits(j.input("in", "a\t1\na\t1\nb\t22\r\na\t1", 8)))
	want := map[string]int64{
		"File Input Format Counters/Bytes Read": 17, "File Output Format Counters/Bytes Written": 6,
		framework + "/Map input records": 4, framework + "/Map output records": 4, framework + "/Map output bytes": 9,
		framework + "/Combine input records": 4, framework + "/Combine output records": 3, framework + "/Spilled Records": 3,
		framework + "/Reduce input groups": 2, framework + "/Reduce input records": 3, framework + "/Reduce output records": 2,
		framework + "/Reduce shuffle bytes": 13 + 4*12, // records, and two headers in each of two runs
	}
	if diff := cmp.Diff(want, counters(&j.meter, true)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if done, _, _ := j.meter.Read(); done != 1 {
		t.Errorf("%v is done; want 1", done)
	}
}

func TestADamagedRunFailsTheReduceAndLeavesNoPart(t *testing.T) {
	j := newJob(t)
	j.Reducer = program("cat")
	runs, err := j.mapAll(j.input("in", "a\nb\nc\nd\n", 4))
	must(t, err)
	runs[0][1].Length--
	err = j.attempt(0).Reduce(j.ctx, runs[0])
	if corrupt, ok := errors.AsType[*extsort.CorruptError](err); !ok || corrupt.Run != 1 || j.parts() != nil {
		t.Errorf("got %v and parts %q; want run 1 blamed, and no parts", err, j.parts())
	}
}

func TestAMapsDigestDependsOnlyOnItsOutput(t *testing.T) {
	j := newJob(t)
	j.Reduces = 3
	var text strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&text, "%d\t%d\n", i%977, i)
	}
	digest := func(data string, sortBytes int64) uint64 {
		j.SortBytes = sortBytes
		_, err := j.mapAll(j.input("in", data, 0))
		must(t, err)
		return j.digests[len(j.digests)-1]
	}
	whole, spilled := digest(text.String(), 100<<20), digest(text.String(), 64<<10)
	other, empty := digest("1"+text.String()[1:], 100<<20), digest("", 100<<20)
	if whole != spilled || whole == other || whole == 0 || empty == 0 {
		t.Errorf("the digest is %x, with spills %x, with another key %x, and of nothing %x", whole, spilled, other, empty)
	}
}
