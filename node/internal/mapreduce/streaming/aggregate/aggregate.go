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
	return (&reducer{sink: sink}).fold(source)
}

// Combine gives sink fewer records, from which Reduce gets the same results.
func Combine(source extsort.Source, sink extsort.Sink) error {
	return (&reducer{sink: sink, combining: true}).fold(source)
}

const (
	// A combiner passes on a key's distinct values whenever they take up so much.
	maxCombinerBytes = 256 << 10
	maxBatchBytes    = 64 << 10
)

// A reducer aggregates sorted records, one key after another. It also serves as the combiner.
type reducer struct {
	sink      extsort.Sink
	combining bool

	key     []byte
	current aggregator // nil between keys
	result  []byte
	batch   []extsort.Record
	bytes   []byte // of the batch
}

func (r *reducer) fold(source extsort.Source) error {
	if err := source(r.add); err != nil {
		return err
	}
	if err := r.endKey(); err != nil {
		return err
	}
	return r.flush()
}

func (r *reducer) add(records []extsort.Record) error {
	for _, record := range records {
		if r.current == nil || !bytes.Equal(record.Key, r.key) || r.combining && r.current.held() > maxCombinerBytes {
			if err := r.endKey(); err != nil {
				return err
			}
			kind, _, typed := bytes.Cut(record.Key, []byte(":"))
			if r.current = newAggregator(kind); !typed || r.current == nil {
				return fmt.Errorf("aggregate cannot use the key %.100q: write Type:name, where Type is one of %s", record.Key, typeNames())
			}
			r.key = append(r.key[:0], record.Key...)
		}
		if err := r.current.add(record.Value); err != nil {
			return fmt.Errorf("aggregate cannot use the value %.100q of the key %.100q: %w", record.Value, record.Key, err)
		}
	}
	return nil
}

func (r *reducer) endKey() error {
	ended := r.current
	if ended == nil {
		return nil
	}
	r.current = nil
	if many, ok := ended.(collection); ok && r.combining {
		for value := range many.partials {
			if err := r.emit(r.key, value); err != nil {
				return err
			}
		}
		return nil
	}
	r.result = ended.appendResult(r.result[:0])
	if r.combining {
		return r.emit(r.key, r.result)
	}
	_, name, _ := bytes.Cut(r.key, []byte(":"))
	return r.emit(java.Text(name), r.result)
}

func (r *reducer) emit(key, value []byte) error {
	start := len(r.bytes)
	r.bytes = append(append(r.bytes, key...), value...)
	r.batch = append(r.batch, extsort.Record{Key: r.bytes[start : start+len(key)], Value: r.bytes[start+len(key):]})
	if len(r.batch) < extsort.BatchRecords && len(r.bytes) < maxBatchBytes {
		return nil
	}
	return r.flush()
}

func (r *reducer) flush() error {
	batch := r.batch
	r.batch, r.bytes = r.batch[:0], r.bytes[:0]
	return r.sink(batch)
}
