package streaming

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	maxRecordBytes = 256 << 20
	// blockBytes is how much is read or written at once.
	blockBytes = 64 << 10
)

var errLongRecord = fmt.Errorf("a record is longer than the limit of %d MiB", maxRecordBytes>>20)

// A scanner cuts a stream into blocks of whole records.
type scanner struct {
	from io.Reader
	// delimiter ends a record. If it is empty, LF, CRLF and CR do.
	delimiter []byte
	limit     int // on a record's length
	// offset is the position in the stream of what next has yet to return.
	offset int64
	// skipping says that the first record is not wanted, so it need not be kept whole.
	skipping bool

	buffer   []byte
	pending  []byte // the part of buffer that has not been returned
	searched int    // no record's ending begins in so much of pending
	eof      bool
	hasCR    bool // in the last block
}

func newScanner(from io.Reader, delimiter []byte) *scanner {
	return &scanner{from: from, delimiter: delimiter, limit: maxRecordBytes}
}

// next returns records with their endings, which the stream's last may lack. They are
// valid until the next call. While skipping, it may pass over bytes and return none.
func (s *scanner) next() ([]byte, error) {
	for !s.eof {
		if err := s.fill(); err != nil {
			return nil, err
		}
		if n := s.wholeRecords(); n > 0 {
			return s.take(n)
		}
		if s.skipping {
			_, _ = s.take(s.searched) // the record's own split checks its length
			return nil, nil
		}
	}
	if len(s.pending) == 0 {
		return nil, io.EOF
	}
	return s.take(len(s.pending))
}

// fill reads once, after the pending bytes.
func (s *scanner) fill() error {
	if len(s.pending) == len(s.buffer) {
		most := s.limit + max(len(s.delimiter), len("\r\n"))
		size := max(2*len(s.buffer), 2*blockBytes)
		switch {
		case len(s.buffer) >= most:
			return errLongRecord
		case size >= s.limit:
			size = most
		}
		s.buffer = make([]byte, size)
	}
	n := len(s.pending)
	if n > 0 && &s.pending[0] != &s.buffer[0] {
		copy(s.buffer, s.pending)
	}
	read, err := s.from.Read(s.buffer[n:])
	s.pending = s.buffer[:n+read]
	if s.eof = errors.Is(err, io.EOF); s.eof {
		return nil
	}
	return err
}

// wholeRecords returns how much of pending is sure to be whole records.
func (s *scanner) wholeRecords() (n int) {
	if len(s.delimiter) > 0 {
		for {
			i := bytes.Index(s.pending[s.searched:], s.delimiter)
			if i < 0 {
				s.searched = max(s.searched, len(s.pending)-len(s.delimiter)+1)
				return n
			}
			n = s.searched + i + len(s.delimiter)
			s.searched = n
		}
	}
	sure := bytes.TrimSuffix(s.pending, []byte("\r")) // an LF may follow
	from := s.searched
	s.searched = len(sure)
	for n = len(sure); n > from; n-- {
		if c := sure[n-1]; c == '\n' || c == '\r' {
			return n
		}
	}
	return 0
}

func (s *scanner) take(n int) ([]byte, error) {
	block := s.pending[:n]
	s.pending, s.searched, s.offset = s.pending[n:], max(s.searched-n, 0), s.offset+int64(n)
	s.hasCR = bytes.IndexByte(block, '\r') >= 0
	if n > s.limit {
		if first, _ := s.cut(block); len(first) > s.limit {
			return nil, errLongRecord
		}
	}
	return block, nil
}

// onlyLF says that every ending in the last block is a plain LF.
func (s *scanner) onlyLF() bool { return len(s.delimiter) == 0 && !s.hasCR }

// cut takes a record and its ending off the front of the last block, or of what is left of it.
func (s *scanner) cut(block []byte) (record, rest []byte) {
	switch {
	case s.onlyLF():
		if record, rest, found := bytes.Cut(block, []byte{'\n'}); found {
			return record, rest
		}
	case len(s.delimiter) > 0:
		record, rest, _ = bytes.Cut(block, s.delimiter)
		return record, rest
	default:
		if i := bytes.IndexAny(block, "\r\n"); i >= 0 {
			if bytes.HasPrefix(block[i:], []byte("\r\n")) {
				return block[:i], block[i+2:]
			}
			return block[:i], block[i+1:]
		}
	}
	return block, nil
}
