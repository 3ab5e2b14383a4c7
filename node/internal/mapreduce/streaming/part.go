package streaming

import (
	"cmp"
	"fmt"
	"io"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// writePart writes a source's records as the attempt's part. If it fails, there is no part.
func (t *task) writePart(source extsort.Source, keysOnly bool) error {
	t.Meter.show(bytesWritten)
	output := &t.Plan.Output
	name := output.Part(t.Number)
	l := layout{separator: output.Separator}
	if keysOnly {
		l = layout{noValue: true}
	}

	empty := true
	var failure error // kept separately, since Write would report it as a failure to write the part
	size, err := t.Output.Write(t.ctx, name, func(file io.Writer) error {
		compressed := compress(writerFunc(func(p []byte) (int, error) {
			n, err := file.Write(p)
			if err != nil {
				return n, fmt.Errorf("cannot write %s: %w", t.Output.URL(name), err)
			}
			return n, t.progress()
		}), output.Codec)
		failure = writeLines(writerFunc(func(p []byte) (int, error) {
			empty = false
			return compressed.Write(p)
		}), l, source)
		if failure == nil {
			failure = compressed.Close()
		}
		return failure
	})
	switch {
	case err != nil:
		return cmp.Or(failure, err)
	case empty && output.Lazy:
		return t.Output.Remove(t.ctx, name)
	}
	t.Meter.add(bytesWritten, size)
	return nil
}
