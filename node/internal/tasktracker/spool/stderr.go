package spool

import "encoding/binary"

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

// A tailFile holds a segment other than the first.
type tailFile struct {
	name  string
	start uint64
}

func (s *Spool) tailFiles(k Key) (files []tailFile, err error) {
	for _, name := range []string{s.fileName(k, 1), s.fileName(k, 2)} {
		header, err := s.readFile(name, 0, headerSize)
		if err != nil {
			return nil, err
		} else if len(header) == headerSize {
			files = append(files, tailFile{name, binary.BigEndian.Uint64(header)})
		}
	}
	return files, nil
}

func (s *Spool) endOfTail(k Key) (end uint64) {
	s.rotating.RLock()
	defer s.rotating.RUnlock()
	files, _ := s.tailFiles(k) // what cannot be read is not kept
	for _, f := range files {
		end = max(end, f.start+max(s.fileSize(f.name), headerSize)-headerSize)
	}
	return end
}

func (s *Spool) readStderr(k Key, offset uint64) ([]byte, uint64, error) {
	if offset < segmentSize {
		data, err := s.readFile(s.fileName(k, 0), offset, maxRead)
		return data, offset, err
	}
	s.rotating.RLock()
	defer s.rotating.RUnlock()
	files, err := s.tailFiles(k)
	var next tailFile // the earliest segment that ends past offset
	for _, f := range files {
		if f.start+segmentSize > offset && (next.name == "" || f.start < next.start) {
			next = f
		}
	}
	if next.name == "" {
		return nil, offset, err
	}
	at := max(offset, next.start)
	data, err := s.readFile(next.name, headerSize+at-next.start, maxRead)
	return data, at, err
}
