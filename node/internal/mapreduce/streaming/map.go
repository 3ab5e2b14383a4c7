package streaming

import (
	"bytes"
	"io"
	"os"
	"strconv"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

func (t *task) mapSplit(split model.Split, sorted *os.File) (digest uint64, err error) {
	t.Meter.show(mapInputRecords, mapOutputRecords, bytesRead)
	reader, err := t.openSplit(split)
	if err != nil {
		return 0, err
	}
	defer reader.close()
	in, mapper := &input{splitReader: reader, format: &t.Plan.Input}, &t.Plan.Mapper
	mapped := func(sink extsort.Sink) error {
		sink = t.counted(mapOutputRecords, sink)
		if mapper.Kind == jobconf.Identity {
			return in.blocks(func(block []byte, offset int64) error { return in.parse(block, offset, sink) })
		}
		return t.run(command{role: "mapper", step: mapper, feed: in.feed, sink: sink})
	}
	if sorted == nil {
		return 0, t.writePart(mapped, printsKeysOnly(mapper))
	}
	return t.sort(mapped, sorted)
}

// An input makes keys and values of a split's records.
type input struct {
	*splitReader
	format  *jobconf.Input
	batch   []extsort.Record
	offsets []byte // the batch's keys, where those are positions
}

// feed writes the split as a mapper gets it.
func (in *input) feed(stdin io.Writer) error {
	mapper := &in.task.Plan.Mapper
	lines := lineWriter{layout: commandLayout(mapper), to: stdin}
	if in.format.IgnoreKey && !mapper.KeyOnlyInput {
		lines.layout = layout{noKey: true}
	}
	verbatim := lines.noKey && in.format.Format != jobconf.KeyValueText
	err := in.blocks(func(block []byte, offset int64) error {
		if !verbatim || !in.onlyLF() || !bytes.HasSuffix(block, []byte("\n")) {
			return in.parse(block, offset, lines.write)
		}
		if err := lines.flush(); err != nil {
			return err
		}
		in.task.Meter.add(mapInputRecords, int64(bytes.Count(block, []byte("\n"))))
		_, err := stdin.Write(withoutBOM(block, offset))
		return err
	})
	if err != nil {
		return err
	}
	return lines.flush()
}

// parse gives a sink the records of a block that starts at offset.
func (in *input) parse(block []byte, offset int64, sink extsort.Sink) error {
	end := offset + int64(len(block))
	for block = withoutBOM(block, offset); len(block) > 0; {
		in.batch, in.offsets = in.batch[:0], in.offsets[:0]
		for len(block) > 0 && len(in.batch) < extsort.BatchRecords {
			var key, value []byte
			value, block = in.cut(block)
			if in.format.Format == jobconf.KeyValueText {
				key, value, _ = bytes.Cut(value, []byte{in.format.KeySeparator})
			} else {
				start := len(in.offsets)
				in.offsets = strconv.AppendInt(in.offsets, offset, 10)
				key, offset = in.offsets[start:], end-int64(len(block))
			}
			in.batch = append(in.batch, extsort.Record{Key: key, Value: value})
		}
		in.task.Meter.add(mapInputRecords, int64(len(in.batch)))
		if err := sink(in.batch); err != nil {
			return err
		}
	}
	return nil
}

func withoutBOM(block []byte, offset int64) []byte {
	if offset == 0 {
		return bytes.TrimPrefix(block, []byte("\uFEFF"))
	}
	return block
}
