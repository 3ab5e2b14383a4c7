package extsort

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Partitions are the partitions that have records, in rising order, each with its
// records in the order of their keys.
type Partitions = iter.Seq2[int, Source]

// A Buffer sorts as many records as fit in its memory, and passes them on when it is full.
//
// The memory is one anonymous mapping. Records fill it from the start, and the index and the
// sort's scratch space follow them. So only the pages in use are touched, and any mix of large
// and small records shares one budget. It is outside Go's heap, which the garbage collector
// would otherwise let grow in proportion.
type Buffer struct {
	memory   []byte
	drain    func(Partitions) error
	progress func() error

	data    []byte // for each record, its partition as a uvarint and its two fields
	counts  []int  // of each partition's records
	records int
	largest int // of the counts, which is the scratch that sorting needs
	batch   []Record
	touched byte // keeps the compiler from dropping the loads that warm the cache
}

// NewBuffer returns a Buffer that gives its records to drain. The caller closes it.
func NewBuffer(config Config, partitions int, drain func(Partitions) error) (*Buffer, error) {
	size := int(min(max(config.Memory, 1), math.MaxInt32)) // entries hold 32-bit positions
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("cannot get %d bytes of memory to sort in: %w", size, err)
	}
	preferHugePages(memory)
	return &Buffer{
		memory: memory, drain: drain, progress: config.Progress,
		data: memory[:0], counts: make([]int, partitions), batch: make([]Record, BatchRecords),
	}, nil
}

// Add copies a record into the Buffer, after a Flush if there is no room.
func (b *Buffer) Add(partition int, key, value []byte) error {
	// Besides the record: its entry, one more of scratch, and the index's alignment.
	need := 3*maxLengthBytes + len(key) + len(value) + 3*entryBytes
	if len(b.data)+(b.records+b.largest)*entryBytes+need > len(b.memory) {
		if err := b.Flush(); err != nil {
			return err
		}
		if need > len(b.memory) {
			return b.drainOne(partition, Record{key, value})
		}
	}
	b.data = appendField(appendField(binary.AppendUvarint(b.data, uint64(partition)), key), value)
	b.records++
	b.counts[partition]++
	b.largest = max(b.largest, b.counts[partition])
	return nil
}

// drainOne passes on a record that is too large for the Buffer.
func (b *Buffer) drainOne(partition int, record Record) error {
	return b.drain(func(yield func(int, Source) bool) {
		yield(partition, func(sink Sink) error { return sink([]Record{record}) })
	})
}

// Flush drains the Buffer, unless it is empty.
func (b *Buffer) Flush() error {
	if b.records == 0 {
		return nil
	}
	err := b.drain(b.sorted)
	b.data, b.records, b.largest = b.data[:0], 0, 0
	clear(b.counts)
	return err
}

// Close frees the memory, and discards the records that were not flushed.
func (b *Buffer) Close() {
	if b.memory != nil {
		_ = unix.Munmap(b.memory) // fails only for what is not a mapping
		b.memory, b.data = nil, nil
	}
}

// sorted is the Buffer's Partitions. Each is sorted just before it is read, while its
// entries are in the cache.
func (b *Buffer) sorted(yield func(int, Source) bool) {
	if b.records == 0 {
		return
	}
	free := b.memory[(len(b.data)+entryBytes-1)&^(entryBytes-1):]
	entries := unsafe.Slice((*entry)(unsafe.Pointer(&free[0])), len(free)/entryBytes)
	sorter := radix{data: b.data, scratch: entries[b.records:], progress: b.progress}
	b.index(entries)
	for partition, count := range b.counts {
		own := entries[:count]
		entries = entries[count:]
		if count > 0 && !yield(partition, func(sink Sink) error {
			if err := sorter.sort(own, 0); err != nil {
				return err
			}
			return b.emit(own, sink)
		}) {
			return
		}
	}
}

// index fills in an entry for each record, by partition and then in the order of Add.
func (b *Buffer) index(entries []entry) {
	next := make([]int, len(b.counts))
	for partition := 1; partition < len(next); partition++ {
		next[partition] = next[partition-1] + b.counts[partition-1]
	}
	for rest := b.data; len(rest) > 0; {
		partition, n := binary.Uvarint(rest)
		var key []byte
		key, _, rest, _ = cutRecord(rest[n:])
		at := cap(b.data) - cap(key) // as both reach to the end of the memory
		entries[next[partition]] = entry{prefixOf(key), uint32(at), uint32(len(key))}
		next[partition]++
	}
}

func (b *Buffer) emit(entries []entry, sink Sink) error {
	for len(entries) > 0 {
		batch := b.batch[:min(len(entries), len(b.batch))]
		// The records are scattered over memory. Touch them all in a tight loop first, so that the
		// cache misses overlap.
		data, touched := b.data, b.touched
		for _, e := range entries[:len(batch)] {
			touched += data[e.at] + data[e.at+e.length]
		}
		b.touched = touched
		for i, e := range entries[:len(batch)] {
			end := e.at + e.length
			batch[i].Key = data[e.at:end]
			batch[i].Value, _, _ = cutField(data[end:])
		}
		if err := b.progress(); err != nil {
			return err
		}
		if err := sink(batch); err != nil {
			return err
		}
		entries = entries[len(batch):]
	}
	return nil
}
