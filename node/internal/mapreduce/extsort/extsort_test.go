package extsort

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Properties are checked on the same cases each time, unless -rapid.seed is given.
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")
	m.Run()
}

type pair struct{ Key, Value string }

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testConfig(t testing.TB, memory int64, width int) Config {
	return Config{Memory: memory, Width: width, Dir: t.TempDir(), Progress: func() error { return nil }, Spilled: func(int) {}}
}

// sortTo makes a map's output, in which a key's partition is its length modulo their number.
func sortTo(t fataler, config Config, path string, partitions int, pairs []pair) []Run {
	sorter, err := NewSorter(config, partitions)
	must(t, err)
	defer sorter.Close()
	for _, p := range pairs {
		must(t, sorter.Add(len(p.Key)%partitions, []byte(p.Key), []byte(p.Value)))
	}
	file, err := os.Create(path)
	must(t, err)
	defer file.Close()
	_, err = sorter.Finish(file)
	must(t, err)
	runs := make([]Run, partitions)
	for i := range runs {
		runs[i].Path = path
		runs[i].Offset, runs[i].Length, err = Locate(file, i)
		must(t, err)
	}
	return runs
}

func mergeAll(config Config, runs ...Run) (pairs []pair, err error) {
	err = Merge(config, runs, func(records []Record) error {
		for _, r := range records {
			pairs = append(pairs, pair{string(r.Key), string(r.Value)})
		}
		return nil
	})
	return pairs, err
}

func numbered(n int) (pairs []pair) {
	for i := range n {
		pairs = append(pairs, pair{fmt.Sprintf("%06d", i), strings.Repeat("v", 90)})
	}
	return pairs
}

// awkwardKey shares long prefixes with others, and differs in NULs and in length around
// the end of a prefix.
func awkwardKey(random *rand.Rand) string {
	key := strings.Repeat("p", []int{0, 0, 5, 6, 7, 13, 40}[random.IntN(7)])
	for range random.IntN(5) {
		key += []string{"\x00", "\x01", "p", "\xff"}[random.IntN(4)]
	}
	return key
}

func TestSortAndMergeAreStableUnderAnyTuning(t *testing.T) {
	config, outputs := testConfig(t, 0, 0), t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		config.Memory = rapid.SampledFrom([]int64{4 << 10, 20 << 10, 200 << 10, 4 << 20}).Draw(t, "memory")
		config.Width = rapid.IntRange(2, 9).Draw(t, "width")
		partitions := rapid.IntRange(1, 4).Draw(t, "partitions")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		want, runs := make([][]pair, partitions), make([][]Run, partitions)
		for m := range rapid.IntRange(0, 9).Draw(t, "maps") {
			pairs := make([]pair, []int{0, 1, 30, 1500}[random.IntN(4)])
			for i := range pairs {
				pairs[i] = pair{awkwardKey(random), fmt.Sprint(m, ".", i)}
				if random.IntN(400) == 0 {
					pairs[i].Value += strings.Repeat("x", random.IntN(2*blockBytes))
				}
				p := len(pairs[i].Key) % partitions
				want[p] = append(want[p], pairs[i])
			}
			for p, run := range sortTo(t, config, filepath.Join(outputs, fmt.Sprint(m)), partitions, pairs) {
				runs[p] = append(runs[p], run)
			}
		}
		for p := range partitions {
			slices.SortStableFunc(want[p], func(a, b pair) int { return strings.Compare(a.Key, b.Key) })
			got, err := mergeAll(config, runs[p]...)
			must(t, err)
			if !slices.Equal(got, want[p]) {
				t.Fatalf("partition %d (-want +got):\n%.2000s", p, cmp.Diff(want[p], got))
			}
		}
		if left, _ := os.ReadDir(config.Dir); len(left) > 0 {
			t.Fatalf("%d temporary files are left", len(left))
		}
	})
}

