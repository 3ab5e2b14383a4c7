// Package aggregate is Hadoop's "aggregate" reducer and its combiner.
//
// A key is Type:name, and its type says how the key's values are summed up. Only
// UniqValueCount and ValueHistogram need memory that grows: they hold the distinct
// values of one key.
package aggregate

import (
	"bytes"
	"fmt"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/streaming/java"
)

// Reduce gives sink the name and the result of each key in a sorted source.
func Reduce(source extsort.Source, sink extsort.Sink) error {
	return (&folder{sink: sink}).fold(source)
}

// Combine gives sink fewer records, from which Reduce gets the same results.
func Combine(source extsort.Source, sink extsort.Sink) error {
	return (&folder{sink: sink, combining: true}).fold(source)
}

const (
	// A combiner passes on a key's distinct values whenever they take up so much.
	maxCombinerBytes = 256 << 10
	maxBatchBytes    = 64 << 10
)

// A folder folds the values of one key after another.
type folder struct {
	sink      extsort.Sink
	combining bool

	key     []byte
	current aggregator // nil between keys
	result  []byte
	batch   []extsort.Record
	bytes   []byte // of the batch
}

func (f *folder) fold(source extsort.Source) error {
	if err := source(f.add); err != nil {
		return err
	}
	if err := f.endKey(); err != nil {
		return err
	}
	return f.flush()
}

func (f *folder) add(records []extsort.Record) error {
	for _, r := range records {
		if f.current == nil || !bytes.Equal(r.Key, f.key) || f.combining && f.current.held() > maxCombinerBytes {
			if err := f.endKey(); err != nil {
				return err
			}
			kind, _, typed := bytes.Cut(r.Key, []byte(":"))
			if f.current = newAggregator(kind); !typed || f.current == nil {
				return fmt.Errorf("aggregate cannot use the key %.100q: write Type:name, where Type is one of %s", r.Key, typeNames())
			}
			f.key = append(f.key[:0], r.Key...)
		}
		if err := f.current.add(r.Value); err != nil {
			return fmt.Errorf("aggregate cannot use the value %.100q of the key %.100q: %w", r.Value, r.Key, err)
		}
	}
	return nil
}

func (f *folder) endKey() error {
	ended := f.current
	if ended == nil {
		return nil
	}
	f.current = nil
	if many, ok := ended.(collection); ok && f.combining {
		for value := range many.partials {
			if err := f.emit(f.key, value); err != nil {
				return err
			}
		}
		return nil
	}
	f.result = ended.appendResult(f.result[:0])
	if f.combining {
		return f.emit(f.key, f.result)
	}
	_, name, _ := bytes.Cut(f.key, []byte(":"))
	return f.emit(java.Text(name), f.result)
}

func (f *folder) emit(key, value []byte) error {
	start := len(f.bytes)
	f.bytes = append(append(f.bytes, key...), value...)
	f.batch = append(f.batch, extsort.Record{Key: f.bytes[start : start+len(key)], Value: f.bytes[start+len(key):]})
	if len(f.batch) < extsort.BatchRecords && len(f.bytes) < maxBatchBytes {
		return nil
	}
	return f.flush()
}

func (f *folder) flush() error {
	batch := f.batch
	f.batch, f.bytes = f.batch[:0], f.bytes[:0]
	return f.sink(batch)
}
