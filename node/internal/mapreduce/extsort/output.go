package extsort

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
)

// A map's output, like each of its spills, begins with a slot for each partition: the
// offset and the length of its run as little-endian uint64s, and their CRC-32C, seeded
// with the partition. The runs follow.
const slotBytes = 20

// Locate returns where a partition's run lies in a map's output.
func Locate(mapOutput io.ReaderAt, partition int) (offset, length int64, err error) {
	lacking := func() error {
		return fmt.Errorf("the map's output has no partition %d, or its index is damaged", partition)
	}
	if partition < 0 || partition > math.MaxInt32 {
		return 0, 0, lacking()
	}
	var slot [slotBytes]byte
	if n, err := mapOutput.ReadAt(slot[:], int64(partition)*slotBytes); n < len(slot) {
		if errors.Is(err, io.EOF) {
			err = lacking()
		}
		return 0, 0, err
	}
	offset, length = int64(littleEndian.Uint64(slot[:])), int64(littleEndian.Uint64(slot[8:]))
	intact := crc32.Update(uint32(partition), castagnoli, slot[:16]) == littleEndian.Uint32(slot[16:])
	if !intact || offset < slotBytes || length < 0 || length > math.MaxInt64-offset {
		return 0, 0, lacking()
	}
	return offset, length, nil
}

// writeOutput fills an empty file with a run for each of count partitions. All that it writes
// also goes to digest.
func writeOutput(config Config, file *os.File, digest io.Writer, count int, partitions Partitions) error {
	index := make([]byte, 0, count*slotBytes)
	runs := newRunWriter(config, io.MultiWriter(io.NewOffsetWriter(file, int64(cap(index))), digest), int64(cap(index)))
	// endAt adds the slots up to a partition's. Only the last has any bytes: those since start.
	endAt := func(partition int, start int64) {
		for p := len(index) / slotBytes; p <= partition; p++ {
			var length int64
			if p == partition {
				length = runs.offset - start
			}
			index = littleEndian.AppendUint64(littleEndian.AppendUint64(index, uint64(start)), uint64(length))
			index = littleEndian.AppendUint32(index, crc32.Update(uint32(p), castagnoli, index[p*slotBytes:]))
		}
	}
	for partition, source := range partitions {
		start := runs.offset
		if err := runs.write(source); err != nil {
			return err
		}
		endAt(partition, start)
	}
	endAt(count-1, runs.offset)
	if err := runs.flush(); err != nil {
		return err
	}
	_, err := io.MultiWriter(io.NewOffsetWriter(file, 0), digest).Write(index)
	return diskError(err)
}