func TestNarrowMergesNeighboursAndNoMoreThanItMust(t *testing.T) {
	for _, c := range []struct {
		runs  string
		width int
		want  string
	}{
		{"abc", 3, "a b c"},
		{"abcd", 3, "(ab) c d"},
		{"abcdef", 3, "(abc) (de) f"},
		{"abcde", 2, "((ab)(cd)) e"},
	} {
		got, err := mergeDownTo(strings.Split(c.runs, ""), c.width, func(group []string) (string, error) {
			return "(" + strings.Join(group, "") + ")", nil
		})
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s by %d: got %q, %v; want %s", c.runs, c.width, got, err, c.want)
		}
	}
}

func TestOneKeyOfTenTimesTheBufferLeavesTheHeapAlone(t *testing.T) {
	const memory, records = 2 << 20, 200_000
	config := testConfig(t, memory, 16)
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	defer file.Close()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, peak, pulses := heap(), int64(0), 0
	config.Progress = func() error {
		if pulses++; pulses%100 == 0 {
			peak = max(peak, heap()-before)
		}
		return nil
	}

	sorter, err := NewSorter(config, 1)
	must(t, err)
	defer sorter.Close()
	key, value := []byte("the one and only key"), make([]byte, 85)
	for range records {
		if err := sorter.Add(0, key, value); err != nil {
			t.Fatal(err)
		}
	}
	_, err = sorter.Finish(file)
	must(t, err)
	offset, length, err := Locate(file, 0)
	must(t, err)
	merged := 0
	must(t, Merge(config, []Run{{file.Name(), offset, length}}, func(batch []Record) error {
		merged += len(batch)
		return nil
	}))
	if merged != records || peak == 0 || peak > memory {
		t.Errorf("merged %d of %d records with %d bytes of heap; want all within %d", merged, records, peak, memory)
	}
}

func TestDamageIsBlamedOnItsRunAndReachesNoSink(t *testing.T) {
	config, dir, pairs := testConfig(t, 1<<20, 2), t.TempDir(), numbered(2000)
	good := sortTo(t, config, filepath.Join(dir, "good"), 1, pairs)[0]
	whole, err := os.ReadFile(good.Path)
	must(t, err)
	whole = whole[good.Offset:]
	second := headerBytes + int(littleEndian.Uint32(whole)) // where the second block starts
	flip := func(at int) []byte {
		damaged := slices.Clone(whole)
		damaged[at] ^= 0x40
		return damaged
	}
	for name, c := range map[string]struct {
		data    []byte
		missing int64
	}{
		"a huge length":          {data: flip(3)},
		"a checksum":             {data: flip(5)},
		"a record":               {data: flip(second + headerBytes + 50)},
		"the end":                {data: flip(len(whole) - 1)},
		"cut after a block":      {data: whole[:second]},
		"cut before the end":     {data: whole[:len(whole)-headerBytes]},
		"the first block lost":   {data: whole[second:]},
		"the first block twice":  {data: slices.Concat(whole[:second], whole)},
		"more after the end":     {data: slices.Concat(whole, whole)},
		"zeros":                  {data: make([]byte, headerBytes)},
		"shorter than its claim": {data: whole, missing: 1 << 40},
		"no file":                {missing: 100},
	} {
		t.Run(name, func(t *testing.T) {
			bad := Run{Path: filepath.Join(dir, name), Length: int64(len(c.data)) + c.missing}
			if c.data != nil {
				must(t, os.WriteFile(bad.Path, c.data, 0o600))
			}
			got, err := mergeAll(config, bad)
			if err == nil || !slices.Equal(got, pairs[:len(got)]) {
				t.Errorf("got %d records and %v; want a true start of the run and an error", len(got), err)
			}
			_, err = mergeAll(config, good, Run{}, good, good, bad, good) // in an early pass
			if corrupt, ok := errors.AsType[*CorruptError](err); !ok || corrupt.Run != 4 || !strings.Contains(err.Error(), bad.Path) {
				t.Errorf("got %#v; want a CorruptError that names run 4", err)
			}
		})
	}
}

