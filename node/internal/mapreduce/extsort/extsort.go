// Package extsort sorts more records than fit in memory.
//
// Keys sort as unsigned bytes, and equal keys keep the order in which they came. A
// map gives its records to a Sorter, which leaves one file with a sorted run for each
// partition. Locate finds a run in that file, and Merge joins the runs of many maps.
//
// A run is a series of checksummed blocks. No record leaves a block before the whole
// block is verified. Nothing is synced: a file that a crash has damaged is found out
// and made again.
package extsort

import "fmt"

// A Record is a key and its value.
type Record struct{ Key, Value []byte }

// A Sink takes records a batch at a time. It may reuse the slice, but it must not
// change the records' bytes, nor keep them after it returns.
type Sink func([]Record) error

// A Source gives all of its records to a Sink, and stops at the first error.
type Source func(Sink) error

// BatchRecords is the size of a batch that stays in the processor's cache.
const BatchRecords = 512

// Config sets the resources of a sort or a merge, and its callbacks.
type Config struct {
	// Memory bounds a sort's records, index and scratch together, and a merge's
	// blocks. Only a record that is larger than a block adds to it.
	Memory int64
	// Width is the most runs to merge at once.
	Width int
	// Dir is an existing directory for temporary files.
	Dir string
	// Progress is called regularly during the work. An error from it ends the work.
	Progress func() error
	// Spilled is called with the number of records that have just been written to disk.
	Spilled func(records int)
}

// A Run is one sorted partition of one map's output, or a byte-exact copy of it.
// An empty run has no bytes and needs no file.
type Run struct {
	Path           string
	Offset, Length int64
}

// A CorruptError says that a run given to Merge is damaged, short, missing or unreadable.
type CorruptError struct {
	// Run is an index into the runs given.
	Run int
	Err error
}

func (e *CorruptError) Error() string { return fmt.Sprintf("cannot read a map's output: %v", e.Err) }
func (e *CorruptError) Unwrap() error { return e.Err }

// A DiskError says that this machine's own temporary file or map output could not be
// written or read back.
type DiskError struct{ Err error }

func (e *DiskError) Error() string { return fmt.Sprintf("cannot sort on the local disk: %v", e.Err) }
func (e *DiskError) Unwrap() error { return e.Err }

// diskError wraps err in a DiskError, unless it is nil.
func diskError(err error) error {
	if err == nil {
		return nil
	}
	return &DiskError{err}
}
