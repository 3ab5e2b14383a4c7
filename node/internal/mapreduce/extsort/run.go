package extsort

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// A run is blocks of whole records, and then an empty block. A run with no records has
// no blocks at all. Each block follows a header of three little-endian uint32s:
//
//	the block's length
//	the block's CRC-32C
//	the CRC-32C of those two, seeded with the block's number in its run
//
// So a length is verified before it is believed, and a block that is lost, repeated or
// out of place is found like any other damage.
const (
	headerBytes = 12
	// Only a block of one record is longer than blockBytes.
	blockBytes    = 64 << 10
	maxBlockBytes = math.MaxInt32 - headerBytes
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	littleEndian = binary.LittleEndian
)

// A runWriter writes runs to a file, one after another.
type runWriter struct {
	config Config
	to     *bufio.Writer
	offset int64 // where the next block goes
	number uint32
	block  []byte
}

// newRunWriter takes a writer that stands at an offset of its file.
func newRunWriter(config Config, to io.Writer, offset int64) *runWriter {
	return &runWriter{config: config, to: bufio.NewWriterSize(to, 4*blockBytes), offset: offset}
}

// write writes a source's records as a run.
func (w *runWriter) write(source Source) error {
	w.number = 0
	if err := source(w.add); err != nil || len(w.block) == 0 {
		return err
	}
	if err := w.endBlock(); err != nil {
		return err
	}
	return w.endBlock()
}

func (w *runWriter) add(records []Record) error {
	block := w.block
	for i := range records {
		r := &records[i]
		if len(block)+2*maxLengthBytes+len(r.Key)+len(r.Value) > blockBytes && len(block) > 0 {
			w.block = block
			if err := w.endBlock(); err != nil {
				return err
			}
			block = w.block
		}
		block = appendField(appendField(block, r.Key), r.Value)
	}
	w.block = block
	w.config.Spilled(len(records))
	return nil
}

func (w *runWriter) endBlock() error {
	if len(w.block) > maxBlockBytes {
		return fmt.Errorf("cannot sort a record of %d bytes: the limit is %d", len(w.block), maxBlockBytes)
	}
	header := littleEndian.AppendUint32(w.to.AvailableBuffer(), uint32(len(w.block)))
	header = littleEndian.AppendUint32(header, crc32.Checksum(w.block, castagnoli))
	header = littleEndian.AppendUint32(header, crc32.Update(w.number, castagnoli, header))
	_, _ = w.to.Write(header) // the next Write repeats an error
	_, err := w.to.Write(w.block)
	w.offset += int64(headerBytes + len(w.block))
	w.number++
	w.block = w.block[:0]
	return diskError(err)
}

func (w *runWriter) flush() error { return diskError(w.to.Flush()) }

// A runReader reads the blocks of a run.
type runReader struct {
	file        io.ReaderAt
	offset, end int64 // of what is left to read
	number      uint32
	header      [headerBytes]byte // of the next block, once number is past 0
	buffer      []byte
}

// reset turns to another run, and keeps the buffer.
func (r *runReader) reset(file io.ReaderAt, offset, length int64) {
	*r = runReader{file: file, offset: offset, end: offset + length, buffer: r.buffer}
}

var errShort = errors.New("it is cut short")

// next returns a verified block, which is valid until the next call, or none at the end.
func (r *runReader) next() ([]byte, error) {
	if r.number == 0 {
		if r.offset == r.end {
			return nil, nil
		}
		if err := r.read(r.header[:]); err != nil {
			return nil, err
		}
	}
	length, sum := int64(littleEndian.Uint32(r.header[:])), littleEndian.Uint32(r.header[4:])
	switch {
	case crc32.Update(r.number, castagnoli, r.header[:8]) != littleEndian.Uint32(r.header[8:]) || length > maxBlockBytes:
		return nil, fmt.Errorf("the header of block %d is damaged", r.number)
	case length == 0 && r.offset == r.end:
		return nil, nil
	case length == 0:
		return nil, errors.New("it goes on past its last block")
	case length+headerBytes > r.end-r.offset:
		return nil, errShort
	}

	// The next header comes with the same read. A large record's buffer is not kept.
	const usual = blockBytes + headerBytes
	size := int(length) + headerBytes
	if size > cap(r.buffer) || cap(r.buffer) > max(2*size, usual) {
		r.buffer = make([]byte, max(size, int(min(usual, r.end-r.offset))))
	}
	if err := r.read(r.buffer[:size]); err != nil {
		return nil, err
	}
	block := r.buffer[:length]
	if crc32.Checksum(block, castagnoli) != sum {
		return nil, fmt.Errorf("block %d is damaged", r.number)
	}
	copy(r.header[:], r.buffer[length:size])
	r.number++
	return block, nil
}

func (r *runReader) read(p []byte) error {
	if int64(len(p)) > r.end-r.offset {
		return errShort
	}
	n, err := r.file.ReadAt(p, r.offset)
	r.offset += int64(n)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return errShort
	}
	return err
}
