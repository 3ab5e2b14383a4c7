package spool

import (
	"encoding/binary"
	"os"

	"github.com/drover/drover/fsm/model"
)

// Stderr is cut into segments, of which the first and the last two are kept.
// The first has a file of its own. The others take turns in two files, each of
// which begins with the offset of its segment in the stream.
//
// After 4.5 segments, for example, the files hold segments 0, 3 and half of 4,
// and a read anywhere in segments 1 or 2 is answered from the start of 3.
const (
	segmentSize = 1 << 20
	headerSize  = 8
)

func (s *Spool) segmentName(id model.AttemptID, segment uint64) string {
	if segment == 0 {
		return s.fileName(id, logSuffixes[0])
	}
	return s.fileName(id, logSuffixes[1+segment%2])
}

// createSegment makes the file for the segment that begins at offset.
func (s *Spool) createSegment(id model.AttemptID, offset uint64) (*os.File, error) {
	name := s.segmentName(id, offset/segmentSize)
	if offset == 0 {
		return s.create(name)
	}
	s.rotating.Lock()
	defer s.rotating.Unlock()
	// A new file rather than a truncated one, which ext4 would flush on close.
	_ = s.root.Remove(name)
	f, err := s.create(name)
	if err != nil {
		return nil, err
	}
	if _, err := f.Write(binary.BigEndian.AppendUint64(nil, offset)); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Spool) readStderr(id model.AttemptID, offset uint64) ([]byte, uint64, error) {
	if offset < segmentSize {
		data, err := s.readFile(s.segmentName(id, 0), offset, maxRead)
		return data, offset, err
	}
	s.rotating.RLock()
	defer s.rotating.RUnlock()
	var name string // of the earliest segment that ends past offset
	var start uint64
	for _, candidate := range []string{s.segmentName(id, 1), s.segmentName(id, 2)} {
		header, err := s.readFile(candidate, 0, headerSize)
		if err != nil {
			return nil, offset, err
		}
		if len(header) < headerSize {
			continue
		}
		if first := binary.BigEndian.Uint64(header); first+segmentSize > offset && (name == "" || first < start) {
			name, start = candidate, first
		}
	}
	if name == "" {
		return nil, offset, nil
	}
	at := max(offset, start)
	data, err := s.readFile(name, headerSize+at-start, maxRead)
	return data, at, err
}
