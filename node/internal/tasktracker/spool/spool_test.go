package spool

import (
	"bytes"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
)

var id = model.AttemptID{Task: model.TaskID{Job: 7, Index: 12}, Number: 1}

// stream is what the tests' attempts print, or a prefix of it.
var stream = func() []byte {
	data := make([]byte, 12*segmentSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "50")
	os.Exit(m.Run())
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Spool {
	parent, err := os.OpenRoot(dir)
	check(t, err)
	t.Cleanup(func() { parent.Close() })
	return New(parent, "spool")
}

// near draws numbers at and around the multiples of unit, and between them.
func near(unit, multiples int) *rapid.Generator[int] {
	return rapid.Custom(func(t *rapid.T) int {
		extra := rapid.SampledFrom([]int{0, -1, 1, unit / 3}).Draw(t, "extra")
		return max(0, unit*rapid.IntRange(0, multiples).Draw(t, "multiple")+extra)
	})
}

func TestStdoutIsWholeHoweverItIsCut(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := open(t, t.TempDir())
		options := Options{Inline: rapid.Bool().Draw(rt, "inline"), Follow: rapid.Bool().Draw(rt, "follow")}
		w, size := s.NewWriter(id, options), 0
		reads := func(offset int, want []byte) {
			data, at, err := s.Read(Key{Own, id, model.Stream_STDOUT}, uint64(offset))
			if err != nil || at != uint64(offset) || !bytes.Equal(data, want) {
				rt.Fatalf("read at %d of %d: %d bytes at %d, %v", offset, size, len(data), at, err)
			}
		}
		for _, n := range rapid.SliceOfN(near(model.MaxInlineStdout/2, 2), 0, 4).Draw(rt, "writes") {
			check(rt, w.Stdout(stream[size:size+n]))
			size += n
			reads(size/2, stream[size/2:size])
			reads(size+1, nil)
		}
		summary, err := w.Close()
		check(rt, err)
		var inline, spooled []byte
		fits := options.Inline && size <= model.MaxInlineStdout
		if fits {
			inline = stream[:size]
		}
		if !fits || options.Follow {
			spooled = stream[:size]
		}
		if summary.StdoutSize != uint64(size) || !bytes.Equal(summary.Stdout, inline) {
			rt.Fatalf("of %d bytes, the summary counts %d and holds %d", size, summary.StdoutSize, len(summary.Stdout))
		}
		reads(0, spooled)
	})
}

func TestStderrKeepsItsFirstAndLastTwoSegments(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		defer os.RemoveAll(dir)
		w, size := open(t, dir).NewWriter(id, Options{}), 0
		for _, n := range rapid.SliceOfN(near(segmentSize, 2), 0, 4).Draw(rt, "writes") {
			check(rt, w.Stderr(stream[size:size+n]))
			size += n
		}
		summary, err := w.Close()
		check(rt, err)
		if summary.StderrSize != uint64(size) || !bytes.Equal(summary.StderrTail, stream[max(0, size-model.MaxStderrTail):size]) {
			rt.Fatalf("wrong size (%d of %d) or tail", summary.StderrSize, size)
		}

		restarted, tailStart := open(t, dir), ((size-1)/segmentSize-1)*segmentSize
		for _, offset := range rapid.SliceOfN(near(segmentSize, size/segmentSize+1), 8, 8).Draw(rt, "reads") {
			want := offset
			if offset >= segmentSize {
				want = max(offset, tailStart)
			}
			data, at, err := restarted.Read(Key{Own, id, model.Stream_STDERR}, uint64(offset))
			if err != nil || at != uint64(want) || (len(data) == 0) != (offset >= size) || len(data) > maxRead ||
				!bytes.HasPrefix(stream[min(want, size):size], data) {
				rt.Fatalf("read at %d of %d: %d bytes at %d, want them at %d (%v)", offset, size, len(data), at, want, err)
			}
		}
	})
}

func TestFollowerOfStderrSeesOnlyTrueBytes(t *testing.T) {
	s := open(t, t.TempDir())
	written := make(chan error, 1)
	go func() {
		w := s.NewWriter(id, Options{})
		for rest := stream; len(rest) > 0; rest = rest[min(len(rest), 5000):] {
			_ = w.Stderr(rest[:min(len(rest), 5000)]) // Close repeats an error
		}
		_, err := w.Close()
		written <- err
	}()
	for offset := uint64(0); offset < uint64(len(stream)); {
		finished := len(written) > 0
		data, at, err := s.Read(Key{Own, id, model.Stream_STDERR}, offset)
		if err != nil || at < offset || !bytes.HasPrefix(stream[at:], data) || (finished && len(data) == 0) {
			t.Fatalf("read at %d: %d bytes at %d, %v", offset, len(data), at, err)
		}
		offset = at + uint64(len(data))
	}
	check(t, <-written)
}

func TestReadOfNothing(t *testing.T) {
	s := open(t, t.TempDir())
	w := s.NewWriter(id, Options{})
	_, _ = w.Stdout(stream[:1]), w.Stderr(stream[:2*segmentSize])
	_, err := w.Close()
	check(t, err)
	for _, stream := range []model.Stream{model.Stream_STDOUT, model.Stream_STDERR} {
		for id, offset := range map[model.AttemptID]uint64{{}: 0, id: math.MaxUint64} {
			if data, at, err := s.Read(Key{Own, id, stream}, offset); len(data) > 0 || at != offset || err != nil {
				t.Errorf("%v of %s at %d: %d bytes at %d, %v", stream, id, offset, len(data), at, err)
			}
		}
	}
	if _, _, err := s.Read(Key{Own, id, 9}, 0); err == nil {
		t.Error("read a stream that does not exist")
	}
}

func TestLinksDoNotLeadOutOfTheSpool(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	s, precious := open(t, dir), filepath.Join(outside, "12.1.stdout")
	check(t, os.WriteFile(precious, []byte("precious"), 0o600))
	check(t, s.Probe())
	check(t, os.Symlink(outside, filepath.Join(dir, "spool", id.Task.Job.String())))

	if data, _, err := s.Read(Key{Own, id, model.Stream_STDOUT}, 0); err == nil {
		t.Errorf("read %q through a link", data)
	}
	w := s.NewWriter(id, Options{})
	writeErr := w.Stdout([]byte("overwritten"))
	if _, err := w.Close(); writeErr == nil || err == nil {
		t.Errorf("writing through a link gave %v, and closing %v", writeErr, err)
	}
	if data, err := os.ReadFile(precious); string(data) != "precious" {
		t.Errorf("the file outside holds %q (%v)", data, err)
	}
}
