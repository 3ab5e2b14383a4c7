package spool

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
)

// stored returns all that a spool can still give of a stream.
func stored(t rapid.TB, s *Spool, which model.Stream) (all []byte) {
	for offset := uint64(0); ; {
		data, at, err := s.Read(Key{Own, id, which}, offset)
		if check(t, err); len(data) == 0 {
			return all
		}
		all, offset = append(all, data...), at+uint64(len(data))
	}
}

func TestResumedWriterEndsLikeAnUninterruptedOne(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, otherDir := t.TempDir(), t.TempDir()
		defer os.RemoveAll(dir)
		defer os.RemoveAll(otherDir)
		which := rapid.SampledFrom([]model.Stream{model.Stream_STDOUT, model.Stream_STDERR, model.Stream_FILES}).Draw(rt, "stream")
		options := Options{Inline: rapid.Bool().Draw(rt, "inline"), Follow: rapid.Bool().Draw(rt, "follow")}
		amounts := rapid.OneOf(near(model.MaxInlineStdout/2, 3), near(segmentSize, 2))

		size := amounts.Draw(rt, "first")
		w := open(t, dir).NewWriter(id, options)
		check(rt, w.WriteAt(which, 0, stream[:size]))
		for _, more := range rapid.SliceOfN(amounts, 1, 2).Draw(rt, "after each restart") {
			// The old writer is never closed. Its runner sends the end of the stream again.
			from := max(0, size-2*model.MaxInlineStdout)
			size += more
			w = open(t, dir).ResumeWriter(id, options)
			check(rt, w.WriteAt(which, uint64(from), stream[from:size]))
		}
		got, err := w.Close()
		check(rt, err)

		w = open(t, otherDir).NewWriter(id, options)
		check(rt, w.WriteAt(which, 0, stream[:size]))
		want, err := w.Close()
		check(rt, err)
		if diff := cmp.Diff(want, got); diff != "" {
			rt.Fatalf("the summary (-want +got):\n%s", diff)
		}
		if want, got := stored(rt, open(t, otherDir), which), stored(rt, open(t, dir), which); !bytes.Equal(got, want) {
			rt.Fatalf("the %d bytes stored differ from the %d of an uninterrupted writer", len(got), len(want))
		}
	})
}

func TestOutputWithAGapIsRefused(t *testing.T) {
	w := open(t, t.TempDir()).ResumeWriter(id, Options{})
	_ = w.WriteAt(model.Stream_STDOUT, 10, stream[10:20]) // Close repeats an error
	if _, err := w.Close(); err == nil {
		t.Error("output that lacks its first 10 bytes was kept")
	}
}