func TestTheLocalDiskIsBlamedForItsOwnFiles(t *testing.T) {
	config := testConfig(t, 4<<10, 2)
	run := sortTo(t, config, filepath.Join(t.TempDir(), "output"), 1, numbered(10))[0]
	finish := func(flag int, harm func(spill string) error) error {
		sorter, err := NewSorter(config, 1)
		must(t, err)
		defer sorter.Close()
		for _, p := range numbered(100) {
			must(t, sorter.Add(0, []byte(p.Key), []byte(p.Value)))
		}
		must(t, harm(sorter.spills[0]))
		output, err := os.OpenFile(filepath.Join(t.TempDir(), "output"), os.O_CREATE|flag, 0o600)
		must(t, err)
		defer output.Close()
		_, err = sorter.Finish(output)
		return err
	}
	noScratch := config
	noScratch.Dir = filepath.Join(config.Dir, "gone")
	_, unmerged := mergeAll(noScratch, run, run, run)
	for name, err := range map[string]error{
		"no scratch":       unmerged,
		"a lost spill":     finish(os.O_WRONLY, os.Remove),
		"a short spill":    finish(os.O_WRONLY, func(spill string) error { return os.Truncate(spill, 100) }),
		"read-only output": finish(os.O_RDONLY, func(string) error { return nil }),
	} {
		if _, ok := errors.AsType[*DiskError](err); !ok {
			t.Errorf("%s: got %v; want a DiskError", name, err)
		}
	}
}

func TestLocateRefusesWhatIsNotThere(t *testing.T) {
	for _, pairs := range [][]pair{nil, numbered(10)} {
		runs := sortTo(t, testConfig(t, 1<<20, 2), filepath.Join(t.TempDir(), "output"), 3, pairs)
		data, err := os.ReadFile(runs[0].Path)
		must(t, err)
		data[slotBytes+9] ^= 1
		for _, partition := range []int{-1, 1, 3, 4, 1 << 30} {
			if _, _, err := Locate(bytes.NewReader(data), partition); err == nil {
				t.Errorf("found partition %d among %d records", partition, len(pairs))
			}
		}
	}
}

func TestAnErrorFromProgressEndsTheWork(t *testing.T) {
	config := testConfig(t, 1<<20, 2)
	run := sortTo(t, config, filepath.Join(t.TempDir(), "output"), 1, numbered(10))[0]
	stop := errors.New("stop")
	config.Progress = func() error { return stop }
	if got, err := mergeAll(config, run, run, run); len(got) > 0 || !errors.Is(err, stop) {
		t.Errorf("got %d records and %v; want none and the pulse's error", len(got), err)
	}
}

// FuzzRun reads any bytes as a run, and as the one block of a run whose checksums are right.
func FuzzRun(f *testing.F) {
	frame := func(block []byte) []byte {
		var run bytes.Buffer
		w := newRunWriter(Config{}, &run, 0)
		w.block = slices.Clone(block)
		_, _, _ = w.endBlock(), w.endBlock(), w.flush() // a bytes.Buffer does not fail
		return run.Bytes()
	}
	read := func(run []byte) (size int, err error) {
		t := newTree(1, func() error { return nil })
		t.cursors[0].run.reset(bytes.NewReader(run), 0, int64(len(run)))
		t.cursors[0].wrapError = func(err error) error { return err }
		err = t.merge(func(records []Record) error {
			for _, r := range records {
				size += 2 + len(r.Key) + len(r.Value)
			}
			return nil
		})
		return size, err
	}
	for _, block := range []string{"\x01k\x02vv\x00\x00", "\x01k\x09v", "\x05k", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		f.Add([]byte(block), uint(13))
		f.Add(frame([]byte(block)), uint(2))
	}
	f.Fuzz(func(t *testing.T, data []byte, at uint) {
		framed := frame(data)
		for _, run := range [][]byte{data, framed} {
			if size, _ := read(run); size > len(data) {
				t.Fatalf("got %d bytes of records from %d", size, len(data))
			}
		}
		framed[at%uint(len(framed))] ^= 1
		if _, err := read(framed); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}
