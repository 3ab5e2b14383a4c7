package streaming

import (
	"bytes"
	"io"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// parseLine cuts a line that a step's command has printed into a key and a value.
func parseLine(step *jobconf.Step, line []byte) (key, value []byte) {
	if step.KeyOnlyOutput {
		return line, nil
	}
	separator, from := step.OutputSeparator, 0
	for fields := step.KeyFields; ; fields-- {
		var i int
		if len(separator) == 1 {
			i = bytes.IndexByte(line[from:], separator[0])
		} else {
			i = bytes.Index(line[from:], separator)
		}
		if i < 0 {
			return line, nil
		}
		from += i + len(separator)
		if fields <= 1 {
			return line[:from-len(separator)], line[from:]
		}
	}
}

// A layout is how a record becomes a line: its key, a separator and its value.
type layout struct {
	separator      []byte
	noKey, noValue bool
}

// commandLayout is how a step's command gets its records.
func commandLayout(step *jobconf.Step) layout {
	if step.KeyOnlyInput {
		return layout{noValue: true}
	}
	return layout{separator: step.InputSeparator}
}

// printsKeysOnly says that a step's records have no values, not even empty ones.
func printsKeysOnly(step *jobconf.Step) bool {
	return step.Kind == jobconf.Command && step.KeyOnlyOutput
}

// A lineWriter writes records as lines, a block at a time.
type lineWriter struct {
	layout
	to    io.Writer
	block []byte
}

// writeLines writes all records of a source.
func writeLines(to io.Writer, l layout, source extsort.Source) error {
	w := lineWriter{layout: l, to: to}
	if err := source(w.write); err != nil {
		return err
	}
	return w.flush()
}

func (w *lineWriter) write(records []extsort.Record) error {
	block := w.block
	for i := range records {
		if !w.noKey {
			block = append(block, records[i].Key...)
		}
		if len(w.separator) == 1 {
			block = append(block, w.separator[0])
		} else {
			block = append(block, w.separator...)
		}
		if !w.noValue {
			block = append(block, records[i].Value...)
		}
		if block = append(block, '\n'); len(block) > blockBytes {
			if _, err := w.to.Write(block); err != nil {
				return err
			}
			block = block[:0]
		}
	}
	w.block = block
	return nil
}

func (w *lineWriter) flush() (err error) {
	if len(w.block) > 0 {
		_, err = w.to.Write(w.block)
		w.block = w.block[:0]
	}
	return err
}

// A writerFunc is an io.Writer.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A readerFunc is an io.Reader.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
